"""A rule that reads an output a character at a time. `TextConstraint` turns one into masks for any vocabulary."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import ClassVar, Generic

import regex

from ..text.folding import fold
from .protocol import State
from .token_index import Watch

ALPHANUMERIC = r"[\p{Lu}\p{Ll}\p{Lt}\u0300-\u036f0-9]"
"""Only scripts with case. Chinese, Korean and Thai write a number or a name right against the next word."""
IN_A_WORD = regex.compile(ALPHANUMERIC)


class TextRule(ABC, Generic[State]):
    """What one source allows. The characters that it reads are folded."""

    what: ClassVar[str]
    """What a note calls the thing that it guards."""
    marks: ClassVar[regex.Pattern[str]]
    """The characters that can begin such a thing."""
    extent: ClassVar[regex.Pattern[str]]
    """All of one, from its beginning."""
    start: State
    expects_all: ClassVar[bool] = False
    """Whether `expected` has every way on from a state that is not free, so that no other needs to be tried."""

    def __init__(self, source: str) -> None:
        self.alphabet = set(source)

    @abstractmethod
    def read(self, state: State, character: str) -> State | None:
        """`None` where the text has gone wrong."""

    @abstractmethod
    def is_idle(self, state: State) -> bool:
        """Whether nothing has been begun."""

    @abstractmethod
    def is_free(self, state: State) -> bool:
        """Whether any text that the state's `watches` don't mark may follow."""

    @abstractmethod
    def may_end(self, state: State) -> bool: ...

    @abstractmethod
    def expected(self, state: State) -> Iterable[str]:
        """Where the text may not end, the characters that lead on."""

    def watches(self, state: State) -> list[Watch]:
        return [self.marks]

    @cached_property
    def own_marks(self) -> set[str] | None:
        """The only marks that this source may allow, if it can tell. Tokens with others are refused unread."""
        return None

    def after(self, state: State, text: str) -> State | None:
        for character in fold(text):
            if (read := self.read(state, character)) is None:
                return None
            state = read
        return state

    def unsupported(self, text: str) -> Iterator[tuple[int, int]]:
        """The spans that break the rule."""
        state, begun, at, ended = self.start, 0, 0, text + "\n"
        while at < len(ended):
            if self.is_idle(state):
                begun = at
            if (read := self.after(state, ended[at])) is not None:
                state, at = read, at + 1
            else:
                found = self.extent.match(text, begun)
                state, at = self.start, max(found.end() if found else 0, at, begun + 1)
                yield begun, at

    def whole_part(self, text: str) -> str:
        """The text without a last word that has been begun and not finished."""
        state, end = self.start, 0
        for at, character in enumerate(text.rstrip("\ufffd")):
            if self.may_end(state) and (self.is_idle(state) or not IN_A_WORD.match(text[at - 1])):
                end = at
            state = self.start if (read := self.after(state, character)) is None else read
        return text if self.may_end(state) else text[:end].rstrip(" -")
