"""Text files that grow a row at a time, and never end in half of one."""

import csv
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from .delimited import FORMULA
from .places import writing
from .text import FilePath


class Stream:
    """Standard output, a pipe or a device: what is written there can't be taken back or read again."""

    def __init__(self, stream: TextIO, name: FilePath) -> None:
        self.stream, self.name, self.encoding = stream, name, stream.encoding or "utf-8"

    def append(self, text: str) -> None:
        with writing(self.name):
            self.stream.write(text)
            self.stream.flush()

    def kept(self) -> Iterator[str]:
        return iter(())


class TextFile:
    """`name` is for messages. The first `append` cuts off all that has not been read with `kept`."""

    encoding = "utf-8"

    def __init__(self, path: Path, name: FilePath, *, has_quotes: bool = False) -> None:
        self.path, self.name, self.has_quotes = path, name, has_quotes
        self._size = 0
        self._file: io.FileIO | None = None

    def append(self, text: str) -> None:
        data = text.encode(self.encoding, "backslashreplace")
        with writing(self.name):
            if self._file is None:
                self._file = io.FileIO(self.path, "a")
                self._file.truncate(self._size)
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError:
                self._file.truncate(self._size)
                raise
        self._size += len(data)

    def kept(self) -> Iterator[str]:
        """The whole rows in the file. With `has_quotes`, a line break inside quotes ends none."""
        lines, quotes = [], 0
        with self.path.open("rb") as file:
            for line in file:
                lines.append(line)
                quotes += self.has_quotes and line.count(b'"')
                if line.endswith(b"\n") and quotes % 2 == 0:
                    self._size = file.tell()
                    yield b"".join(lines).decode(self.encoding, "replace")
                    lines = []

    def close(self) -> None:
        if self._file is not None:
            with writing(self.name):
                self._file.close()


class Delimited:
    """A CSV or TSV file that is safe to open in a spreadsheet."""

    def __init__(self, file: TextFile | Stream, separator: str) -> None:
        self.file, self.separator, self.guarded = file, separator, 0
        self.start = "\ufeff"  # Without this mark, Excel takes UTF-8 for the system's code page.

    def stored(self, cells: list[str]) -> list[str]:
        return ["'" + cell if FORMULA.match(cell) else cell for cell in cells]

    def append(self, cells: list[str]) -> None:
        stored, line = self.stored(cells), io.StringIO()
        csv.writer(line, delimiter=self.separator).writerow(stored)
        self.file.append(self.start + line.getvalue())
        self.start = ""
        self.guarded += sum(map(str.__ne__, stored, cells))

    def kept(self) -> Iterator[list[str]]:
        for row in self.file.kept():
            csv.field_size_limit(max(csv.field_size_limit(), len(row)))
            lines, self.start = io.StringIO(row.removeprefix(self.start), newline=""), ""
            yield next(csv.reader(lines, delimiter=self.separator))

    def close(self) -> None:
        if self.guarded:
            warnings.warn(
                f"{self.guarded} cell(s) that start with = + - or @ got an apostrophe in front, so that a spreadsheet "
                "does not run them as formulas. An .xlsx or .jsonl output needs none.",
                stacklevel=2,
            )
