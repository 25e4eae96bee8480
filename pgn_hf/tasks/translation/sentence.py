"""One sentence as the model reads it: without its tags, and with a stand-in for each thing that is kept."""

from dataclasses import dataclass, field
from typing import Literal

import regex

from ...text.words import WORD_CHARACTER, Span
from .cells import Edge
from .syntax import ANSI, CONVERSION, SIGN, compiled

IS_WORD_CHARACTER = regex.compile(f"(?V1){WORD_CHARACTER}").match
UNNAMED = compiled(rf"%%(*SKIP)(*FAIL)|%{CONVERSION}(?!\w++%|\d)|\{{(?:[:!][^{{}}]*+)?\}}")
"""Placeholders that get their values by their order."""
_STRUCTURE = compiled(rf"^(?!#$|%%$){SIGN}++$|[\[{{][/#%]|\\(?:begin|end)\b|{ANSI}")
_SHORTEST_IN_CAPITALS = 4


@dataclass(eq=False)
class Kept:
    """A stretch that comes out as it went in, with its marks. Only a choice has sentences in it."""

    cells: list["Cell"]
    text: str
    """As the patterns see it. A fixed mark or a choice is one `OBJECT`."""
    role: Literal["word", "decoration", "break"] = "word"
    """A decoration at an end of a sentence is no part of it. No sentence crosses a break."""

    @property
    def keeps_its_order(self) -> bool:
        is_half = any(self.text.count(opening) != self.text.count(closing) for opening, closing in ("()", "[]", "{}"))
        return is_half or bool(UNNAMED.search(self.text) or _STRUCTURE.search(self.text))


@dataclass(eq=False)
class TagPair:
    """A paired mark in a sentence. It lacks an edge if it goes on in another.

    A sentence's anchors are its start (0), its stand-ins (from 1) and its end. Those in `anchors` are inside the pair.
    """

    opening: Edge | None
    closing: Edge | None
    span: Span
    anchors: range
    children: list["TagPair"]


@dataclass(eq=False)
class Sentence:
    """`text` is what the model reads, and spans count its characters."""

    cells: list["Cell"]
    has_printf: bool
    """Whether a `%` that the model added would be read as a placeholder's start."""
    text: str = ""
    kept: list[Kept] = field(default_factory=list)
    stand_ins: list[Span] = field(default_factory=list)
    added_spaces: set[int] = field(default_factory=set)
    """Where a space parts a stand-in from a word that touches it in the source."""
    pairs: list[TagPair] = field(default_factory=list)
    is_all_caps: bool = False
    owners: list[int] = field(default_factory=list)
    """For each character of `text`, the position of its cell."""

    def __post_init__(self) -> None:
        letters = "".join(cell for cell in self.cells if isinstance(cell, str) and cell.isalpha())
        self.is_all_caps = len(letters) >= _SHORTEST_IN_CAPITALS and all(map(str.isupper, letters))
        opened: list[tuple[Edge | None, int, int, list[TagPair]]] = []
        for at, cell in enumerate(self.cells):
            if not isinstance(cell, Edge):
                self._add(cell)
                self.owners += [at] * (len(self.text) - len(self.owners))
            elif cell.opens:
                opened.append((cell, len(self.text), len(self.kept) + 1, self.pairs))
                self.pairs = []
            else:
                self._close(*(opened.pop() if opened else (None, 0, 0, [])), closing=cell)
        while opened:
            self._close(*opened.pop(), closing=None)

    def _add(self, cell: "Cell") -> None:
        if isinstance(cell, Kept):
            self.kept.append(cell)
        text = cell if isinstance(cell, str) else f"X{len(self.kept)}"
        follows_stand_in = bool(self.stand_ins) and self.stand_ins[-1][1] == len(self.text)
        touches = IS_WORD_CHARACTER(self.text[-1:]) and IS_WORD_CHARACTER(text)
        if touches and (follows_stand_in or isinstance(cell, Kept)):
            self.added_spaces.add(len(self.text))
            self.text += " "
        if isinstance(cell, Kept):
            self.stand_ins.append((len(self.text), len(self.text) + len(text)))
        elif self.is_all_caps and any(map(str.isalpha, self.text)):  # Models have seen few texts in capitals.
            text = text.lower()
        self.text += text

    def _close(
        self, opening: Edge | None, start: int, first: int, siblings: list[TagPair], closing: Edge | None
    ) -> None:
        anchors = range(first, len(self.kept) + (1 if closing else 2))
        self.pairs = [*siblings, TagPair(opening, closing, (start, len(self.text)), anchors, self.pairs)]


Cell = str | Edge | Kept | Sentence
