"""An Excel workbook that grows a row at a time."""

import io
import re
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.cell import Cell

from .places import WriteError, replacing
from .progress import START_AGAIN
from .text import FilePath

MAX_CELL_CHARACTERS = 32_767
MAX_ROWS = 1_048_576
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class GrowingSheet:
    """A workbook is a zip file, which cannot be appended to. So all of it is saved now and then."""

    def __init__(self, path: Path, name: FilePath) -> None:
        self.path, self.name, self.sheet = path, name, Workbook().active
        self.sheet.title = "results"
        self.rows = self.saved = self.cut = 0
        self.next_save = 0.0

    def stored(self, cells: list[str]) -> list[str]:
        return [_fitted(_escaped(cell)) for cell in cells]

    def append(self, cells: list[str]) -> None:
        if self.rows == MAX_ROWS:
            raise ValueError(f"{self.name} is full: Excel allows {MAX_ROWS:,} rows. Give `output` a .csv or .jsonl.")
        stored = self.stored(cells)
        self.cut += sum(map(str.__ne__, stored, map(_escaped, cells)))
        row = [Cell(self.sheet, value=text or None) for text in stored]
        for cell in row:
            cell.data_type = "s"  # openpyxl would take `=x` for a formula, and `#N/A` for an error.
        self.sheet.append(row)
        self.rows += 1
        if self.rows > 1 and (start := time.monotonic()) >= self.next_save:
            try:
                self.save()
            except WriteError as error:
                if not isinstance(error.__cause__, PermissionError):  # On Windows, it may be open in Excel.
                    raise
            # Saving takes at most about a tenth of the run, however long the sheet gets.
            self.next_save = start + max(2, 10 * (time.monotonic() - start))

    def kept(self) -> Iterator[list[str]]:
        try:
            self.sheet = load_workbook(self.path).worksheets[0]
        except (BadZipFile, KeyError):
            raise ValueError(f"{self.path} is damaged. {START_AGAIN}") from None
        self.rows = self.saved = self.sheet.max_row
        return (["" if value is None else str(value) for value in row] for row in self.sheet.values)

    def save(self) -> None:
        with replacing(self.path, name=self.name) as draft:
            self.sheet.parent.save(content := io.BytesIO())  # Given a path, openpyxl leaves it open on a full disk.
            draft.write_bytes(content.getbuffer())
        self.saved = self.rows

    def close(self) -> None:
        if self.saved < self.rows:
            self.save()
        if self.cut:
            warnings.warn(
                f"{self.name}: {self.cut} cell(s) were cut to Excel's limit of {MAX_CELL_CHARACTERS:,} characters. "
                "A .csv or .jsonl output keeps them whole.",
                stacklevel=2,
            )


def _escaped(cell: str) -> str:
    return _NOT_IN_XML.sub(lambda character: f"_x{ord(character[0]):04X}_", cell)


def _fitted(cell: str) -> str:
    """Excel counts an emoji as two characters."""
    return cell.encode("utf-16-le")[: 2 * MAX_CELL_CHARACTERS].decode("utf-16-le", "ignore")
