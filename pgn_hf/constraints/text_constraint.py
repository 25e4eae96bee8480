"""Holds a search to a `TextRule`. Tokens are walked as a tree, so one wrong character rules out many."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import regex
from transformers import PreTrainedTokenizerBase

from ..notes import Note, note
from .protocol import Choices, Report
from .text_rule import TextRule, branches
from .token_text import Token, Vocabulary, vocabulary_of
from .verbatim_values import fold

_FARTHEST_LOOK = 40
"""In tokens. A word that goes on for longer is taken to have an end."""


class Place(NamedTuple):
    """The rule's state, and the last token's `space_after` and `pending`."""

    state: Any
    space: bool = False
    pending: bytes = b""


class _Tree:
    """Tokens in the order of the text that they add. A node is a beginning, and the range of tokens that have it."""

    def __init__(self, tokens: dict[int, Token], space: bool, is_plain: bool = False) -> None:
        self.tokens, self.is_plain = tokens, is_plain
        ordered = sorted((fold(token.after(space)), id_) for id_, token in tokens.items())
        self.texts, self.ids = [text for text, _ in ordered], np.array([id_ for _, id_ in ordered], dtype=int)
        self._nodes: dict[str, tuple[list[int], dict[str, range]]] = {}

    def node(self, start: str, within: range) -> tuple[list[int], dict[str, range]]:
        """The ids that add just `start`, and the others by their next character."""
        if start not in self._nodes:
            longer = branches(self.texts, start)
            end = min((each.start for each in longer.values()), default=within.stop)
            self._nodes[start] = self.ids[within.start : end].tolist(), longer
        return self._nodes[start]


_TREES: WeakKeyDictionary[Vocabulary, dict[tuple[Any, bool, bytes], list[_Tree]]] = WeakKeyDictionary()


def _trees_of(vocabulary: Vocabulary, marks: regex.Pattern[str], space: bool, pending: bytes) -> list[_Tree]:
    """The plain tokens, which are most, and those that have a mark or may become one."""
    trees = _TREES.setdefault(vocabulary, {})
    if (key := (marks, space, pending)) not in trees:
        plain = vocabulary.tokens(pending)
        ids = [id_ for id_, token in plain.items() if token.pending or marks.search(fold(token.text))]
        marked = {id_: plain.pop(id_) for id_ in ids}
        trees[key] = [_Tree(plain, space, is_plain=True), _Tree(marked, space)]
    return trees[key]


class TextConstraint:
    """Allows a token if the rule allows its text, and if tokens can then finish what it has begun."""

    def __init__(
        self, kind: type[TextRule[Any]], tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str]
    ) -> None:
        self.rule, self.vocabulary = kind(source), vocabulary_of(tokenizer)
        self.start = Place(self.rule.start, space=True)
        slots = self.vocabulary.slots(tokenizer, oovs)
        self._slots = [_Tree(slots, space) for space in (False, True)]
        self._width = max(len(self.vocabulary.silent), max(slots, default=0) + 1) + 1
        self._by_first_bytes: dict[bytes, list[str]] = {}
        for character in self.rule.alphabet:
            for end in range(1, len(raw := character.encode(errors="ignore"))):
                self._by_first_bytes.setdefault(raw[:end], []).append(character)
        self._finishable: dict[Place, bool] = {}
        self._choices: dict[Place, Choices] = {}

    def step(self, place: Place, id_: int) -> Place:
        for tree in self._trees(place):
            if token := tree.tokens.get(id_):
                state = self.rule.after(place.state, token.after(place.space)) or self.rule.start
                return Place(state, token.space_after, token.pending)
        return place

    def choices(self, place: Place) -> Choices:
        if place not in self._choices:
            # The end token is silent, as are the ids beyond the vocabulary.
            allowed = np.full(self._width, self._may_end(place))
            allowed[: len(self.vocabulary.silent)] &= self.vocabulary.silent
            allowed[self._slots[0].ids] = False
            for ids, after in self._walk(place):
                allowed[ids] = self._can_finish(after)
            self._choices[place] = Choices(allowed)
        return self._choices[place]

    def finish(self, text: str) -> tuple[str, list[Note]]:
        if (whole := self.rule.whole_part(text)) == text:
            return text, []
        return whole, [note("value_removed", f"Removed {text[len(whole) :].strip()!r}, which was cut short.")]

    def report(self, text: str) -> Report:
        return Report(
            [
                note("unsupported", f"The source lacks the {self.rule.what} {text[slice(*span)]!r}.", span)
                for span in self.rule.unsupported(text)
            ]
        )

    def _trees(self, place: Place) -> list[_Tree]:
        trees = _trees_of(self.vocabulary, self.rule.marks, place.space, place.pending)
        return trees if place.pending else [*trees, self._slots[place.space]]

    def _walk(self, place: Place, only_on: bool = False) -> Iterator[tuple[Any, Place]]:
        """The ids whose text the rule allows, and where they lead. `only_on` tries just what the rule expects."""
        for tree in self._trees(place):
            stack = [("", range(len(tree.ids)), place.state)]
            while stack:
                start, within, state = stack.pop()
                if tree.is_plain and self.rule.is_free(state):
                    if within:
                        yield tree.ids[within.start : within.stop], Place(state)
                    continue
                ids, longer = tree.node(start, within)
                for id_ in ids:
                    yield id_, Place(state, tree.tokens[id_].space_after, tree.tokens[id_].pending)
                is_narrow = only_on and not self.rule.may_end(state)
                for character in self.rule.expected(state) if is_narrow else longer:
                    if character in longer and (after := self.rule.read(state, character)) is not None:
                        stack.append((start + character, longer[character], after))

    def _may_end(self, place: Place) -> bool:
        return not place.pending and self.rule.may_end(place.state)

    def _can_finish(self, place: Place, depth: int = 0) -> bool:
        """A vocabulary may have `Dvo` and no way on to `Dvořák`."""
        if self._may_end(place) or self.rule.is_free(place.state) or depth > _FARTHEST_LOOK:
            return True
        if place not in self._finishable:
            self._finishable[place] = False  # A way that comes back here is no way on.
            if place.pending:
                states = (self.rule.after(place.state, each) for each in self._by_first_bytes.get(place.pending, ()))
                ways = (Place(state, place.space) for state in states if state is not None)
            else:
                ways = (after for _, after in self._walk(place, only_on=True))
            self._finishable[place] = any(self._can_finish(way, depth + 1) for way in ways)
        return self._finishable[place]
