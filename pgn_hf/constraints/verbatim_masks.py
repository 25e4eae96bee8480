"""Which tokens may come next, given one source's values and the end of the output so far."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from .protocol import Choices
from .verbatim_tokens import ANY_UPPER, AROUND_SIGNS, Table, Token, Vocabulary, likely_character
from .verbatim_values import ALPHANUMERIC, CHAIN, NUMBER, Values, fold, starting_with

_STILL_OPEN = re.compile(r"(?:[-_/]|(?<=[0-9])[.,])?\Z")
_HALF_A_RANGE = re.compile(rf"({NUMBER.pattern})[-/]([0-9][0-9.,]*)")
_IN_A_CHAIN = regex.compile(rf"[-_/.,]|{ALPHANUMERIC}")
_APART = regex.compile(rf" {ALPHANUMERIC}| ?(?!{ALPHANUMERIC})[^-_/., ]")
_FARTHEST_LOOK = 64
_WIDE_DIGITS = "０１２３４５６７８９"


class State(NamedTuple):
    """All that matters of an output so far."""

    tail: str = ""
    """The chain that the next token could still lengthen. Any word that begins no value is `ANY_UPPER`."""
    right: bool = False
    pending: bytes = b""


class ValueMasks:
    """An output passes through few states, and each one's mask is worked out once."""

    def __init__(
        self, vocabulary: Vocabulary, slots: Table, source: str, values: Values, glue: re.Pattern[str] | None
    ) -> None:
        self.vocabulary, self.slots, self.values, self.glue = vocabulary, slots, values, glue
        self._ordered = sorted(values.allowed)
        self._numbers = {number for value in values.allowed for number in NUMBER.findall(value)}
        # The characters of values that a byte-level vocabulary may have to spell, by their first bytes.
        self._spelled: dict[bytes, set[str]] = {}
        for character in {*source, *_WIDE_DIGITS} if vocabulary.table(b"").by_pending else ():
            if _IN_A_CHAIN.search(folded := fold(character, vocabulary.uncased)):
                raw = character.encode()
                for end in range(1, len(raw)):
                    self._spelled.setdefault(raw[:end], set()).add(folded)
        self._tails: dict[tuple[str, str], str | None] = {}
        self._viable: dict[State, bool] = {}
        self._starters: dict[tuple[Table, bool], tuple[list[int], list[int], list[int]]] = {}
        self._choices: dict[State, Choices] = {}

    def tables(self, state: State) -> list[Table]:
        return [
            self.vocabulary.table(state.pending),
            *([self.slots] if self.slots.tokens and not state.pending else []),
        ]

    def token(self, state: State, id_: int) -> Token | None:
        return self.vocabulary.table(state.pending).tokens.get(id_) or self.slots.tokens.get(id_)

    def advance(self, state: State, token: Token) -> State | None:
        """`None` where the token writes a value that the source lacks, or the start of one."""
        tail = self._lengthen(state.tail, token.after(state.right))
        return None if tail is None else State(tail, token.right, token.pending)

    def choices(self, state: State) -> Choices:
        if state not in self._choices:
            self._choices[state] = self._work_out(state)
        return self._choices[state]

    def _work_out(self, state: State) -> Choices:
        closes, in_value = self._closes(state.tail), bool(NUMBER.search(state.tail))
        may_end = closes and not state.pending
        allowed = np.zeros(max(len(self.vocabulary.silent), self.slots.end) + 1, dtype=bool)
        if may_end:
            allowed[: len(self.vocabulary.silent)] = self.vocabulary.silent
            allowed[len(self.vocabulary.silent) : self.slots.first] = allowed[-1] = True
        continuing = []
        for table in self.tables(state):
            if closes:
                verdicts = tuple(not in_value or self._allows(state, sample) for sample in table.samples)
                allowed[table.first : table.end] |= table.mask(verdicts)
                allowed[self._with_numbers(state, table)] = True
            for id_ in self._going_on(state, table):
                token = table.tokens[id_]
                if self._allows(state, token):
                    allowed[id_] = True
                    if not closes or self._continues(state, token):
                        continuing.append(id_)
        return Choices(allowed, continuing)

    def _allows(self, state: State, token: Token) -> bool:
        after = self.advance(state, token)
        if after is None or (after == state and not self._closes(state.tail)):
            return False
        return self._can_finish(after)

    def _can_finish(self, state: State) -> bool:
        """Whether tokens can complete the value. A vocabulary of words may have `19` and no way on to `1987`."""
        if len(state.tail) > _FARTHEST_LOOK:
            return True
        if state not in self._viable:
            self._viable[state] = False
            if state.pending:
                # A likely "0" stands for any digit. Only those that are spelled can be had.
                characters = {likely_character(state.pending)} - {"0"} | self._spelled.get(state.pending, set())
                tokens: Iterable[Token] = (Token(False, text, state.right) for text in sorted(characters))
            else:
                tokens = (table.tokens[id_] for table in self.tables(state) for id_ in self._going_on(state, table))
            may_end = not state.pending and self._closes(state.tail)
            self._viable[state] = may_end or any(self._allows(state, token) for token in tokens)
        return self._viable[state]

    def _continues(self, state: State, token: Token) -> bool:
        text = self._glued(state.tail + token.after(state.right))[: len(state.tail) + 1]
        return bool(state.tail and token.text and self._rests(text))

    def _with_numbers(self, state: State, table: Table) -> list[int]:
        """The allowed tokens that begin a number, after a tail that may end where it is."""
        if (table, state.right) not in self._starters:
            self._starters[table, state.right] = self._sort_starters(table, state.right)
        apart, joined, others = self._starters[table, state.right]
        if state.tail[-1:].isalnum():
            # Here a joined token can only go on with a value, and `_going_on` finds those.
            return apart + [id_ for id_ in others if self._allows(state, table.tokens[id_])]
        return [id_ for id_ in apart + joined + others if self._allows(state, table.tokens[id_])]

    def _sort_starters(self, table: Table, right: bool) -> tuple[list[int], list[int], list[int]]:
        """The tokens whose first number begins one of the source's, by whether they stand apart from a word before."""
        apart: list[int] = []
        joined: list[int] = []
        others: list[int] = []
        for start in {number[:end] for number in self._numbers for end in range(table.longest + 1)}:
            for id_ in table.by_number.get(start, ()):
                text = table.tokens[id_].after(right)
                if _APART.match(text):
                    apart += [id_] * self._allows(State("", right), table.tokens[id_])
                else:
                    (joined if text[:1].isdigit() else others).append(id_)
        return apart, joined, others

    def _going_on(self, state: State, table: Table) -> Iterator[int]:
        """The tokens that may lengthen the tail towards a value, longest first."""
        rests = self._rests(state.tail.rstrip()) if state.tail else []
        leads = {rest[:end] for whole in rests for rest in [whole.lstrip("-_/.,")] for end in range(table.longest + 1)}
        for lead in sorted(leads, key=len, reverse=True):
            yield from table.by_lead.get(lead, ())
        for pending in self._spelled:
            yield from table.by_pending.get(pending, ())

    def _rests(self, tail: str) -> list[str]:
        """What each value that begins with `tail` has after it."""
        rests = [self._ordered[at][len(tail) :] for at in starting_with(self._ordered, tail)]
        if (half := _HALF_A_RANGE.fullmatch(tail)) and half[1] in self.values.allowed:
            ends = (self._ordered[at] for at in starting_with(self._ordered, half[2]))
            rests += [end[len(half[2]) :] for end in ends if NUMBER.fullmatch(end)]
        return rests

    def _closes(self, tail: str) -> bool:
        return self._lengthen(tail, "\n") is not None

    def _glued(self, text: str) -> str:
        return text if self.glue is None else self.glue.sub("", text)

    def _lengthen(self, tail: str, text: str) -> str | None:
        try:
            return self._tails[tail, text]
        except KeyError:
            after = self._tails[tail, text] = self._read(self._glued(tail + text))
            return after

    def _read(self, text: str) -> str | None:
        """The tail of a text."""
        for found in CHAIN.finditer(text):
            chain, rest = found[0], text[found.end() :]
            permitted = self.values.permit(chain)
            # Decoding may yet take a last space out, and join the chain to what follows.
            spaced = rest == " " and (self.glue is AROUND_SIGNS or (self.glue is not None and chain[-1].isdigit()))
            if (spaced and permitted) or _STILL_OPEN.match(text, found.end()):
                if NUMBER.search(chain):
                    return chain + rest if permitted or self._rests(chain + rest) else None
                return (chain if starting_with(self._ordered, chain) else ANY_UPPER) + rest
            if not permitted:
                return None
        return ""
