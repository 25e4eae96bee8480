"""What a path means, which is the same for every task: rows, or one document."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data.columns import Wanted
from ..data.layouts import Values
from ..data.plain import read_plain
from ..data.reader import TABLE_SUFFIXES, UNREAD_SUFFIXES, read_rows
from ..data.text import STANDARD_INPUT, FilePath, display_name, read_lines
from ..documents.reader import document_format, read_document
from ..documents.units import PlainText
from ..tasks.base import MAX_CHARACTERS

READER_OPTIONS = ("source_columns", "encoding", "sheet", "repeated_headers", "pad_rows")
_HTML_START = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)[\s>]")


def format_of(path: FilePath, encoding: str | None = None) -> str | None:
    """None for a table, "text" for plain text, and otherwise the format of a document."""
    if format := document_format(path, encoding):
        # Most files with these suffixes are no locale files, which only translating needs.
        return "text" if format in ("yaml", "android", "properties") else format
    if Path(path).suffix.lower() in TABLE_SUFFIXES + UNREAD_SUFFIXES:
        return None
    return "html" if _HTML_START.match(_start_of(path)) else "text"


def is_document(path: FilePath, encoding: str | None = None) -> bool:
    """Whether the file is one source. A single JSON object is a row, unless it is to be written again as a locale."""
    return (document_format(path, encoding) or format_of(path, encoding)) not in (None, "text", "json")


def holds_table(path: FilePath, encoding: str | None = None, wanted: Wanted | None = None) -> bool:
    """Whether `read_rows` would find columns, which it may in plain text too. A pipe is judged by what it has ready."""
    if Path(path).suffix.lower() in TABLE_SUFFIXES + UNREAD_SUFFIXES:
        return True
    ready = iter(_start_of(path).decode("utf-8-sig", "replace").splitlines())
    lines = read_lines(path, encoding) if Path(path).is_file() else ready
    _, first = next(read_plain(lines, wanted or Wanted(), display_name(path)), ("", {}))
    return bool(first.keys() - {"source"})


def check_rows(*paths: FilePath | None, encoding: str | None = None) -> None:
    """For work that pairs each row with a target or a prediction."""
    for path in filter(None, paths):
        if is_document(path, encoding):
            raise ValueError(f"{display_name(path)} is one document. Give a table, or a .txt file with a text a line.")


@dataclass(frozen=True)
class Sources:
    """An input once it is read. Iterating gives each of its own rows, with the text for the model."""

    rows: Iterable[Values]
    texts: Sequence[Any]
    names: Sequence[str]
    """That of the table, or one for each document."""
    files: Sequence[FilePath | None] = ()
    """No output may replace them."""

    def __iter__(self) -> Iterator[tuple[Values, str]]:
        return zip(self.rows, self.texts, strict=True)

    def __len__(self) -> int:
        return len(self.texts)

    def name_of(self, number: int) -> str | None:
        return self.names[min(number, len(self.names)) - 1] if self.names else None


@dataclass(frozen=True)
class Input:
    """One of `path`, `texts`, `documents` and the `dataset` in `reader`, which holds arguments of `read_rows`."""

    path: FilePath | None = None
    texts: Sequence[str] = ()
    documents: Sequence[FilePath] = ()
    reader: Mapping[str, Any] = field(default_factory=dict)

    @property
    def encoding(self) -> str | None:
        return self.reader.get("encoding")

    @property
    def has_documents(self) -> bool:
        return bool(self.documents or (self.path and is_document(self.path, self.encoding)))

    def read(self) -> Sources:
        """A document is a row that has its path."""
        if self.texts:
            return Sources([{}] * len(self.texts), self.texts, [])
        if not self.has_documents:
            rows = read_rows(self.path, keep_fields=True, **self.reader)
            files = [self.path] if self.path else list(Path(self.reader["dataset"]).rglob("*"))
            return Sources(rows, rows.pairs()["source"], [rows.name], files)
        documents = [self.path] if self.path else self.documents
        names = list(map(display_name, documents))
        if self.reader.get("source_columns"):
            raise ValueError(f"{names[0]} is a document. Leave out `source_columns`.")
        texts = [plain_text_of(path, self.encoding).text for path in documents]
        return Sources([{"document": name} for name in names], texts, names, documents)


def plain_text_of(path: FilePath, encoding: str | None) -> PlainText:
    name, format = display_name(path), format_of(path, encoding)
    if Path(path).suffix.lower() in UNREAD_SUFFIXES:
        raise ValueError(f"Cannot read {name}. Save it as plain text, Markdown or HTML.")
    if format is None:
        raise ValueError(f"{name} is a table, not one document. Give it alone as `input`.")
    plain = read_document(path, encoding=encoding, format=format).plain_text()
    if not plain.text:
        warnings.warn(f"{name} has no text outside its code and markup.", stacklevel=2)
    if len(plain.text) > MAX_CHARACTERS:
        raise ValueError(f"{name} has {len(plain.text):,} characters of text, over {MAX_CHARACTERS:,}. Split it.")
    return plain


def _start_of(path: FilePath) -> bytes:
    """The first bytes, where they can be had without taking them from the reader."""
    if os.fspath(path) == STANDARD_INPUT:
        return sys.stdin.buffer.peek() if hasattr(sys.stdin.buffer, "peek") else b""
    if not Path(path).is_file():
        return b""
    with Path(path).open("rb") as file:
        return file.peek()
