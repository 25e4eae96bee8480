"""Text files that grow a row at a time, and never end in half of one."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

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
