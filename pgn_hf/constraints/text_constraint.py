"""Holds a search to a `TextRule`. Tokens are walked as a tree, so one wrong character rules out many."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..notes import Note
from ..text.folding import fold
from .protocol import Choices, Report, cut_to, unsupported_notes
from .text_rule import IN_A_WORD, TextRule
from .token_index import MarkedTokens, SourceTokens, TokenIndex, TokenTree

_FARTHEST_LOOK = 40
"""In tokens. A word that goes on for longer is taken to have an end."""


class TextPlace(NamedTuple):
    """The rule's state, and the last token's `space_after` and `pending`."""

    state: Any
    space: bool = False
    pending: bytes = b""


class TextConstraint:
    """Allows a token if the rule allows its text, and if tokens can then finish what it has begun."""

    def __init__(
        self, kind: Callable[[str], TextRule[Any]], tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str]
    ) -> None:
        self.rule = rule = kind(source)
        self.start, self._tokens = TextPlace(rule.start, space=True), SourceTokens(tokenizer, oovs)
        # An output passes through few states, so each answer is worked out once.
        self._read, self._may_end, self._is_free = cache(rule.read), cache(rule.may_end), cache(rule.is_free)
        self._expected = cache(rule.expected)
        self._finishable: dict[TextPlace, bool] = {}
        self._choices: dict[TextPlace, Choices] = {}
        self._own_trees: dict[MarkedTokens, TokenTree] = {}

    def step(self, place: TextPlace, id_: int) -> TextPlace:
        for index in self._indexes(place):
            if token := index.tokens.get(id_):
                state = self._after(place.state, index.texts[id_])
                return TextPlace(self.rule.start if state is None else state, token.space_after, token.pending)
        return place

    def choices(self, place: TextPlace) -> Choices:
        if place not in self._choices:
            allowed = self._tokens.silent & (self._may_end(place.state) and not place.pending)
            continuing = [id_ for index in self._indexes(place) for id_ in self._allow(allowed, index, place)]
            self._choices[place] = Choices(allowed, continuing)
        return self._choices[place]

    def finish(self, text: str) -> tuple[str, list[Note]]:
        return cut_to(self.rule.whole_part(text), text)

    def report(self, text: str) -> Report:
        return Report(unsupported_notes(self.rule.what, text, self.rule.unsupported(text)))

    def _indexes(self, place: TextPlace) -> list[TokenIndex]:
        return self._tokens.indexes(place.space, place.pending)

    def _allow(self, allowed: np.ndarray, index: TokenIndex, place: TextPlace) -> list[int]:
        """Set the tokens that may follow, and return those that go on with something begun, longest first."""
        rule, state, tree = self.rule, place.state, index.by_text
        # First as if no token had a mark.
        if self._is_free(state):
            allowed[: len(index.mask)] |= index.mask
        elif not rule.expects_all:
            for ids, after in self._walk(index, tree, state, in_bulk=True):
                allowed[ids] = self._can_finish(after)

        marked = [index.marked(watch) for watch in rule.watches(state)]
        for tokens in marked:
            allowed[tokens.ids] = False
        for tokens in marked:
            for id_, after in self._walk(index, self._own_tree(tokens), state):
                allowed[id_] = self._can_finish(after)

        if not (rule.expects_all and self._expected(state)):
            return []
        continuing = [id_ for id_, after in self._walk(index, tree, state, only_on=True) if self._goes_on(after)]
        allowed[continuing] = True
        return sorted((id_ for id_ in continuing if index.texts[id_].strip()), key=lambda id_: -len(index.texts[id_]))

    def _own_tree(self, tokens: MarkedTokens) -> TokenTree:
        if tokens not in self._own_trees:
            self._own_trees[tokens] = tokens.tree if (marks := self.rule.own_marks) is None else tokens.only(marks)
        return self._own_trees[tokens]

    def _walk(
        self, index: TokenIndex, tree: TokenTree, state: Any, in_bulk: bool = False, only_on: bool = False
    ) -> Iterator[tuple[Any, TextPlace]]:
        """The ids whose text the rule allows, and where they lead.

        `in_bulk` gives all ids below a free state at once. `only_on` tries what the rule expects, and a sign after it.
        """
        stack = [("", state)] if tree.texts else []
        while stack:
            start, state = stack.pop()
            ids, longer = tree.node(start)
            for id_ in ids:
                yield id_, TextPlace(state, index.tokens[id_].space_after, index.tokens[id_].pending)
            ends_a_word = only_on and longer and start[-1:].isalnum() and self._may_end(state)
            signs = (each for each in longer if not IN_A_WORD.match(each)) if ends_a_word else ()
            for character in {*self._expected(state), *signs} if only_on else longer:
                if (within := longer.get(character)) and (after := self._read(state, character)) is not None:
                    if in_bulk and self._is_free(after):
                        yield tree.ids[within.start : within.stop], TextPlace(after)
                    else:
                        stack.append((start + character, after))

    def _after(self, state: Any, folded: str) -> Any:
        for character in folded:
            if (state := self._read(state, character)) is None:
                break
        return state

    def _goes_on(self, place: TextPlace) -> bool:
        """Whether it leads on with what is begun. The first bytes of just any character don't."""
        if place.pending and not any(each[0] in self._expected(place.state) for each in self._completions(place)):
            return False
        return self._can_finish(place)

    def _completions(self, place: TextPlace) -> list[str]:
        """The rule's characters that begin with the pending bytes, folded."""
        return [fold(each) for each in self.rule.alphabet if each.encode(errors="ignore").startswith(place.pending)]

    def _can_finish(self, place: TextPlace, depth: int = 0) -> bool:
        """A vocabulary may have `Dvo` and no way on to `Dvořák`."""
        state, _, pending = place
        if (self._is_free(state) if pending else self._may_end(state)) or depth > _FARTHEST_LOOK:
            return True
        if place not in self._finishable:
            self._finishable[place] = False  # A way that comes back here is no way on.
            ways: Iterator[TextPlace]
            if pending:
                characters = self._completions(place)
                likely = (each for each in characters if self._may_end(state) or each[0] in self._expected(state))
                states = (self._after(state, each) for each in likely)
                ways = (TextPlace(after, place.space) for after in states if after is not None)
            else:
                walks = (self._walk(index, index.by_text, state, only_on=True) for index in self._indexes(place))
                ways = _whole_characters_first(after for walk in walks for _, after in walk)
            self._finishable[place] = any(self._can_finish(way, depth + 1) for way in ways)
        return self._finishable[place]


def _whole_characters_first(places: Iterable[TextPlace]) -> Iterator[TextPlace]:
    """A vocabulary of bytes offers hundreds of parts of characters at each place, and they seldom lead on."""
    parts = []
    for place in places:
        if place.pending:
            parts.append(place)
        else:
            yield place
    yield from parts
