"""A user's list of terms: where a text has them, and which tokens would complete one.

Texts are compared in a marked form: folded, in lower case, with no spaces, and each word between two marks. A term is
then a substring, whether it is a whole word, a phrase or a run of Chinese.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import regex

from ..modeling.spacing import WORD_CHARACTER
from .token_text import Token
from .verbatim_index import TokenIndex, likely_character
from .verbatim_values import fold, starting_with, traced

_OPEN, _CLOSE = "\x02", "\x03"
# Korean has spaces, but joins particles to its words.
_LETTER = rf"[{WORD_CHARACTER}--\p{{Hangul}}]"
_WORD = regex.compile(f"(?V1){_LETTER}+")
_UNIT = regex.compile(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}?|.")


def _mark(folded: str) -> str:
    return "".join(_WORD.sub(lambda word: _OPEN + word[0] + _CLOSE, folded.casefold()).split())


class Progress(NamedTuple):
    """The end of an output, marked, as far as it may begin a term."""

    partial: str = ""
    in_word: bool = False


class _MarkedTokens:
    """An index's tokens in the order of their marked text."""

    def __init__(self, index: TokenIndex, terms: "Terms") -> None:
        marked = sorted((_mark(token.text), id_) for id_, token in index.tokens.items())
        self.keys, self.ids = [key for key, _ in marked], [id_ for _, id_ in marked]
        self.holding_terms = [id_ for key, id_ in marked if any(terms.scan(key))]
        words = [i for i, token in index.tokens.items() if _WORD.match(token.text + likely_character(token.pending))]
        self.attaching = np.array(words, int), np.array([i for i in words if not index.tokens[i].space_before], int)
        """The ids that lengthen a word, by whether the last token takes a space after it."""
        self.completing: dict[tuple[Progress, bool], tuple[np.ndarray, dict[str, list[int]]]] = {}


class Terms:
    def __init__(self, terms: tuple[str, ...]) -> None:
        self.listed = {marked: term.strip() for term in reversed(terms) if (marked := _mark(fold(term)))}
        self._ordered = sorted(self.listed)
        self._marked: WeakKeyDictionary[TokenIndex, _MarkedTokens] = WeakKeyDictionary()

    def scan(self, marked: str) -> Iterator[tuple[str, bool]]:
        """Each term, and whether it is whole there or only begins a longer word."""
        for unit in _UNIT.finditer(marked):
            for end in range(unit.start() + 1, len(marked) + 1):
                part = marked[unit.start() : end]
                if not starting_with(self._ordered, part):
                    break
                if part in self.listed:
                    yield part, True
                if part + _CLOSE in self.listed and marked[end : end + 1] != _CLOSE:
                    yield part + _CLOSE, False

    def find(self, text: str, whole: bool = True) -> list[str]:
        """The terms of a text, marked, each once."""
        found = self.scan(_mark(fold(text))) if self.listed else ()
        return list(dict.fromkeys(term for term, is_whole in found if is_whole or not whole))

    def place(self, term: str, text: str) -> slice:
        """Where `text` first has a term that `find` found in it."""
        folded, places = traced(text, uncased=True)
        units = (regex.escape(unit.strip(_OPEN + _CLOSE)) for unit in _UNIT.findall(term))
        edge = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
        found = regex.search("(?V1)" + edge + rf"{edge}\s*".join(units) + edge, folded)
        return slice(places[found.start()], places[found.end() - 1] + 1)

    def advance(self, progress: Progress, text: str) -> tuple[Progress, list[str], list[str]]:
        """The progress after `text`, the terms now written, and those that a further letter would still undo."""
        if not text:
            return progress, [], []
        marked = _mark(text)
        if progress.in_word:
            marked = marked[1:] if _WORD.match(text) else _CLOSE + marked
        marked = progress.partial + marked
        if in_word := bool(_WORD.match(text[-1])):
            marked = marked[:-1]
        partial = next(self._partials(marked), "")
        written = [term for term, whole in self.scan(marked) if whole]
        after = Progress(partial, in_word)
        return after, written, self.at_end(after)

    def at_end(self, progress: Progress) -> list[str]:
        parts = self._partials(progress.partial) if progress.in_word else ()
        return [part + _CLOSE for part in parts if part + _CLOSE in self.listed]

    def marked(self, index: TokenIndex) -> _MarkedTokens:
        if index not in self._marked:
            self._marked[index] = _MarkedTokens(index, self)
        return self._marked[index]

    def completing(
        self, index: TokenIndex, progress: Progress, space: bool
    ) -> Iterator[tuple[np.ndarray, dict[str, list[int]]]]:
        """Groups of the ids that would complete a term, each also by term. They are the same for every source."""
        marked = self.marked(index)
        for partial in ("", *self._partials(progress.partial)):
            key = progress._replace(partial=partial), space
            if key not in marked.completing:
                by_term = defaultdict(list)
                for id_ in self._candidates(marked, key[0]) if partial else marked.holding_terms:
                    _, written, at_end = self.advance(key[0], index.tokens[id_].after(space))
                    for term in {*written, *at_end}:
                        by_term[term].append(id_)
                marked.completing[key] = np.array([id_ for ids in by_term.values() for id_ in ids], int), by_term
            yield marked.completing[key]

    def _candidates(self, marked: _MarkedTokens, progress: Progress) -> set[int]:
        found: set[int] = set()
        for at in starting_with(self._ordered, progress.partial):
            rest = self._ordered[at][len(progress.partial) :]
            if progress.in_word:
                rest = rest[1:] if rest.startswith(_CLOSE) else _OPEN + rest
            if rest:
                found.update(marked.ids[place] for place in starting_with(marked.keys, rest))
        return found

    def _partials(self, marked: str) -> Iterator[str]:
        """The ends of a text that begin a term, longest first."""
        ends = (marked[unit.start() :] for unit in _UNIT.finditer(marked))
        return (end for end in ends if starting_with(self._ordered, end))


def terms_of(terms: Iterable[str]) -> Terms:
    """A long list takes a while to index, so the last few are kept."""
    if isinstance(terms, str):
        raise ValueError(f"The terms must be a list of strings, not the one string {terms!r:.60}.")
    return _kept(tuple(terms))


@lru_cache(maxsize=4)
def _kept(terms: tuple[str, ...]) -> Terms:
    for number, term in enumerate(terms, 1):
        if not isinstance(term, str):
            raise ValueError(f"Term {number} is {term!r:.60}, which is not a string.")
    return Terms(terms)


class TermMasks:
    """Rules out the tokens that would write a term that one source lacks.

    A term is stopped at its last token, while the model can still choose another. Only where it begins a longer word
    of the source (`Ann` and `Anna`) is it let through, and then the word must go on.
    """

    def __init__(self, terms: Terms, source: str) -> None:
        self.terms = terms
        self.has, self.begins = set(terms.find(source)), set(terms.find(source, whole=False))

    def restrict(self, allowed: np.ndarray, indexes: list[TokenIndex], progress: Progress, space: bool) -> None:
        terms = self.terms
        if not self.has.issuperset(terms.at_end(progress)):
            ids = np.concatenate([terms.marked(index).attaching[space] for index in indexes])
            kept = allowed[ids]
            allowed[:] = False
            allowed[ids] = kept
        for index in indexes:
            for ids, by_term in terms.completing(index, progress, space):
                doubtful = [id_ for term in self.begins for id_ in by_term.get(term, ()) if allowed[id_]]
                allowed[ids] = False
                for id_ in doubtful:
                    allowed[id_] = self._permits(indexes[0], index.tokens[id_], progress, space)

    def _permits(self, index: TokenIndex, token: Token, progress: Progress, space: bool) -> bool:
        _, written, at_end = self.terms.advance(progress, token.after(space))
        can_go_on = len(self.terms.marked(index).attaching[token.space_after]) > 0
        return self.has.issuperset(written) and (self.begins if can_go_on else self.has).issuperset(at_end)
