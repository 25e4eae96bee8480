"""Takes a unit apart: into sentences for the model, what is kept, and what lies between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from ...documents.units import OBJECT, Unit
from ...text.sentences import parts_that_fit, sentence_spans
from ...text.words import Span
from .cells import Edge, to_cells
from .hiding import Hider, places, with_fixed_marks
from .sentence import Cell, Kept, Sentence
from .syntax import CLOSED

_KEPT = "①"
"""Stands for a kept stretch while sentences are found. It is no letter, so it makes no sentence on its own."""
_ROLES = {"word": _KEPT, "decoration": OBJECT, "break": "\n"}
# No sentence crosses a line break or a tab, nor an object such as `<br>` between a word and a capital.
_BREAK = regex.compile(rf"[\t\n\v\f\r\x85\u2028\u2029]|(?<=\S)(?={OBJECT} *\p{{Lu}})|(?<=[.!?]) *(?={OBJECT})|\Z")
# Bullets, numbering and emoji around a sentence are no part of it.
_BEFORE = regex.compile(rf"(?:[\s{OBJECT}\p{{Cf}}]|[-–+]+\s|\(?\d{{1,3}}[.)]\s)*+")
_AFTER = regex.compile(rf"(?r)[\s{OBJECT}\p{{Cf}}]*")


def sentences_in(cells: Iterable[Cell]) -> Iterator[Sentence]:
    for cell in cells:
        if isinstance(cell, Sentence):
            yield cell
        if isinstance(cell, Sentence | Kept):
            yield from sentences_in(cell.cells)


@dataclass(frozen=True)
class UnitSplitter:
    """`fits` tells whether the model can read a sentence whole."""

    hide: Hider
    language: str | None
    fits: Callable[[str], bool]

    def __call__(self, unit: Unit) -> list[Cell]:
        has_printf = any(found[0][0] == "%" for found in CLOSED.finditer(unit.text))
        return self._split(with_fixed_marks(to_cells(unit)), has_printf)

    def _split(self, cells: Sequence[Cell], has_printf: bool, depth: int = 0) -> list[Cell]:
        cells = self.hide(cells, depth, lambda branch: self._split(branch, has_printf, depth + 1))
        at = places(cells)
        split: list[Cell] = []
        done = 0
        for start, end in self._sentence_spans("".join(map(_character, cells))):
            first, last = _with_own_edges(cells, at[start], at[end - 1] + 1)
            split += [*cells[done:first], Sentence(cells[first:last], has_printf)]
            done = last
        return split + cells[done:]

    def _sentence_spans(self, text: str) -> Iterator[Span]:
        for line_start, line_end in pairwise([0, *(found.end() for found in _BREAK.finditer(text))]):
            line = text[line_start:line_end]
            # To the library it is a word with no case, which is never an initial or an ordinal.
            for sentence in sentence_spans(line.replace(_KEPT, "א"), self.language):
                for start, end in parts_that_fit(line, sentence, self._fits):
                    start = _BEFORE.match(line, start, end).end()
                    end = _AFTER.match(line, start, end).start()
                    if any(map(str.isalpha, line[start:end])):
                        yield line_start + start, line_start + end

    def _fits(self, part: str) -> bool:
        return self.fits(regex.sub(f"[{_KEPT}{OBJECT}]", " X100 ", part))


def _character(cell: Cell) -> str:
    return _ROLES[cell.role] if isinstance(cell, Kept) else cell if isinstance(cell, str) else ""


def _with_own_edges(cells: Sequence[Cell], first: int, last: int) -> Span:
    """A sentence's run of cells, with the edges beside it whose partners are in it."""
    partners = {cell.partner for cell in cells[first:last] if isinstance(cell, Edge)}
    while first and isinstance(edge := cells[first - 1], Edge) and edge in partners:
        first -= 1
    while last < len(cells) and isinstance(edge := cells[last], Edge) and edge in partners:
        last += 1
    return first, last
