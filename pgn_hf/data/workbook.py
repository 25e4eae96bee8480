"""Excel workbooks, with each cell as the text that its author sees."""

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

from .columns import Record, Wanted
from .headers import HEADER_SEARCH_ROWS, find_header, under_header
from .text import FilePath, open_bytes


def read_workbook(path: FilePath, wanted: Wanted) -> Iterator[Record]:
    """Read the first visible sheet that has the wanted columns."""
    try:
        with open_bytes(path) as file, closing(_load(file, True)) as values, closing(_load(file, False)) as formulas:
            titles = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
            uncomputed: dict[str, list[int]] = {title: [] for title in titles}
            sheets = {title: _rows(values[title], formulas[title], uncomputed[title]) for title in titles}
            heads = {title: list(islice(rows, HEADER_SEARCH_ROWS)) for title, rows in sheets.items()}
            found = {title: find_header(head, wanted) for title, head in heads.items() if any(head)}
            if not found:
                return
            title = max(found, key=lambda title: found[title].evidence)
            index = found[title].row
            name = f"{path}, sheet {title!r}"
            if others := [other for other in found if other != title and found[other].evidence]:
                warnings.warn(f"Reading only {name}, and not {', '.join(map(repr, others))}.", stacklevel=2)

            head = heads[title]
            body = enumerate(chain(head[index + 1 :], sheets[title]), index + 2)
            rows = ((f"{name}, row {number}", cells) for number, cells in body)
            yield from under_header(head[:index], head[index], rows, wanted, name)
    except (BadZipFile, KeyError, SyntaxError, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is not an xlsx workbook, or is damaged or has a password ({error}). Save it again as .xlsx."
        ) from None
    if uncomputed[title]:
        warnings.warn(
            f"{name}: {len(uncomputed[title])} formula(s) have no stored result and are read as text "
            f"(first: row {uncomputed[title][0]}). To get their results, open the file in a spreadsheet and save it.",
            stacklevel=2,
        )


def _load(file: Any, data_only: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # These are about styles, which don't concern us.
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only)


def _rows(values: Any, formulas: Any, uncomputed: list[int]) -> Iterator[list[str]]:
    # Some exporters record a wrong size, and rows past it would be left out.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for number, (row, written) in enumerate(zip(values.rows, formulas.values, strict=True), 1):
        cells = [_text(cell.value, cell.number_format) for cell in row]
        for index, cell in enumerate(row):
            # A script that writes `=x` makes a formula that nothing has computed.
            if cell.value is None and cell.data_type == "n" and isinstance(written[index], str):
                cells[index] = written[index]
                uncomputed.append(number)
        while cells and not cells[-1].strip():
            cells.pop()
        yield cells


def _text(value: object, number_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        # The format spells control characters as `_x000D_`.
        return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def _number(value: float, number_format: str) -> str:
    """Keep the zeros and the percent sign that the cell's format shows (0042, 3.10, 15%), but never round."""
    shape = re.fullmatch(r"[^0;]*(0+)(?:\.(0+))?(%?)[^0;]*", number_format.partition(";")[0])
    digits, decimals, percent = shape.groups("") if shape else ("", "", "")
    value = value * 100 if percent else value
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if "e" in text:
        return text + percent
    whole, _, fraction = text.partition(".")
    fraction = fraction.ljust(len(decimals), "0")
    return whole.zfill(len(digits) + (value < 0)) + (f".{fraction}" if fraction else "") + percent
