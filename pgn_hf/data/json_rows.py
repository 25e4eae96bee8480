"""JSON Lines and JSON lists, a row at a time, and the tables that pandas writes as one object.

The readers of pandas and pyarrow guess types, respell numbers and hold a list whole, so `json` parses each row.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .columns import Record, Wanted, unused_name
from .fields import DECODER
from .text import MAX_ROW_CHARACTERS

if TYPE_CHECKING:
    from pandas import DataFrame

_SCALAR_FIELD = r'\s*"[^"]*"\s*:\s*(?:"[^"]*"|[\w.+-]+)\s*'
_LIST_START = re.compile(r"\s*\[")
_WRAPPED_LIST_START = re.compile(rf'\s*\[|\s*\{{(?:{_SCALAR_FIELD},)*\s*"data"\s*:\s*\[(?=\s*\{{)')
_LIST_END = re.compile(rf"\]\s*(?:(?:,{_SCALAR_FIELD})*\}}\s*)?")
_GAP = re.compile(r"[\s,\ufeff]*")
_LAYOUT = f"The file must hold one object a line or a list of objects, of at most {MAX_ROW_CHARACTERS:,} characters."


def read_json(pieces: Iterator[str], wanted: Wanted, name: str, *, may_be_wrapped: bool = False) -> Iterator[Record]:
    """Read objects in a row, or a list of them. With `may_be_wrapped`, the list may be inside `{"data": ...}`."""
    for place, value, is_alone in _values(pieces, name, may_be_wrapped):
        if not isinstance(value, dict | str):
            raise ValueError(f"{place}: {value!r:.40} is not an object. {_LAYOUT}")
        if isinstance(value, str):
            yield place, {"source": value}
        elif not is_alone or (frame := _frame(value, wanted, must_count=False)) is None:
            yield place, value
        else:
            if not _only_counts(frame):
                frame = frame.reset_index(names=unused_name("index", list(frame)))
            for number, cells in enumerate(frame.to_numpy(), 1):
                yield f"{name}, row {number}", dict(zip(map(str, frame), cells, strict=True))


def holds_rows(pieces: Iterator[str]) -> bool:
    """False for one object that is no table beyond doubt, such as a file of interface strings."""
    with suppress(ValueError):
        _, value, is_alone = next(_values(pieces, "", may_be_wrapped=True), ("", None, False))
        return not (is_alone and isinstance(value, dict)) or _frame(value, Wanted(), must_count=True) is not None
    return False


def _values(pieces: Iterator[str], name: str, may_be_wrapped: bool) -> Iterator[tuple[str, Any, bool]]:
    """Each value with its place, and whether it is all that the file has."""
    text, line = _more(pieces), 1
    opening = (_WRAPPED_LIST_START if may_be_wrapped else _LIST_START).match(text)
    start, may_be_alone = 0, opening is None
    end = opening.end() if opening else 0
    while True:
        if len(text) - end <= MAX_ROW_CHARACTERS and (more := _more(pieces)):  # The longest row is always in reach.
            text, start, end = text[start:] + more, 0, end - start
        previous, start = start, _after_gap(text, end)
        line += text.count("\n", previous, start)
        if _LIST_END.fullmatch(text, start) if opening else start == len(text):
            return
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if may_be_alone and (rest := "".join(pieces)):  # A table in one object may be longer than any row.
                text += rest
                continue
            line += text.count("\n", start, min(error.pos, len(text) - 1))
            found = text[error.pos : error.pos + 30].partition("\n")[0] or "the end"
            raise ValueError(f"{name}, line {line}: broken JSON at {found!r} ({error.msg}). {_LAYOUT}") from None
        except (RecursionError, ValueError):
            raise ValueError(f"{name}, line {line}: the JSON is nested too deeply, or a number is too long.") from None
        yield f"{name}, line {line}", value, may_be_alone and _after_gap(text, end) == len(text)
        may_be_alone = False


def _more(pieces: Iterator[str]) -> str:
    text = io.StringIO()
    while text.tell() <= 2 * MAX_ROW_CHARACTERS and (piece := next(pieces, "")):
        text.write(piece)
    return text.getvalue()


def _after_gap(text: str, position: int) -> int:
    return gap.end() if (gap := _GAP.match(text, position)) else position


def _frame(table: dict[str, Any], wanted: Wanted, *, must_count: bool) -> "DataFrame | None":
    """What `DataFrame.to_json` made this object of, or None if it is one row with nested fields."""
    from pandas import DataFrame

    with suppress(ValueError, TypeError):
        if table.keys() == {"schema", "data"}:
            return DataFrame(table["data"], dtype=object)
        if table.keys() - {"index"} == {"columns", "data"} and len(set(table["columns"])) == len(table["columns"]):
            return DataFrame(**table, dtype=object)
    if not table or not all(isinstance(part, dict) for part in table.values()):
        return None
    by_column = DataFrame(list(table.values()), list(table), dtype=object).T  # From a dict, it would make 1 into 1.0.
    if must_count:
        return by_column if _only_counts(by_column) and wanted.evidence(by_column) else None
    for frame in by_column, by_column.T:
        if all(map(str.isdecimal, frame.index)) or wanted.evidence(frame):
            return frame
    return None


def _only_counts(frame: "DataFrame") -> bool:
    return all(str(label) == str(number) for number, label in enumerate(frame.index))
