"""Files with no table's extension. They may hold one: Excel saves TSV as .txt, and a pipe has no extension at all."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Literal

from .columns import Record, Wanted
from .delimited import DECLARED_SEPARATOR, SEPARATORS, parse_head, read_delimited
from .headers import HEADER_SEARCH_ROWS, find_header, has_number
from .json_rows import read_json

_LONGEST_NAME_BYTES = 20  # In UTF-8: three words of English, or of Chinese.


def read_plain(lines: Iterator[str], wanted: Wanted, name: str) -> Iterator[Record]:
    """A row a line, unless the first line is a header or an object with known columns."""
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    first, lines = "".join(head[:1]), chain(head, lines)
    keys: list[str] = []
    if first.startswith("{"):
        with suppress(ValueError, RecursionError):
            keys = list(json.loads(first))
    if wanted.evidence(keys):
        return read_json((line + "\n" for line in lines), wanted, name)
    readings = {separator: _reading(head, separator, wanted) for separator in SEPARATORS}
    for separator, reading in readings.items():
        if reading == "table" or DECLARED_SEPARATOR.fullmatch(first):
            return read_delimited(lines, separator, wanted, name)
    if wanted.need_target and not wanted.may_be_plain:
        raise ValueError(
            f"{name} is plain text, which has no targets. Give a second file with a target on each line, "
            "or a table (.csv, .tsv, .xlsx, .jsonl) with a header."
        )
    if not wanted.sources and (keys or "either" in readings.values()):
        raise ValueError(
            f"{name} starts with {first[:40]!r}, and could be a table or plain text. For a table, give "
            "`source_columns` the text's column. To read each line as a text, give `source_columns` source."
        )
    return ((f"{name}, line {number}", {"source": line}) for number, line in enumerate(lines, 1))


def _reading(head: list[str], separator: str, wanted: Wanted) -> Literal["table", "lines", "either"]:
    """What a file's first lines look like, if `separator` parts their cells."""
    parsed = parse_head(head, separator)
    rows = [cells for _, cells in parsed]
    header = find_header(rows, wanted)
    if header.width < 2:
        return "lines"
    names, lengths = rows[header.row], [len(row) for row in rows[header.row :] if any(row)]
    is_regular = len(lengths) > 1 and lengths.count(len(names)) > 0.75 * len(lengths)
    # A sentence has a space after its comma or semicolon.
    is_tight = separator == "\t" or f"{separator} " not in head[parsed[header.row][0] - 1]
    are_names = all(map(_is_a_name, names)) and not has_number(names)
    if not header.evidence:
        is_tabbed = separator == "\t" and sum(map(bool, names)) > 1
        return "either" if header.row == 0 and is_regular and (is_tabbed or (is_tight and are_names)) else "lines"
    if wanted.sources not in ((), ("source",)):  # Plain text has no such columns.
        return "table"
    if header.row == 0 and is_tight and (separator == "\t" or header.evidence == 2 or is_regular):
        return "table"
    return "either" if are_names and (is_tight or (header.evidence == 2 and is_regular)) else "lines"


def _is_a_name(cell: str) -> bool:
    return len(cell.encode()) <= _LONGEST_NAME_BYTES and re.search(r"[.!?。！？，；]\s*$", cell) is None
