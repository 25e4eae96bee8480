"""A document's bytes and the charset that it declares, which must agree."""

import codecs
import io
import re
from contextlib import suppress

from w3lib.encoding import html_body_declared_encoding, html_to_unicode, read_bom

from ..data.text import decoded
from .po_entries import CHARSET

_IN_MARKUP = re.compile(r"""(?i)(?:<meta\b[^<>]*?charset|<\?xml\b[^<>]*?encoding)\s*=\s*["']?([\w:.-]+)""")
_DECLARATIONS = {"html": _IN_MARKUP, "android": _IN_MARKUP, "po": CHARSET}
_META = '<meta charset="UTF-8"/>'
_PAGE_START = re.compile(
    r"(?is)(?:\s|<!--.*?-->)*+(?:(?:<!doctype|<html|<head)\b[^<>]*>(?:(?:\s|<!--.*?-->)*+(?=<html|<head\b))?)+"
)


def read_text(data: bytes, name: str, format: str, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding to write it in."""
    if encoding or read_bom(data)[0] or format not in _DECLARATIONS:
        return _decoded(data, name, encoding)
    if format != "html":
        return _decoded(data, name, _declared(data.decode("latin-1"), format))
    encoding, text = html_to_unicode(None, data)
    # A browser shows a sign for a byte that it can't read. Decoding strictly names the byte's line instead.
    return _decoded(data, name, encoding) if "\ufffd" in text else (text, encoding)


def encoded(text: str, format: str, encoding: str) -> bytes:
    """In `encoding` if that can hold the text and agrees with its declaration, and otherwise in UTF-8."""
    has_mark = text.startswith("\ufeff") or codecs.lookup(encoding).name in ("utf-8-sig", "utf-16", "utf-32")
    with suppress(UnicodeEncodeError):
        if has_mark or format not in _DECLARATIONS or _declared(text, format) == codecs.lookup(encoding).name:
            return text.encode(encoding)
    return in_utf8(text, format).encode()


def in_utf8(text: str, format: str) -> str:
    """With a declaration that is true of the text in UTF-8."""
    declared = _declared(text, format)
    if text.isascii() or declared == "utf-8":
        return text
    if declared:
        return _DECLARATIONS[format].sub(lambda match: match[0].removesuffix(match[1]) + "UTF-8", text)
    start = _PAGE_START.match(text) if format == "html" else None
    return start[0] + _META + text[start.end() :] if start else text


def without_added_declaration(target: str, source: str) -> str:
    """So that ours is not taken for a person's edit."""
    return target if _META in source else target.replace(_META, "", 1)


def _decoded(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    with decoded(io.BytesIO(data), name, encoding, newline="") as stream:
        text = stream.read()
    # Plain `utf-16` would write the other byte order.
    return ("\ufeff" + text, "utf-16-be") if data.startswith(codecs.BOM_UTF16_BE) else (text, stream.encoding)


def _declared(text: str, format: str) -> str | None:
    if format == "html":
        name = html_body_declared_encoding(text)
    else:
        name = match[1] if format in _DECLARATIONS and (match := _DECLARATIONS[format].search(text)) else None
    try:
        return name and codecs.lookup(name).name
    except LookupError:  # Such as a template's CHARSET.
        return None
