"""What a translation must repeat letter for letter: placeholders, addresses, code, emoji, and the user's own terms."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import regex

from ...documents.units import OBJECT
from ...text.words import CJK, WORD_CHARACTER, Span

STAND_IN = regex.compile(r"[Xx][0-9]+")
"""What the model reads in place of each. A source's own `X1` is kept too, so it is never mistaken for one."""

EMOJI = r"(?=\p{Extended_Pictographic}|\p{Regional_Indicator}|[#*0-9]\ufe0f?\u20e3)\X"
_CONVERSION = r"[-+#0]*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|[Lzjt](?=[diouxX]))?[A-Za-z@]"
UNNAMED = regex.compile(rf"%{_CONVERSION}|\{{(?:[:!][^{{}}]*)?\}}")
"""Placeholders that get their values by their order."""

COUNT = regex.compile(r"#|%[^%]*[diu]|[%${(\s]+(?:n|(?:\w+_)?(?:count|num|number|total)(?:_\w+|er)?)[)}\s]+s?")
"""Placeholders that are seen to stand for a number."""

CHOICE = r"\{\s*[\w.]+\s*,\s*(?P<type>plural|selectordinal|select)\s*,"
"""How an ICU choice starts. The patterns see one only where its braces don't close."""
BROKEN_CHOICE = regex.compile(rf"{CHOICE}[\s\S]*")
_NOT_LATIN = r"[\p{L}--[\p{Latin}\p{Common}]][[\p{L}\p{M}]--\p{Latin}]*+"
OTHER_SCRIPT = regex.compile(rf"(?V1){_NOT_LATIN}(?:[ ，、·]{_NOT_LATIN})*+")

_NAME = rf"(?:{WORD_CHARACTER}|[_\-])"
_START, _END = rf"(?<!{WORD_CHARACTER})", rf"(?!{WORD_CHARACTER})"
_SEGMENT = rf"\.?(?:{_NAME}|[@~+*])++(?:\.{_NAME}++)*+"
# Chinese follows an address with no space, so it belongs to one only after a sign such as a slash.
_IN_URL = rf"(?:[^\s<>\"`()\[\]“”«»{OBJECT}{CJK}\p{{Extended_Pictographic}}]|(?<=[/=#_])\p{{Lo}}+|\([^\s()]*\)|\[\w*\])"
_PATTERNS = [
    r"(`+)[^`\n]+\1",
    r"\{\{\{?[^{}]*+\}\}\}?|\{%[^{}]*?%\}|\{#[^{}]*?#\}|[$%#]\{[^{}\n]*+\}|\{\w++(?: \w++){1,2}\}",
    # Those of ERB, PHP, i18next, Swift, wikis and Laravel, and emoji by name.
    r"<%[^<\n]*?%>|<\?[^<\n]*?\?>|(?:\$t|\\)\([^()\n]*\)|\[\[[^\[\]\n]*\]\]|(?<![\w:]):[a-z][a-z0-9_]*+:?",
    BROKEN_CHOICE.pattern,
    r"\{\s*+[^{}\s,:!]*+\s*+(?:[,:!](?:[^{}\n]|\{\w*\})*+)?\}",
    # `50%ig` is a word, and no placeholder.
    rf"%%|(?!(?<=\d)%\p{{L}}{{2}})%(?:(?:\([^()]*\)|\d+\$)?{_CONVERSION}|\d+)",
    rf"(?<![A-Za-z])(?:[A-Za-z]{{2,20}}://|www\.|mailto:){_IN_URL}+(?<![.,;:!?'’*])",
    rf"(?<!{_NAME}|[.+])(?:{_NAME}|[.+])++@{_NAME}++(?:\.{_NAME}++)++",
    # Paths from a root, on Windows, and those that end in a file's or a host's name.
    rf"(?<!{_NAME}|[/<.%)])(?:~|\.\.?)?(?:/{_SEGMENT})++/?",
    rf"{_START}(?:[A-Za-z]:|\\|\.\.?|%\w+%)(?:\\(?:{_NAME}++(?: {_NAME}++){{1,3}}(?=\\)|{_SEGMENT}))++\\?",
    rf"(?<!{_NAME}|[./])(?:{_SEGMENT}[/\\])*+\.?{_NAME}{{2,}}+(?:\.{_NAME}+)*\.[a-z][a-z0-9]{{1,4}}{_END}(?:/{_SEGMENT})*",
    # Names from code: `.env`, `max_length`, `--output` and `$HOME`.
    r"(?<![\w.])\.[A-Za-z][A-Za-z0-9_]*+",
    r"(?a:(?<!\w)_*+[^\W_]++(?:_++[^\W_]++)++_*+|(?<![\w\-])--[a-z][\w\-]*+|\$[A-Za-z_]\w++)",
    rf"(?:{EMOJI})+",
]
_BUILT_IN = [regex.compile(f"(?V1){pattern}") for pattern in _PATTERNS] + [regex.compile(r"\w*[Xx][0-9]\w*", regex.A)]


def whole_terms(terms: Iterable[str], flags: int = 0) -> regex.Pattern[str]:
    """Finds these terms, the longest first, but not inside a longer word of a script with spaces."""
    edge = rf"(?:{_START}|{_END})"
    return regex.compile(rf"(?V1){edge}\L<terms>{edge}", flags, terms=list(terms))


class Keeper:
    """Finds what is always kept, and a user's `terms` and `patterns`.

    Between two languages in Latin letters, words in `other_scripts` are names or quotations, and are kept too.
    """

    def __init__(self, terms: Iterable[str] = (), patterns: Iterable[str] = (), other_scripts: bool = False) -> None:
        self.patterns = [*_BUILT_IN, *map(_compiled, _listed("keep_patterns", patterns, str | re.Pattern))]
        if other_scripts:
            self.patterns.append(OTHER_SCRIPT)
        if listed := [term.strip() for term in _listed("keep", terms) if term.strip()]:
            self.patterns.append(whole_terms(listed))

    def spans(self, text: str) -> Iterator[Span]:
        """They are in no order, and may overlap."""
        return (found.span() for pattern in self.patterns for found in pattern.finditer(text) if found[0].strip())


def _listed(name: str, values: Any, kinds: Any = str) -> list[Any]:
    listed = [values] if isinstance(values, kinds) else list(values)
    if wrong := [value for value in listed if not isinstance(value, kinds)]:
        raise ValueError(f"`{name}` has {wrong[0]!r:.60}, which is not a string.")
    return listed


def _compiled(pattern: str | re.Pattern[str]) -> Any:
    try:
        return regex.compile(pattern) if isinstance(pattern, str) else pattern
    except regex.error as error:
        raise ValueError(f"`keep_patterns` has {pattern!r}, which is no regular expression: {error}.") from None
