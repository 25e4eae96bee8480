"""Strings and files as documents."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from ..data.json_rows import holds_rows
from ..data.text import FilePath, display_name, open_bytes, read_pieces
from . import android, html, json_locale, locales, markdown, plain, po, properties, subtitles, yaml_locale
from .charsets import encoded, read_text
from .lines import LineIndex
from .units import Context, Document, Part, PlainText

MAX_DOCUMENT_SIZE = 10_000_000  # Bytes of a file, and characters of a string.


@dataclass(frozen=True)
class Format:
    """`entries` reads a locale file."""

    suffixes: tuple[str, ...]
    parts: Callable[[str, Context], Iterable[Part]]
    entries: locales.Reader | None = None


def _locale(entries: locales.Reader, *suffixes: str) -> Format:
    return Format(suffixes, partial(locales.parts, entries), entries)


FORMATS = {
    "text": Format((".txt",), plain.parts),
    "markdown": Format((".md", ".markdown"), markdown.parts),
    "mdx": Format((".mdx",), partial(markdown.parts, is_mdx=True)),
    "html": Format((".html", ".htm", ".xhtml"), html.parts),
    "po": Format((".po", ".pot"), po.parts),
    "json": _locale(json_locale.entries, ".json"),
    "arb": _locale(json_locale.entries, ".arb"),
    "yaml": _locale(yaml_locale.entries, ".yml", ".yaml"),
    "android": _locale(android.entries, ".xml"),
    "properties": _locale(properties.entries, ".properties"),
    "srt": Format((".srt",), partial(subtitles.parts, format="srt")),
    "vtt": Format((".vtt",), partial(subtitles.parts, format="vtt")),
}
SUFFIXES = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}


@dataclass(frozen=True)
class DocumentFile:
    """A text that is not parsed yet. `name` is for errors."""

    text: str
    format: str
    name: str
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        format_named(self.format)
        if len(self.text) > MAX_DOCUMENT_SIZE:
            raise ValueError(f"{self.name} is over the limit of {MAX_DOCUMENT_SIZE:,} characters. Split it.")

    @property
    def source(self) -> str:
        return self._bare.source

    @property
    def has_keys(self) -> bool:
        return self.format == "po" or FORMATS[self.format].entries is not None

    def parse(
        self,
        context: Context = Context(),  # noqa: B008
        target: str = "",
        *,
        added: Collection[str] = (),
        edited: Collection[str] = (),
    ) -> Document:
        """`target` is an earlier translation, with keys that people `added` or `edited`.

        A catalogue takes over its work, and a locale file the added keys.
        """
        format, source = FORMATS[self.format], self.source
        with self._named():
            if format.entries and context.language:
                source = locales.with_plurals(format.entries, source, context.language)
            if format.entries and added:
                source = locales.with_members(format.entries, source, target, added)
            if self.format == "po" and target:
                source = po.merged(source, target, edited)
            text = self.text if source == self.source else self._bare.like_own(source)
            return Document(text, lambda source: format.parts(source, context))

    def check_messages(self) -> None:
        """Raise `NoMessages` if only the suffix is that of a locale file."""
        if entries := FORMATS[self.format].entries:
            with self._named():
                locales.check_messages(entries, self.source)

    def plain_text(self) -> PlainText:
        """For the tasks that read a document and don't write it again."""
        if self.format == "po":
            with self._named():
                return Document(self.text, po.both_languages).plain_text()
        if self.format != "text":
            return self.parse().plain_text()
        starts = LineIndex(self.source).starts
        return PlainText(self.source.rstrip(), starts, range(1, len(starts) + 1))

    def encode(self, text: str) -> bytes:
        return encoded(text, self.format, self.encoding)

    @cached_property
    def _bare(self) -> Document:
        return Document(self.text, lambda _: ())

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except locales.NoMessages as error:
            raise locales.NoMessages(f"{self.name} is no locale file: {error}") from None
        except ValueError as error:
            raise ValueError(f"{self.name}, {error}") from None
        except RecursionError:
            raise ValueError(f"{self.name} is nested too deeply.") from None


def parse(text: str, format: str, *, name: str, language: str | None = None) -> Document:
    """A string as a document. `language` is the code of the language to be written."""
    return DocumentFile(text, format, name).parse(Context(language))


def read_document(path: FilePath, *, encoding: str | None = None, format: str | None = None) -> DocumentFile:
    """By default in the format that its suffix stands for. Bad input raises `ValueError` or `OSError`."""
    name, format = display_name(path), format or SUFFIXES.get(Path(path).suffix.lower())
    if format is None:
        raise unknown_suffix(path)
    with open_bytes(path) as file:
        data = file.read(MAX_DOCUMENT_SIZE + 1)
    if len(data) > MAX_DOCUMENT_SIZE:
        raise ValueError(f"{name} is over the limit of {MAX_DOCUMENT_SIZE:,} bytes. Split it.")
    text, encoding = read_text(data, name, format, encoding)
    return DocumentFile(text, format, name, encoding)


def document_format(path: FilePath, encoding: str | None = None) -> str | None:
    """The format of a document, or None for anything else, such as a table."""
    format = SUFFIXES.get(Path(path).suffix.lower())
    return None if format == "json" and holds_rows(read_pieces(path, encoding)) else format


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise ValueError(f"`format` {name!r} is unknown. The formats are {', '.join(FORMATS)}.")
    return FORMATS[name]


def unknown_suffix(path: FilePath) -> ValueError:
    return ValueError(
        f"{display_name(path)}: cannot tell the format. The suffixes of documents are {', '.join(SUFFIXES)}. "
        f"If it has one of their formats, name that with `format`: {', '.join(FORMATS)}."
    )
