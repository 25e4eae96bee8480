"""Which tokens may come next, given one source's values and the end of the output so far.

One rule, `_allows`, decides: read the token's text on from the output's end, and see that no value has gone wrong and
that the last one can still be finished. The index only says which tokens are worth asking about.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .protocol import Choices
from .token_text import Token, Vocabulary
from .verbatim_index import ANY_UPPER, TokenIndex, index_of, likely_character
from .verbatim_values import AROUND_SIGNS, CHAIN, IN_A_CHAIN, NUMBER, Values, fold

_CHARACTER = re.compile(" ?.", re.DOTALL)  # With its space, since the character decides whether decoding keeps that.
_STILL_OPEN = re.compile(r"(?:[-_/]|(?<=[0-9])[.,])?\Z")
_FARTHEST_LOOK = 64
_WIDE_DIGITS = "０１２３４５６７８９"


class State(NamedTuple):
    """All that matters of an output so far: its tail, and the last token's `space_after` and `pending`."""

    tail: str = ""
    """The chain that the next token could lengthen: `A-10` in `order A-10`. A word that begins no value is `Ａ`."""
    space: bool = False
    pending: bytes = b""


class ValueMasks:
    def __init__(
        self, vocabulary: Vocabulary, slots: dict[int, Token], source: str, values: Values, glue: re.Pattern[str] | None
    ) -> None:
        self.vocabulary, self.values, self.glue = vocabulary, values, glue
        self.slots = TokenIndex(slots, vocabulary.uncased)
        self._numbers = {number for value in values.allowed for number in NUMBER.findall(value)}
        # The characters of values that a byte-level vocabulary may have to spell, by their first bytes.
        self._spelled: dict[bytes, set[str]] = {}
        for character in {*source, *_WIDE_DIGITS} if index_of(vocabulary, b"").by_pending else ():
            if IN_A_CHAIN.search(folded := fold(character, vocabulary.uncased)):
                for end in range(1, len(raw := character.encode())):
                    self._spelled.setdefault(raw[:end], set()).add(folded)
        # An output passes through few states, so each answer is worked out once.
        self._tails: dict[tuple[str, str], str | None] = {}
        self._finishable: dict[State, bool] = {}
        self._choices: dict[State, Choices] = {}

    def indexes(self, state: State) -> list[TokenIndex]:
        has_slots = self.slots.tokens and not state.pending
        return [index_of(self.vocabulary, state.pending), *([self.slots] if has_slots else [])]

    def token(self, state: State, id_: int) -> Token | None:
        return index_of(self.vocabulary, state.pending).tokens.get(id_) or self.slots.tokens.get(id_)

    def advance(self, state: State, token: Token) -> State | None:
        """`None` where the token writes a value that the source lacks, or the start of one."""
        tail = self._read(state.tail, token.after(state.space))
        return None if tail is None else State(tail, token.space_after, token.pending)

    def choices(self, state: State) -> Choices:
        if state in self._choices:
            return self._choices[state]
        is_whole, silent = self._is_whole(state.tail), self.vocabulary.silent
        # The end token is silent, as are the ids beyond the vocabulary.
        allowed = np.full(max(len(silent), self.slots.ids.stop) + 1, is_whole and not state.pending)
        allowed[: len(silent)] &= silent
        allowed[self.slots.ids] = False
        continuing = []
        for index in self.indexes(state):
            if is_whole:  # Only then may something new begin.
                allowed[index.ids] |= index.spread([self._allows(state, shape) for shape in index.shapes])
                numbers = index.beginning(self._numbers, index.by_number)
                allowed[[id_ for id_ in numbers if self._allows(state, index.tokens[id_])]] = True
            for id_ in self._going_on(state, index):
                if self._allows(state, token := index.tokens[id_]):
                    allowed[id_] = True
                    if not is_whole or self._stays_in_value(state, token):
                        continuing.append(id_)
        return self._choices.setdefault(state, Choices(allowed, continuing))

    def _allows(self, state: State, token: Token) -> bool:
        after = self.advance(state, token)
        if after is None or (after == state and not self._is_whole(state.tail)):
            return False
        return len(after.tail) > _FARTHEST_LOOK or self._can_finish(after)

    def _can_finish(self, state: State) -> bool:
        """Whether tokens can complete the value. A vocabulary of words may have `19` and no way on to `1987`."""
        if state not in self._finishable:
            self._finishable[state] = False  # A way that comes back here is no way on.
            if state.pending:
                # A likely "0" stands for any digit. Only those that are spelled can be had.
                characters = {likely_character(state.pending)} - {"0"} | self._spelled.get(state.pending, set())
                tokens = (Token(False, text, state.space) for text in sorted(characters))
            else:
                tokens = (index.tokens[id_] for index in self.indexes(state) for id_ in self._going_on(state, index))
            may_end = not state.pending and self._is_whole(state.tail)
            self._finishable[state] = may_end or any(self._allows(state, token) for token in tokens)
        return self._finishable[state]

    def _going_on(self, state: State, index: TokenIndex) -> Iterator[int]:
        """The tokens that may lengthen the tail towards a value, longest first."""
        rests = self.values.rests(state.tail.rstrip()) if state.tail else []
        yield from index.beginning((rest.lstrip("-_/.,") for rest in rests), index.by_start)
        for pending in self._spelled:
            yield from index.by_pending.get(pending, ())

    def _stays_in_value(self, state: State, token: Token) -> bool:
        """After `19`, where the source has `19` and `1987`, `87` stays in a value and ` 87` doesn't."""
        text = self._glued(state.tail + token.after(state.space))[: len(state.tail) + 1]
        return bool(state.tail and token.text and self.values.rests(text))

    def _is_whole(self, tail: str) -> bool:
        """Whether the tail may end where it is."""
        return self._read(tail, "\n") is not None

    def _glued(self, text: str) -> str:
        return text if self.glue is None else self.glue.sub("", text)

    def _read(self, tail: str, text: str) -> str | None:
        """The tail after more text. It goes by characters, so that tokens which start alike share the work."""
        for character in _CHARACTER.findall(text):
            if (key := (tail, character)) not in self._tails:
                self._tails[key] = self._tail_of(self._glued(tail + character))
            if (after := self._tails[key]) is None:
                return None
            tail = after
        return tail

    def _tail_of(self, text: str) -> str | None:
        """`None` where a chain has ended as a wrong value, or can no longer become a right one."""
        for found in CHAIN.finditer(text):
            chain, rest = found[0], text[found.end() :]
            permitted = self.values.permit(chain)
            # Decoding may yet take a last space out, and join the chain to what follows.
            spaced = rest == " " and (self.glue is AROUND_SIGNS or (self.glue is not None and chain[-1].isdigit()))
            if (spaced and permitted) or _STILL_OPEN.match(text, found.end()):
                if NUMBER.search(chain):
                    return chain + rest if permitted or self.values.rests(chain + rest) else None
                return (chain if self.values.rests(chain) else ANY_UPPER) + rest
            if not permitted:
                return None
        return ""
