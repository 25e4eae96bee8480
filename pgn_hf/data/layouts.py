"""How an input's row and its result stand in an output: as a line of text, a line of JSON, or a table's row."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Protocol

from .columns import unused_name
from .fields import fields_of, to_json
from .growing import Stream, TextFile

_LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_NOT_ASCII = re.compile("[^\x00-\x7f]+")

Values = Mapping[str, object]


class Layout(Protocol):
    def write(self, input_row: Values, source: str, added: Values) -> None: ...

    def kept(self) -> Iterator[Any]:
        """The rows that an earlier run wrote. Writing goes on after them."""

    def belongs(self, kept: Any, input_row: Values, source: str) -> bool:
        """Whether a kept row is this input row's, as far as the layout shows."""


class Sheet(Protocol):
    def append(self, cells: list[str]) -> None: ...

    def kept(self) -> Iterator[list[str]]: ...

    def stored(self, cells: list[str]) -> list[str]:
        """These cells as `kept` would give them back."""


class Lines:
    """The result's text alone. With `keep_breaks` it may take several lines."""

    def __init__(self, file: TextFile | Stream, keep_breaks: bool) -> None:
        self.file, self.keep_breaks, self.joined = file, keep_breaks, 0

    def write(self, input_row: Values, source: str, added: Values) -> None:
        text = _cell(next(iter(added.values())))
        line, breaks = (text, 0) if self.keep_breaks else _LINE_BREAKS.subn(" ", text)
        self.joined += breaks > 0
        self.file.append(line + "\n")

    def kept(self) -> Iterator[str]:
        if self.keep_breaks:
            raise ValueError(f"A text may take several lines of {self.file.name}, so `resume` can't count them.")
        return self.file.kept()

    def belongs(self, kept: str, input_row: Values, source: str) -> bool:
        return True

    def close(self) -> None:
        if self.joined:
            message = f"{self.joined} output(s) had line breaks, which were written as spaces. `as_json` keeps them."
            warnings.warn(message, stacklevel=2)


class JsonLines:
    def __init__(self, file: TextFile | Stream) -> None:
        self.file = file

    def write(self, input_row: Values, source: str, added: Values) -> None:
        # Programs rely on our keys, so here it is the input's field that gives way.
        theirs, ours = fields_of(input_row), {"source": source, **added}
        is_ours = "source" in input_row and str(input_row["source"]).strip() == source.strip()
        row = {
            unused_name(f"input_{key}", [*theirs, *ours]) if key in ours else key: value
            for key, value in theirs.items()
            if not (key == "source" and is_ours)
        }
        line = to_json(row | ours)
        try:
            line.encode(self.file.encoding)
            escaped = _LINE_BREAKS
        except UnicodeEncodeError:  # A GBK or cp1252 console still gets valid JSON.
            escaped = _NOT_ASCII
        self.file.append(escaped.sub(lambda characters: json.dumps(characters[0])[1:-1], line) + "\n")

    def kept(self) -> Iterator[str]:
        return self.file.kept()

    def belongs(self, kept: str, input_row: Values, source: str) -> bool:
        try:
            return json.loads(kept)["source"] == source
        except (ValueError, LookupError, TypeError):
            return False


class Table:
    """The input's columns, then ours. The first row sets the header."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.has_header = sheet, False
        self.columns: list[list[str]] = []

    def write(self, input_row: Values, source: str, added: Values) -> None:
        input_row = input_row or {"source": source}
        self.columns = self.columns or [list(input_row), list(added)]
        if not self.has_header:
            header = list(input_row)
            for key in added:
                header.append(unused_name(key, header))
            self.sheet.append(header)
            self.has_header = True
        cells: list[str] = []
        for values, keys in zip((input_row, added), self.columns, strict=True):
            if late := values.keys() - keys:
                raise ValueError(f"The table has no column for {sorted(late)}, which its first row lacked.")
            cells += (_cell(values.get(key)) for key in keys)
        self.sheet.append(cells)

    def kept(self) -> Iterator[list[str]]:
        rows = self.sheet.kept()
        self.has_header = bool(list(islice(rows, 1)))
        return rows

    def belongs(self, kept: list[str], input_row: Values, source: str) -> bool:
        cells = self.sheet.stored(list(map(_cell, input_row.values())) or [source])
        return kept[: len(cells)] == cells


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
