"""A rule that reads an output a character at a time. `TextConstraint` turns one into masks for any vocabulary."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import ClassVar, Generic

import regex

from .protocol import State
from .verbatim_values import ALPHANUMERIC, fold, starting_with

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
        """Whether any text without `marks` may follow."""

    @abstractmethod
    def may_end(self, state: State) -> bool: ...

    @abstractmethod
    def expected(self, state: State) -> Iterable[str]:
        """Where the text may not end, the characters that lead on."""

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
            state = self.after(state, character) or self.start
        return text if self.may_end(state) else text[:end].rstrip(" -")


def branches(ordered: list[str], start: str) -> dict[str, range]:
    """Where a sorted list has the strings that go on from `start`, by their next character."""
    found: dict[str, range] = {}
    at, stop = bisect_right(ordered, start), starting_with(ordered, start).stop
    while at < stop:
        character = ordered[at][len(start)]
        found[character] = starting_with(ordered, start + character)
        at = max(found[character].stop, at + 1)
    return found
