"""What a translation must escape for the library that formats it: ICU's, Java's, printf and Python's."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from .units import Document, Unit, Written

PERCENT = r"%(?:\([^()]*\)|\d+\$)?[-+#0']*[\d*]*(?:\.[\d*]+)?[hlLzjt]*(?:[A-Za-z%@]|<PRI\w+>)"
BRACES = r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}"
# For each of gettext's format flags, its placeholders, and the characters that it doubles.
_DOUBLED = {
    **dict.fromkeys(["c", "objc", "python", "php", "perl", "javascript", "ruby", "lua", "java-printf"], (PERCENT, "%")),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], (BRACES, "[{}]")),
}
_ICU_CHOICE = re.compile(r"\{\s*[\w.]+\s*,\s*(?:plural|selectordinal|select)\s*,")
_ICU_QUOTE = r"(?<!')'(?=\{(?!\{)|[}<>#|])"
_LONE_APOSTROPHE = re.compile(r"(?<!')(?:'')*+'")


def icu_escaped(source: str, text: str) -> str:
    """ICU takes an apostrophe before syntax for the start of a quotation.

    It becomes the typographic one, as ICU advises. Doubling it would be wrong for Flutter, and for a message that
    only looks like ICU's. Where the source has such a quotation itself, only an elision as in `l'{name}` is changed.
    """
    if not re.search(_ICU_QUOTE, source):
        return re.sub(_ICU_QUOTE, "’", text)
    return re.sub(rf"(?<=[^\W\d]){_ICU_QUOTE}(?![}}>])", "’", text)


class IcuSafe(Document):
    """A message that is escaped for ICU if it has one of ICU's choices."""

    def write(self, translated: Sequence[Unit], kept: Mapping[int, str] = MappingProxyType({})) -> Written:
        written = super().write(translated, kept)
        return (
            replace(written, text=icu_escaped(self.source, written.text))
            if _ICU_CHOICE.search(self.source)
            else written
        )


def java_message(source: str) -> tuple[str, Callable[[str], str]]:
    """The text of a pattern for Java's `MessageFormat`, where any apostrophe quotes, and how to write another."""
    if _LONE_APOSTROPHE.search(source) or re.search(r",\s*choice\s*,", source):
        # Its own quotations stay. A choice's branch is parsed twice, so doubling would not do.
        return source, lambda text: re.sub(r"(?<=[^\W\d])'(?=\w|\{\d|<\w)", "’", text)
    return source.replace("''", "'"), lambda text: text.replace("'", "''")


def format_escaped(source: str, text: str, flags: Iterable[str]) -> str:
    """Double each `%` or brace that a translation added to a format string, where it would start a placeholder."""
    for placeholder, special in {rule for name, rule in _DOUBLED.items() if f"{name}-format" in flags}:
        own = sorted(set(re.findall(f"{placeholder}|{special}", source)), key=len, reverse=True)
        kept = "|".join(map(re.escape, own)) or "(?!)"
        text = re.sub(f"({kept})|{special}", lambda match: match[1] or match[0] * 2, text)
    return text
