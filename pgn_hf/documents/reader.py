"""Strings and files as documents."""

import codecs
import io
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..data.json_rows import holds_rows
from ..data.text import FilePath, decoded, display_name, open_bytes, read_pieces
from . import html, json_locale, markdown, plain, po, subtitles
from .units import Document, Passage

MAX_DOCUMENT_SIZE = 10_000_000  # Bytes of a file, and characters of a string.

FORMATS: dict[str, Callable[[str, str | None], Iterable[Passage]]] = {
    "text": plain.passages,
    "markdown": markdown.passages,
    "html": html.passages,
    "po": po.passages,
    "json": json_locale.passages,
    "srt": partial(subtitles.passages, format="srt"),
    "vtt": partial(subtitles.passages, format="vtt"),
}
SUFFIXES = {
    ".txt": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".po": "po",
    ".pot": "po",
    ".json": "json",
    ".srt": "srt",
    ".vtt": "vtt",
}
_DECLARATIONS = {
    "html": r"""(?i)(?:<meta\b[^<>]*?charset|<\?xml\b[^<>]*?encoding)\s*=\s*["']?([\w:.-]+)""",
    "po": r'(?m)^"Content-Type:.*?charset=([\w:.-]+)',
}


def parse(text: str, format: str, *, name: str, language: str | None = None) -> Document:
    """A string as a document. `name` is for errors, and `language` is the code of the language to be written."""
    return Document(text, _finder(text, format, name, language))


class DocumentFile(Document):
    """A document that knows how its file was encoded."""

    def __init__(self, text: str, format: str, name: str, language: str | None, encoding: str) -> None:
        super().__init__(text, _finder(text, format, name, language))
        self.format, self.encoding = format, encoding

    def encode(self, text: str) -> bytes:
        """The bytes to save: in the file's encoding if that can hold `text`, and otherwise in UTF-8."""
        # A template declares its charset only now.
        declared = None if self.encoding.startswith("utf") else _declared_encoding(text, self.format)
        with suppress(UnicodeEncodeError):
            return text.encode(declared or self.encoding)
        declaration = _DECLARATIONS.get(self.format, "(?!)")
        return re.sub(declaration, lambda match: match[0].removesuffix(match[1]) + "UTF-8", text).encode()


def read_document(
    path: FilePath, *, language: str | None = None, encoding: str | None = None, format: str | None = None
) -> DocumentFile:
    """A file as a document, in the format that its suffix stands for. Bad input raises `ValueError` or `OSError`."""
    name, format = display_name(path), format or SUFFIXES.get(Path(path).suffix.lower())
    if format is None:
        raise ValueError(f"{name}: cannot tell the format. The suffixes of documents are {', '.join(SUFFIXES)}.")
    with open_bytes(path) as file:
        data = file.read(MAX_DOCUMENT_SIZE + 1)
    if len(data) > MAX_DOCUMENT_SIZE:
        raise ValueError(f"{name} is over the limit of {MAX_DOCUMENT_SIZE:,} bytes. Split it.")
    declared = None if data.startswith(codecs.BOM_UTF8) else _declared_encoding(data.decode("latin-1"), format)
    with decoded(io.BytesIO(data), name, encoding or declared, newline="") as stream:
        text, encoding = stream.read(), stream.encoding
    if data.startswith(codecs.BOM_UTF16_BE):  # Plain `utf-16` would write the other byte order.
        text, encoding = "\ufeff" + text, "utf-16-be"
    return DocumentFile(text, format, name, language, encoding)


def document_format(path: FilePath, encoding: str | None = None) -> str | None:
    """The format of a document, or None for anything else, such as a table."""
    format = SUFFIXES.get(Path(path).suffix.lower())
    return None if format == "json" and holds_rows(read_pieces(path, encoding)) else format


def _finder(text: str, format: str, name: str, language: str | None) -> Callable[[str], list[Passage]]:
    if format not in FORMATS:
        raise ValueError(f"format={format!r} is unknown. The formats are {', '.join(FORMATS)}.")
    if len(text) > MAX_DOCUMENT_SIZE:
        raise ValueError(f"{name} is over the limit of {MAX_DOCUMENT_SIZE:,} characters. Split it.")

    def find(source: str) -> list[Passage]:
        try:
            return list(FORMATS[format](source, language))
        except ValueError as error:
            raise ValueError(f"{name}, {error}") from None
        except RecursionError:
            raise ValueError(f"{name} is nested too deeply.") from None

    return find


def _declared_encoding(text: str, format: str) -> str | None:
    if match := re.search(_DECLARATIONS.get(format, "(?!)"), text):
        with suppress(LookupError):
            return codecs.lookup(match[1]).name
    return None
