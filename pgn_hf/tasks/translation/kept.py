"""What is kept though it may be prose: the user's own terms and patterns, and words in another script."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import regex

from ...text.words import WORD_CHARACTER, Span

STAND_IN = regex.compile(r"[Xx][0-9]+")
"""What the model reads in place of all that is kept. A source's own `X1` is kept too, so it is never taken for one."""

_NOT_LATIN = r"[\p{L}--[\p{Latin}\p{Common}]][[\p{L}\p{M}]--\p{Latin}]*+"
OTHER_SCRIPT = regex.compile(rf"(?V1){_NOT_LATIN}(?:[ ，、·]{_NOT_LATIN})*+")


@lru_cache(maxsize=64)
def whole_terms(terms: tuple[str, ...], flags: int = 0) -> regex.Pattern[str]:
    """Finds these terms, the longest first, but not inside a longer word of a script with spaces."""
    edge = rf"(?:(?<!{WORD_CHARACTER})|(?!{WORD_CHARACTER}))"
    return regex.compile(rf"(?V1){edge}\L<terms>{edge}", flags, terms=terms)


class Keeper:
    """Between two languages in Latin letters, words in `other_scripts` are names or quotations."""

    def __init__(self, terms: Iterable[str] = (), patterns: Iterable[str] = (), other_scripts: bool = False) -> None:
        self.patterns = [*map(_compiled, _listed("keep_patterns", patterns, str | re.Pattern))]
        if other_scripts:
            self.patterns.append(OTHER_SCRIPT)
        if listed := tuple(term.strip() for term in _listed("keep", terms) if term.strip()):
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
