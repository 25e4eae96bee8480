"""Lists of words and phrases, and the guard on a user's list of terms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import regex

from ..text.folding import fold, letters
from ..text.words import WORD_CHARACTER, Span
from .text_rule import TextRule
from .token_index import Watch, branches, starting_with

OTHER_WORD = "ꝏ"
"""Stands for a word that begins nothing of interest."""
# Unlike a word of text/words.py, it is cut at each Korean syllable, since Korean joins particles to its words.
_UNIT = regex.compile(rf"(?V1)(?P<word>[{WORD_CHARACTER}--\p{{Hangul}}]+)|\S")


def key_of(text: str) -> str:
    """Folded and in lower case, with a space after each word, sign and Chinese character."""
    return "".join(f"{unit[0]} " for unit in _UNIT.finditer(fold(text).casefold()))


class Phrases:
    """Finds phrases as whole words, whatever their case and the spacing around their punctuation."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.listed = {key: phrase.strip() for phrase in reversed(list(phrases)) if (key := key_of(phrase))}
        self.ordered = sorted(self.listed)

    def find(self, text: str) -> Iterator[tuple[str, Span]]:
        """Each phrase's key, and its place."""
        units = [(key_of(unit[0]), unit.start(), unit.end()) for unit in _UNIT.finditer(text)] if self.listed else []
        for first, (_, start, _) in enumerate(units):
            key = ""
            for at in range(first, len(units)):
                if not starting_with(self.ordered, key := key + units[at][0]):
                    break
                if key in self.listed:
                    yield key, (start, units[at][2])

    def begun(self, text: str) -> dict[int, str]:
        """The ends of a folded text that begin a phrase, as keys, by their start. The last word may go on."""
        units = list(_UNIT.finditer(text))
        in_word = bool(units and units[-1]["word"] and units[-1].end() == len(text))
        ends = {unit.start(): key_of(text[unit.start() :])[: -1 if in_word else None] for unit in units}
        ends |= {} if in_word else {len(text): ""}
        return {start: key for start, key in ends.items() if starting_with(self.ordered, key)}

    def watches(self, text: str) -> list[Watch]:
        """For the tokens that would complete a phrase after `text`."""
        return [PhraseWatch(self, begun) for begun in (None, *self.begun(text).values())]


@dataclass(frozen=True)
class PhraseWatch:
    """Marks a token that completes what is `begun`, or with None one that holds a phrase, with its first word."""

    phrases: Phrases
    begun: str | None

    @property
    def starts(self) -> set[str] | None:
        if self.begun is None:
            return None
        ordered = self.phrases.ordered
        return {letters(ordered[at][len(self.begun) :]) for at in starting_with(ordered, self.begun)} - {""}

    def findall(self, text: str) -> list[str]:
        before = OTHER_WORD if self.begun is None else self.begun
        return [key.partition(" ")[0] for key, (_, end) in self.phrases.find(before + text) if end > len(before)]


def terms_of(terms: Iterable[str]) -> Phrases:
    """A long list takes a while to index, so the last few are kept."""
    if isinstance(terms, str):
        raise ValueError(f"The terms must be a list of strings, not the one string {terms!r:.60}.")
    return _kept(tuple(terms))


@lru_cache(maxsize=4)
def _kept(terms: tuple[str, ...]) -> Phrases:
    for number, term in enumerate(terms, 1):
        if not isinstance(term, str):
            raise ValueError(f"Term {number} is {term!r:.60}, which is not a string.")
    return Phrases(terms)


class Terms(TextRule[str]):
    """A listed term is written only if the source has it. The state is the text's end, as far as it may begin one.

    A term is stopped at its last token, while the model can still choose another. Only where it begins a longer word
    of the source (`Ann` and `Anna`) is it let through, and then that word must go on.
    """

    what, start, expects_all = "term", "", True

    def __init__(self, terms: Phrases, source: str) -> None:
        super().__init__(source)
        self._terms, self._source = terms, source
        self._has = {key for key, _ in terms.find(source)}

    def unsupported(self, text: str) -> Iterator[Span]:
        return (span for key, span in self._terms.find(text) if key not in self._has)

    def read(self, state: str, character: str) -> str | None:
        text = state + character
        if any(end < len(text) for _, end in self.unsupported(text)):
            return None
        return next(iter(self._terms.begun(text).values()), OTHER_WORD)

    def is_idle(self, state: str) -> bool:
        return state in ("", OTHER_WORD)

    def may_end(self, state: str) -> bool:
        return not any(self.unsupported(state))

    is_free = may_end

    def expected(self, state: str) -> Iterable[str]:
        following = "" if self.may_end(state) else "".join(branches(self._words, state.rpartition(" ")[2]))
        return following + following.upper()

    def watches(self, state: str) -> list[Watch]:
        return self._terms.watches(state)

    @cached_property
    def own_marks(self) -> set[str]:
        return {word[:end] for word in self._words for end in range(1, len(word) + 1)}

    @cached_property
    def _words(self) -> list[str]:
        return sorted(set(key_of(self._source).split()))
