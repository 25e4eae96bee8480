"""The guard on names. text/names.py judges a finished text, and these masks steer a search towards one that passes."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import regex

from ..text.folding import fold
from ..text.frequencies import commonest_words, guess_language
from ..text.names import SourceNames, listed_names
from ..text.words import Span, words
from .text_rule import IN_A_WORD, TextRule
from .token_index import branches, starting_with

_CAPITAL = regex.compile(r"[\p{Lu}\p{Lt}]")
_CAPITALIZED = regex.compile(f"{_CAPITAL.pattern}{IN_A_WORD.pattern}*")
_BEFORE_A_SENTENCE = ".!?:\n。•(\"'‘“„«»"


class NameState(NamedTuple):
    word: str = ""
    """From its capital on."""
    is_first: bool = True
    """Whether that word, or the next, starts a sentence."""


class Names(TextRule[NameState]):
    """A word with a capital is one of the source's, or at the start of a sentence an everyday word."""

    what = "name"
    marks = _CAPITAL
    start = NameState()

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._source = source

    def unsupported(self, text: str) -> Iterator[Span]:
        return self._names.lacking(text)

    def read(self, state: NameState, character: str) -> NameState | None:
        word, is_first = state
        if not IN_A_WORD.match(character):
            if not self.may_end(state):
                return None
            return NameState("", character in _BEFORE_A_SENTENCE or (is_first and not word and not character.isalpha()))
        if not (word or _CAPITAL.match(character)):
            return NameState("", False)
        return NameState(word + character, is_first) if starting_with(self._known[is_first], word + character) else None

    def is_idle(self, state: NameState) -> bool:
        return not state.word

    is_free = is_idle

    def may_end(self, state: NameState) -> bool:
        return not state.word or bool(starting_with(self._known[state.is_first], f"{state.word} "))

    def expected(self, state: NameState) -> Iterable[str]:
        return branches(self._known[state.is_first], state.word)

    @cached_property
    def _names(self) -> SourceNames:
        return SourceNames(self._source)

    @cached_property
    def _known(self) -> tuple[list[str], list[str]]:
        """What may be written inside a sentence, and at its start. Each word ends in a space."""
        text = fold(self._source)
        own = {word.capitalize() for word in words(text)}
        # In a source with no capitals, any word may be a name.
        found = own if text.islower() else _CAPITALIZED.findall(text)
        names = {*found, *map(str.capitalize, found)}
        everyday = commonest_words(guess_language(text) or "en") - listed_names()
        openings = names | own | {fold(word).capitalize() for word in everyday}
        return sorted(f"{word} " for word in names), sorted(f"{word} " for word in openings)
