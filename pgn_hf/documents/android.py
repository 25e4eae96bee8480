"""Android's string resources. A string has Android's escapes, inside those of XML."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from xml.parsers import expat

import regex

from .locales import LocaleEntry, NoMessages, space_before

_CDATA = r"<!\[CDATA\[(?P<data>(?s:.*?))\]\]>"
_TAG = regex.compile(rf"""{_CDATA}|<!--(?s:.*?)-->|<(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_MARKUP = re.compile(r"<|&(?!(?:amp|lt|gt|quot|apos);|#)")
_STRINGS = (["string"], ["plurals", "item"], ["string-array", "item"])
_REFERENCE = re.compile(r"\s*[@?]")
_LANGUAGE = re.compile(r"""\stools:locale=["']([\w-]+)""")
_ESCAPED = r"""\\(?P<escape>u[0-9A-Fa-f]{4}|&\#?\w+;|.)|(?P<quote>"|&quot;)|(?P<apostrophe>&apos;|&\#39;)|[ \t\n]+"""
# White space is collapsed, and a first `@` or `?` makes a reference.
_TO_ESCAPE = r"""[\\'"\n\t]|\A[@?]|(?P<unseen>[^\S ]|[\0-\x1f]|\A | \Z|(?<= ) )"""


def entries(source: str) -> Iterator[LocaleEntry]:
    opened: list[tuple[str, dict[str, str], int]] = []
    index = 0
    for name, attributes, position in _tags(source):
        if attributes is not None:
            if not opened and name != "resources":
                raise NoMessages(f"its root is <{name}>. Of XML, only Android's <resources> can be translated.")
            if not opened and (field := _LANGUAGE.search(source, *_TAG.match(source, position).span())):
                yield LocaleEntry(("locale",), *field.span(1), field[1], str)
            opened.append((name, attributes, position))
            index = -1 if len(opened) == 2 else index + (len(opened) == 3)
            continue
        names = [name for name, _, _ in opened[1:4]]
        if len(names) == 1 or names in _STRINGS:
            (kind, resource, _), (_, own, member) = opened[1], opened[-1]
            key = ("" if kind == "string" else f"{kind}.") + resource.get("name", "")
            path = (key,) if len(names) == 1 else (key, own.get("quantity", index))
            start = _TAG.match(source, member).end()
            is_empty = source[start - 2] == "/"
            end = start if is_empty else source.index(">", position) + 1
            entry = LocaleEntry(path, start, end, None, str, member, space_before(source, member))
            if names in _STRINGS and not is_empty:
                content = source[start:position]
                is_message = resource.get("translatable") != "false" and not _REFERENCE.match(content)
                write = partial(_write, content, source[position:end])
                yield replace(entry, text=_read(content), write=write, is_message=is_message)
            else:
                yield replace(entry, is_group=is_empty or [kind, "item"] in _STRINGS)
        opened.pop()


def _tags(source: str) -> list[tuple[str, dict[str, str] | None, int]]:
    """Each tag's name, its attributes unless it is an end tag, and its offset."""
    data, parser = source.encode(), expat.ParserCreate("utf-8")
    found: list[tuple[str, dict[str, str] | None, int]] = []
    read = 0

    def add(name: str, attributes: dict[str, str] | None = None) -> None:
        nonlocal read
        characters, read = len(data[read : parser.CurrentByteIndex].decode()), parser.CurrentByteIndex
        found.append((name, attributes, characters + (found[-1][2] if found else 0)))

    parser.StartElementHandler = parser.EndElementHandler = add
    parser.DefaultHandler = lambda _: None  # With one, entities are not expanded.
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise ValueError(f"line {error.lineno}: broken XML ({expat.ErrorString(error.code)}).") from None
    return found


def _stays_xml(content: str) -> bool:
    """Whether it has elements, or entities of the file's own. A message reads those as it reads HTML."""
    return bool(_MARKUP.search(re.sub(_CDATA, "", content)))


def _read(content: str) -> str:
    is_xml, is_quoted = _stays_xml(content), False

    def resolve(match: re.Match[str]) -> str:
        nonlocal is_quoted
        if escape := match["escape"]:
            return chr(int(escape[1:], 16)) if len(escape) == 5 and escape[0] == "u" else _unescaped(escape)
        if match["quote"]:
            is_quoted = not is_quoted
            return ""
        return "'" if match["apostrophe"] else " " if match[0].isspace() and not is_quoted else match[0]

    if not is_xml:
        content = re.sub(
            f"{_CDATA}|[^<]+", lambda part: html.unescape(part[0]) if part["data"] is None else part["data"], content
        )
    text = re.sub(f"{_TAG.pattern}|" * is_xml + _ESCAPED, resolve, content.strip(" \t\n"))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(character: str) -> str:
    return {"n": "\n", "t": "\t"}.get(character) or html.unescape(character)


def _write(content: str, end_tag: str, text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        if match["unseen"]:
            return f"\\u{ord(match[0]):04X}"
        return match[0] if match[0][0] == "<" else "\\" + {"\n": "n", "\t": "t"}.get(match[0], match[0])

    is_xml = _stays_xml(content)
    text = re.sub(f"{_TAG.pattern}|" * is_xml + _TO_ESCAPE, escape, text)
    if is_xml:
        return text + end_tag
    is_data = content.lstrip().startswith("<![CDATA[") and "]]>" not in text
    return (f"<![CDATA[{text}]]>" if is_data else html.escape(text, quote=False)) + end_tag
