"""How an input's row and its result stand in an output: as a line of text, a line of JSON, or a table's row.

A layout only makes text. Whoever appends that to a file can stop after any row, and go on later.
"""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from .columns import unused_name
from .delimited import FORMULA
from .fields import fields_of, to_json
from .workbook_writer import write_workbook

_LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_NOT_ASCII = re.compile("[^\x00-\x7f]+")

Values = Mapping[str, object]


class Layout:
    """`row` has the input's own columns. `added` has the result's text first, and then any JSON values."""

    convert: Callable[[Path, Path], None] | None = None
    """For a format that can't be appended to: makes the second file from the rows that grew in the first."""

    def header(self, row: Values, source: str, added: Values) -> str:
        return ""

    def line(self, row: Values, source: str, added: Values) -> str:
        raise NotImplementedError

    def warn(self) -> None:
        """Say how the texts had to be changed to fit the format."""


class Lines(Layout):
    """The result's text alone. With `keep_breaks` it may take several lines."""

    def __init__(self, keep_breaks: bool) -> None:
        self.keep_breaks, self.joined = keep_breaks, 0

    def line(self, row: Values, source: str, added: Values) -> str:
        text = _cell(next(iter(added.values())))
        line, breaks = (text, 0) if self.keep_breaks else _LINE_BREAKS.subn(" ", text)
        self.joined += breaks > 0
        return line + "\n"

    def warn(self) -> None:
        if self.joined:
            message = f"{self.joined} output(s) had line breaks, which were written as spaces. `as_json` keeps them."
            warnings.warn(message, stacklevel=2)


class JsonLines(Layout):
    def __init__(self, encoding: str, *, is_list: bool) -> None:
        self.encoding, self.convert = encoding, _write_list if is_list else None

    def line(self, row: Values, source: str, added: Values) -> str:
        # Programs rely on our keys, so here it is the input's field that gives way.
        theirs, ours = fields_of(row), {"source": source, **added}
        is_ours = "source" in row and str(row["source"]).strip() == source.strip()
        fields = {
            unused_name(f"input_{key}", [*theirs, *ours]) if key in ours else key: value
            for key, value in theirs.items()
            if not (key == "source" and is_ours)
        }
        line = to_json(fields | ours)
        try:
            line.encode(self.encoding)
            escaped = _LINE_BREAKS
        except UnicodeEncodeError:  # A GBK or cp1252 console still gets valid JSON.
            escaped = _NOT_ASCII
        return escaped.sub(lambda characters: json.dumps(characters[0])[1:-1], line) + "\n"


class Table(Layout):
    """The input's columns, then ours, as CSV or TSV that is safe to open in a spreadsheet."""

    def __init__(self, separator: str, *, is_workbook: bool = False) -> None:
        self.separator, self.guarded = separator, 0
        self.convert = write_workbook if is_workbook else None
        self.keys: list[str] = []

    def header(self, row: Values, source: str, added: Values) -> str:
        names = list(row or ["source"])
        for key in added:
            names.append(unused_name(key, names))
        return "\ufeff" + self._joined(names)  # Without this mark, Excel takes UTF-8 for the system's code page.

    def line(self, row: Values, source: str, added: Values) -> str:
        self.keys = self.keys or list(added)
        if late := added.keys() - self.keys:
            raise ValueError(f"The table has no column for {sorted(late)}, which its first row lacked.")
        cells = list(map(_cell, [*(row.values() or [source]), *map(added.get, self.keys)]))
        self.guarded += sum(map(self._needs_guard, cells))
        return self._joined(cells)

    def warn(self) -> None:
        if self.guarded:
            warnings.warn(
                f"{self.guarded} cell(s) that start with = + - or @ got an apostrophe in front, so that a spreadsheet "
                "does not run them as formulas. An .xlsx or .jsonl output needs none.",
                stacklevel=2,
            )

    def _needs_guard(self, cell: str) -> bool:
        return self.convert is None and FORMULA.match(cell) is not None

    def _joined(self, cells: list[str]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self.separator).writerow("'" * self._needs_guard(cell) + cell for cell in cells)
        return line.getvalue()


def layout_of(
    path: Path | None, *, as_json: bool = False, keep_breaks: bool = False, encoding: str = "utf-8"
) -> Layout:
    """The layout that a file's extension names. `None` is standard output."""
    suffix = "" if path is None else path.suffix.lower()
    if suffix in (".csv", ".tsv", ".xlsx"):
        return Table("\t" if suffix == ".tsv" else ",", is_workbook=suffix == ".xlsx")
    if as_json or suffix in (".json", ".jsonl", ".ndjson"):
        return JsonLines(encoding, is_list=suffix == ".json")
    return Lines(keep_breaks)


def _write_list(grown: Path, path: Path) -> None:
    with grown.open("rb") as lines, path.open("wb") as file:
        file.write(b"[")
        file.writelines((b",\n" if number else b"\n") + line.rstrip() for number, line in enumerate(lines))
        file.write(b"\n]\n")


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
