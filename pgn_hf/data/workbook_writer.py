"""An Excel workbook that grows a row at a time."""

import json
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

MAX_CELL_CHARACTERS = 32_767
MAX_ROWS = 1_048_576
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class _GrowingSheet:
    """A workbook is a zip file, which cannot be appended to. So rows go to a journal, and are saved now and then."""

    def __init__(self, path: Path, draft: Path, journal: IO[str]) -> None:
        self.path, self.draft, self.journal = path, draft, journal
        self.rows = self.saved = self.cut = 0
        self.next_save = 0.0

    def append(self, cells: list[str]) -> None:
        if self.rows == MAX_ROWS:
            raise ValueError(f"{self.path} is full: Excel allows {MAX_ROWS:,} rows. Give `output` a .csv or .jsonl.")
        cells = [_NOT_IN_XML.sub(lambda character: f"_x{ord(character[0]):04X}_", cell) for cell in cells]
        fitted = [_fitted(cell) for cell in cells]
        self.cut += sum(map(str.__ne__, fitted, cells))
        self.journal.write(json.dumps(fitted) + "\n")
        self.rows += 1
        if self.rows > 1 and (start := time.monotonic()) >= self.next_save:
            with suppress(PermissionError):  # On Windows, the user may be looking at it in Excel.
                self.save()
            # Saving takes at most about a tenth of the run, however long the sheet gets.
            self.next_save = start + max(2, 10 * (time.monotonic() - start))

    def save(self) -> None:
        if self.saved == self.rows:
            return
        workbook = Workbook(write_only=True)
        sheet = workbook.create_sheet("results")
        self.journal.seek(0)
        for line in self.journal:
            cells = [WriteOnlyCell(sheet, text or None) for text in json.loads(line)]
            for cell in cells:
                cell.data_type = "s"  # openpyxl would take `=x` for a formula, and `#N/A` for an error.
            sheet.append(cells)
        workbook.save(self.draft)
        with suppress(OSError):  # The file may have been moved, or its disk may have no permissions.
            shutil.copymode(self.path, self.draft)
        self.draft.replace(self.path)
        self.saved = self.rows


def _fitted(cell: str) -> str:
    """Excel counts an emoji as two characters."""
    return cell.encode("utf-16-le")[: 2 * MAX_CELL_CHARACTERS].decode("utf-16-le", "ignore")


@contextmanager
def open_sheet(path: Path) -> Iterator[_GrowingSheet]:
    """`path` must exist. It is only ever replaced by a whole workbook."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.partial")
    # Opening the journal in this folder also proves that a draft can be written there.
    with tempfile.TemporaryFile("a+", encoding="ascii", dir=path.parent) as journal:
        sheet = _GrowingSheet(path, draft, journal)
        try:
            yield sheet
        finally:
            sheet.save()
            if sheet.cut:
                warnings.warn(
                    f"{path}: {sheet.cut} cell(s) were cut to Excel's limit of {MAX_CELL_CHARACTERS:,} characters. "
                    "A .csv or .jsonl output keeps them whole.",
                    stacklevel=2,
                )
