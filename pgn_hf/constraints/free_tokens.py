"""The tokens that write no value, and change none. They are the same for every source, and worked out once."""

from collections import defaultdict
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
import regex

from .surroundings import Neighbourhood, Surroundings
from .token_index import TokenIndex, index_of, likely_character, starting_with
from .token_text import Vocabulary

Glue: TypeAlias = regex.Pattern[str] | None
"""Matches the spaces that decoding takes out."""
HELD, _DROPPED = "held", "dropped"
_FEW, _KEPT_MASKS = 8, 256
_TWO_BYTE_LETTERS = range(0xC3, 0xD5)


@cache
def decoded(glue: Glue, gap: str, character: str) -> tuple[str, str]:
    """What a character adds to the decoded text, and the gap after it: a space is held until its fate is known."""
    if glue is None:
        return character, ""
    if character == " ":
        return " " * (gap == HELD), gap or HELD
    keeps_space = gap == HELD and not glue.match(f" {character}")
    return " " * keeps_space + character, _DROPPED if glue.search(f"{character} ") else ""


def context_after(context: Neighbourhood | None, glue: Glue, gap: str, text: str) -> tuple[Neighbourhood | None, str]:
    for character in text:
        added, gap = decoded(glue, gap, character) if glue else (character, "")
        for each in added:
            context = context and context.after(each)
    return context, gap


def ends_character(context: Neighbourhood, glue: Glue, gap: str, pending: bytes) -> bool:
    """Whether a character with these first bytes may follow."""
    characters = likely_character(pending) + "ꝏ" * (pending[0] in _TWO_BYTE_LETTERS)
    return any((after := context_after(context, glue, gap, each)[0]) and after.may_end for each in characters)


class Opening(NamedTuple):
    """Refused tokens begin with `start`, and a value could begin at its last character, after `context`."""

    start: str
    context: Neighbourhood
    gap: str
    refused: frozenset[int]


class FreeTokens:
    """Walks the tokens as a tree. After a character or two most contexts have become one, and share the rest."""

    def __init__(self, index: TokenIndex, surroundings: Surroundings, glue: Glue, joins: list[bool]) -> None:
        self._tree, self._tokens, self._width = index.by_text, index.tokens, len(index.mask)
        self._surroundings, self._glue, self._joins = surroundings, glue, joins
        self._refusals = cache(self._find_refusals)
        self.ids, self.mask = lru_cache(16 * _KEPT_MASKS)(self._ids), lru_cache(_KEPT_MASKS)(self._mask)
        self.openings = lru_cache(16 * _KEPT_MASKS)(self._openings)

    def _ids(self, start: str, context: Neighbourhood, gap: str) -> list[int]:
        """Those that begin with `start`, which has led to `context`, and may go on as they do."""
        return self._allowed(start, context, gap).tolist()

    def _mask(self, context: Neighbourhood, gap: str) -> np.ndarray:
        mask = np.zeros(self._width, dtype=bool)
        mask[self._allowed("", context, gap)] = True
        return mask

    def _openings(self, start: str, context: Neighbourhood, gap: str) -> dict[str, list[Opening]]:
        """By the value's first character."""
        found = defaultdict(list)
        for opening in self._refusals(start, context, gap)[1]:
            found[opening.start[-1]].append(opening)
        return dict(found)

    def _allowed(self, start: str, context: Neighbourhood, gap: str) -> np.ndarray:
        allowed, within = np.ones(len(self._tree.ids), dtype=bool), starting_with(self._tree.texts, start)
        for refused in self._refusals(start, context, gap)[0]:
            allowed[refused.start : refused.stop] = False
        return self._tree.ids[within.start : within.stop][allowed[within.start : within.stop]]

    def _find_refusals(self, start: str, context: Neighbourhood, gap: str) -> tuple[list[range], list[Opening]]:
        """Places in the tree, and where a source's value may yet allow some of them."""
        texts, within = self._tree.texts, starting_with(self._tree.texts, start)
        refused: list[range] = []
        openings: list[Opening] = []
        if len(within) <= _FEW and all(
            self._allows(at, *context_after(context, self._glue, gap, texts[at][len(start) :])) for at in within
        ):
            return refused, openings
        ids, longer = self._tree.node(start)
        refused += [range(at, at + 1) for at in within[: len(ids)] if not self._allows(at, context, gap)]
        for character, below in longer.items():
            added, next_gap = decoded(self._glue, gap, character)
            before = context.after(" ") if len(added) > 1 else context
            after = before.after(added[-1]) if before and added else before
            more, inner = self._refusals(start + character, after, next_gap) if after else ([below], [])
            if more:
                refused += more
                openings += inner
                if before and character != " " and before.may_begin(character):
                    below_ids = frozenset(id_ for each in more for id_ in self._ids_in_order[each.start : each.stop])
                    openings.append(Opening(start + character, before, next_gap, below_ids))
        return refused, openings

    def _allows(self, at: int, context: Neighbourhood | None, gap: str) -> bool:
        if context is None:
            return False
        token = self._tokens[self._ids_in_order[at]]
        if token.pending:
            return ends_character(context, self._glue, gap, token.pending)
        if context.may_end:
            return True
        # A word is judged once it has ended: `5 m` may become `5 men`. But a model that takes `three` as one token
        # means that word, and must be stopped while it can still take another.
        can_go_on = not gap and self._joins[token.space_after] and context.after("q") is not None
        return can_go_on and self._tree.texts[at].strip().lower() not in self._surroundings.sure_words

    @cached_property
    def _ids_in_order(self) -> list[int]:
        return self._tree.ids.tolist()


_KEPT: WeakKeyDictionary[TokenIndex, dict[tuple[Surroundings, Glue], FreeTokens]] = WeakKeyDictionary()


def free_tokens(index: TokenIndex, vocabulary: Vocabulary, surroundings: Surroundings, glue: Glue) -> FreeTokens:
    kept = _KEPT.setdefault(index, {})
    if (surroundings, glue) not in kept:
        # In a vocabulary of whole words, no token lengthens a word.
        spaced = index_of(vocabulary, True, b"").by_text.node("")[1]
        kept[surroundings, glue] = FreeTokens(index, surroundings, glue, [True, any(map(str.islower, spaced))])
    return kept[surroundings, glue]
