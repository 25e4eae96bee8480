"""An Excel workbook from a CSV file, with every cell as text and none cut."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from .columns import Record

MAX_CELL_CHARACTERS = 32_767
MAX_ROWS = 1_048_576
_CONTINUED = re.compile(r"(.*) \(continued \d+\)")


def write_workbook(table: Path, path: Path) -> None:
    """What is too long for a cell goes on in the next column, and what is too long for a sheet on the next sheet."""
    from xlsxwriter import Workbook

    names = next(_rows(table))
    spans = [1] * len(names)
    for row in _rows(table):
        spans = list(map(max, spans, map(len, row)))
    header = [
        f"{name} (continued {part})" if part else name
        for (name, *_), span in zip(names, spans, strict=True)
        for part in range(span)
    ]
    content = io.BytesIO()  # Given a file, the library leaves it open on a full disk.
    with TemporaryDirectory() as scratch:
        book = Workbook(content, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        for number, row in enumerate(islice(_rows(table), 1, None)):
            page, line = divmod(number, MAX_ROWS - 1)
            if line == 0:
                sheet = book.add_worksheet(f"results {page + 1}" if page else "results")
                sheet.add_write_handler(str, type(sheet).write_string)  # `=x` is no formula, and an address no link.
                sheet.write_row(0, 0, header)
            padded = (parts + [None] * (span - len(parts)) for parts, span in zip(row, spans, strict=True))
            sheet.write_row(line + 1, 0, chain.from_iterable(padded))
        book.close()
    path.write_bytes(content.getbuffer())


def rejoined(records: Iterator[Record]) -> Iterator[Record]:
    """A workbook's rows, with the cells whole that `write_workbook` had to part."""
    for place, cells in records:
        for part in filter(None, map(_CONTINUED.fullmatch, list(cells))):
            if part[1] in cells:
                cells[part[1]] = f"{cells[part[1]]}{cells.pop(part[0])}"
        yield place, cells


def _rows(table: Path) -> Iterator[list[list[str]]]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        limit = csv.field_size_limit(2**31 - 1)  # It holds for the whole process, and the reader relies on it.
        try:
            yield from (list(map(_parts, row)) for row in csv.reader(file))
        finally:
            csv.field_size_limit(limit)


def _parts(cell: str) -> list[str]:
    """Excel counts an emoji as two characters, so half its limit always fits."""
    size = MAX_CELL_CHARACTERS // (1 if len(cell.encode("utf-16-le")) <= 2 * MAX_CELL_CHARACTERS else 2)
    return [cell[start : start + size] for start in range(0, len(cell), size)]
