"""Excel workbooks, with each cell as the text that its author sees. python-calamine gives no cell's format."""

import datetime
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any
from zipfile import BadZipFile

import openpyxl

from .columns import Record, Wanted, listed
from .fields import Formula
from .headers import HEADER_SEARCH_ROWS, find_header, under_header
from .number_formats import shown
from .text import FilePath, open_bytes
from .workbook_writer import rejoined


def read_workbook(path: FilePath, wanted: Wanted) -> Iterator[Record]:
    try:
        with open_bytes(path) as file, closing(_load(file, True)) as values, closing(_load(file, False)) as formulas:
            sheets = {title: _rows(values[title], formulas[title]) for title in _titles(values, wanted, path)}
            heads = {title: list(islice(rows, HEADER_SEARCH_ROWS)) for title, rows in sheets.items()}
            found = {title: find_header(head, wanted) for title, head in heads.items() if any(head)}
            ranks = {title: (header.evidence, header.width > 1) for title, header in found.items()}
            best = [title for title in ranks if ranks[title] == max(ranks.values())]
            if len(best) > 1:
                raise ValueError(f"{path}: any of the sheets {listed(best)} could hold the rows. Give one to `sheet`.")
            for title in best:
                name = f"{path}, sheet {title!r}"
                rows = enumerate(chain(heads[title], sheets[title]), 1)
                placed = ((f"{name}, row {number}", cells) for number, cells in rows)
                yield from rejoined(under_header(placed, found[title], wanted, name))
    except (BadZipFile, KeyError, SyntaxError, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is not an xlsx workbook, or is damaged or has a password ({error}). Save it again as .xlsx."
        ) from None


def _load(file: Any, data_only: bool) -> Any:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They are about styles.
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only)


def _titles(book: Any, wanted: Wanted, path: FilePath) -> list[str]:
    if wanted.sheet is None:
        return [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if wanted.sheet not in book.sheetnames:
        raise ValueError(f"{path} has no `sheet` {wanted.sheet!r}. Its sheets are {listed(book.sheetnames)}.")
    return [wanted.sheet]


def _rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    # Some exporters record a wrong size, and rows past it would be left out.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for row, written in zip(values.rows, formulas.values, strict=True):
        cells = list(map(_text, row, written))
        while cells and not cells[-1].strip():
            cells.pop()
        yield cells


def _text(cell: Any, written: object) -> str:
    value = cell.value
    if value is None:  # A script writes a formula that nothing has computed.
        return Formula(written) if cell.data_type == "n" and isinstance(written, str) else ""
    if isinstance(value, str):
        # The format spells a control character as `_x000D_`, and the `_` of such a text as `_x005F_`.
        return re.sub("_x(00[01][0-9A-F]|005F)_", lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return shown(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
