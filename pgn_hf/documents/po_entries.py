"""gettext's syntax. polib and Babel know no octal escapes, refuse valid spacing, and don't say where a part stands."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from .lines import LineIndex

_STRING = r'"(?:[^"\\\n]|\\.|\\\n)*+"'
_STRINGS = rf"(?:\s*+{_STRING})++"
_ENTRY = regex.compile(
    rf"""\s*+(?P<comments>(?:\#.*+\s*+)*+)
    (?:msgctxt(?P<context>{_STRINGS})\s*+)?+
    (?:msgid(?P<msgid>{_STRINGS})\s*+)?+
    (?:msgid_plural(?P<plural>{_STRINGS})\s*+)?+
    (?P<msgstr>msgstr(?:\s*\[\s*\d+\s*\])?{_STRINGS}(?:\s*+msgstr\s*\[\s*\d+\s*\]{_STRINGS})*+)?+""",
    re.VERBOSE,
)
# An obsolete entry is a comment, with the comments before it.
_OBSOLETE = re.compile(r"(?s:.*)^[ \t]*#~.*\n?\s*", re.MULTILINE)
_ESCAPES = re.compile(r"(?:\\(?:[0-3]?[0-7]{1,2}|x[0-9A-Fa-f]{2}|[abfnrtv\\\"'\n]))+")
_SPELLINGS = {code: f"\\{code:03o}" for code in (*range(32), 127)}
_SPELLINGS |= {ord(character): "\\" + name for character, name in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
CHARSET = re.compile(r'"Content-Type:[^"\n]*?charset=([\w:.-]+)')


@dataclass(frozen=True)
class Message:
    """An entry. Its comments run from `start` to `body`, and its translation from `translation` to `end`."""

    start: int
    body: int
    translation: int
    end: int
    context: str | None
    msgid: str
    plural: str | None
    msgstr: str  # All its forms, joined.
    flags: frozenset[str]

    @property
    def key(self) -> tuple[str | None, str]:
        return self.context, self.msgid

    @property
    def is_header(self) -> bool:
        return self.key == (None, "")


def messages(source: str) -> Iterator[Message]:
    declared = CHARSET.search(source)
    charset = declared[1] if declared and declared[1].upper() not in ("CHARSET", "ASCII") else "utf-8"
    position = 0
    while (match := _ENTRY.match(source, position)).end() < len(source) or match["msgid"] or match["context"]:
        if not (match["msgid"] and match["msgstr"]):
            place = LineIndex(source).place(
                min(match.end(), len(source.rstrip())) if not match["msgstr"] else match.start("msgstr")
            )
            raise ValueError(f"{place}: this is not gettext's syntax. Is a quotation mark or a msgstr missing?")
        start, body = match.span("comments")
        start = obsolete.end() if (obsolete := _OBSOLETE.match(source, start, body)) else start
        flags = re.findall(r"[^\s,]+", " ".join(re.findall("#,(.*)", source[start:body])))
        try:
            context, msgid, plural, msgstr = (
                match[name] and _unquoted(match[name], charset) for name in ("context", "msgid", "plural", "msgstr")
            )
        except (UnicodeError, LookupError):
            raise ValueError(f"{LineIndex(source).place(body)}: the escaped bytes are not valid {charset}.") from None
        yield Message(start, body, match.start("msgstr"), match.end(), context, msgid, plural, msgstr, frozenset(flags))
        position = match.end()


def quoted(text: str) -> str:
    """As gettext writes a string with `--no-wrap`."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    return "\n".join(f'"{line.translate(_SPELLINGS)}"' for line in ([text] if len(lines) < 2 else ["", *lines]))


def _unquoted(strings: str, charset: str) -> str:
    text = "".join(string[1:-1] for string in re.findall(_STRING, strings))
    return _ESCAPES.sub(lambda run: codecs.escape_decode(run[0])[0].decode(charset), text)
