"""Takes a unit apart: into sentences for the model, what is kept, and what lies between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from ...documents.units import OBJECT, Mark, Unit
from ...text.sentences import parts_that_fit, sentence_spans
from ...text.words import Span
from .cells import Edge, to_cells
from .kept import CHOICE, EMOJI, Keeper
from .sentence import Cell, Kept, Sentence

_BRACES = r"(?P<braces>\{(?:[^{}]++|(?&braces))*+\})"
_ICU_CHOICE = regex.compile(f"(?={CHOICE}){_BRACES}")
_ICU_BRANCH = regex.compile(_BRACES)
_DECORATION = regex.compile(rf"(?:{EMOJI}|{OBJECT})+")
_KEPT = "①"
"""Stands for a kept stretch while sentences are found. It is no letter, so it makes no sentence on its own."""
# No sentence crosses a line break or a tab, nor an object such as `<br>` between a word and a capital.
_BREAK = regex.compile(rf"[\t\n\v\f\r\x85\u2028\u2029]|(?<=\S)(?={OBJECT} *\p{{Lu}})|(?<=[.!?]) *(?={OBJECT})|\Z")
# Bullets, numbering and emoji around a sentence are no part of it.
_BEFORE = regex.compile(rf"(?:[\s{OBJECT}•◦▪→\p{{Cf}}]|[-–*+>#=|]+\s|\(?\d{{1,3}}[.)]\s)*+")
_AFTER = regex.compile(rf"(?r)[\s{OBJECT}→\p{{Cf}}]*")


def sentences_in(cells: Iterable[Cell]) -> Iterator[Sentence]:
    for cell in cells:
        if isinstance(cell, Sentence):
            yield cell
        if isinstance(cell, Sentence | Kept):
            yield from sentences_in(cell.cells)


@dataclass(frozen=True)
class UnitSplitter:
    """`fits` tells whether the model can read a sentence whole."""

    keeper: Keeper
    language: str | None
    fits: Callable[[str], bool]

    def __call__(self, unit: Unit) -> list[Cell]:
        has_printf = "%" in unit.text and any(unit.text[start] == "%" for start, _ in self.keeper.spans(unit.text))
        return self._split(to_cells(unit), "{}`" + "%" * has_printf)

    def _split(self, cells: Sequence[Cell], reserved: str) -> list[Cell]:
        cells = self._with_kept(cells, reserved)
        places = _places(cells)
        split: list[Cell] = []
        done = 0
        for start, end in self._sentence_spans("".join(map(_character, cells))):
            first, last = _with_own_edges(cells, places[start], places[end - 1] + 1)
            split += [*cells[done:first], Sentence(cells[first:last], reserved)]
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

    def _with_kept(self, cells: Sequence[Cell], reserved: str) -> list[Cell]:
        """The same cells, with each kept stretch as one."""
        index = {cell: at for at, cell in enumerate(cells) if isinstance(cell, Edge)}
        fixed = [(at, index[edge.partner] + 1) for edge, at in index.items() if edge.opens and _is_fixed(edge)]
        # The patterns see no code, and no ICU choice once it has been found.
        seen = [cell if isinstance(cell, str) else "" for cell in cells]
        for first, last in fixed:
            seen[first:last] = [character and OBJECT for character in seen[first:last]]
        places, branches = _places(cells), {}
        for choice in _ICU_CHOICE.finditer("".join(seen)):
            first, last = places[choice.start()], places[choice.end() - 1] + 1
            fixed.append((first, last))
            seen[first:last] = [character and OBJECT for character in seen[first:last]]
            for branch in _ICU_BRANCH.finditer(choice.string, choice.start() + 1, choice.end()):
                inside = places[branch.start()] + 1, places[branch.end() - 1]
                branches[inside[0]] = inside[1], reserved + ("'" if choice["type"] == "select" else "'#")
        text = "".join(seen)
        spans = [*self.keeper.spans(text), *(sign.span() for sign in regex.finditer("#", text) if "#" in reserved)]

        result: list[Cell] = []
        done = 0
        for first, last in _joined(cells, index, fixed + [(places[a], places[b - 1] + 1) for a, b in spans]):
            result += cells[done:first]
            inner: list[Cell] = []
            done = first
            for start in filter(branches.__contains__, range(first, last)):
                end, syntax = branches[start]
                inner += [*cells[done:start], *self._split(cells[start:end], syntax)]
                done = end
            is_decoration = bool(_DECORATION.fullmatch("".join(map(_character, cells[first:last]))))
            result.append(Kept([*inner, *cells[done:last]], "".join(seen[first:last]), is_decoration))
            done = last
        return [*result, *cells[done:]]


def _places(cells: Sequence[Cell]) -> list[int]:
    """For each character, its cell."""
    return [at for at, cell in enumerate(cells) if not isinstance(cell, Edge)]


def _character(cell: Cell) -> str:
    if isinstance(cell, Kept):
        return OBJECT if cell.is_decoration else _KEPT
    return cell if isinstance(cell, str) else ""


def _is_fixed(edge: Edge) -> bool:
    return isinstance(edge.of, Mark) and edge.of.fixed


def _joined(cells: Sequence[Cell], index: dict[Edge, int], runs: Iterable[Span]) -> list[Span]:
    """Runs of cells, joined where they touch. Each has both edges of its marks, and the marks around just itself."""
    joined: list[Span] = []
    for first, last in sorted(runs):
        while True:
            if joined and joined[-1][1] >= first:
                before = joined.pop()
                first, last = min(before[0], first), max(before[1], last)
            partners = [index.get(cell.partner, first) for cell in cells[first:last] if isinstance(cell, Edge)]
            first, last = min([first, *partners]), max([last - 1, *partners]) + 1
            while first and isinstance(edge := cells[first - 1], Edge) and index.get(edge.partner) == last:
                first, last = first - 1, last + 1
            if not joined or joined[-1][1] < first:
                break
        joined.append((first, last))
    return joined


def _with_own_edges(cells: Sequence[Cell], first: int, last: int) -> Span:
    """A sentence's run of cells, with the edges beside it whose partners are in it."""
    partners = {cell.partner for cell in cells[first:last] if isinstance(cell, Edge)}
    while first and isinstance(edge := cells[first - 1], Edge) and edge in partners:
        first -= 1
    while last < len(cells) and isinstance(edge := cells[last], Edge) and edge in partners:
        last += 1
    return first, last
