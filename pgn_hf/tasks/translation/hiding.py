"""Hides a unit's syntax from the model: each kept stretch becomes one cell, and each pair of delimiters two edges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...documents.choices import MAX_DEPTH, choices
from ...documents.units import OBJECT, Mark
from ...notes import note
from ...text.words import Span
from .cells import Edge, edges
from .glossary import Glossary
from .kept import Keeper
from .known import break_spans, pair_spans
from .sentence import UNNAMED, Cell, Kept
from .syntax import ANSI, EDGE, EMOJI, compiled, filled, has_prose, syntax_spans

_DECORATION = compiled(rf"(?:{EMOJI}|{ANSI}[\d;]*+[A-Za-z]|\([&_]\w\)|[^\w%${{}}])++")
_PAIR_DEPTH = 4
Replacement = tuple[int, int, Cell]


@dataclass(frozen=True)
class Hider:
    keeper: Keeper = field(default_factory=Keeper)
    glossary: Glossary = field(default_factory=lambda: Glossary({}))

    def __call__(self, cells: Sequence[Cell], depth: int, split: Callable[[Sequence[Cell]], list[Cell]]) -> list[Cell]:
        """`depth` counts the choices around the cells, and `split` takes a branch of one of theirs apart."""
        cells = _replaced(cells, _choices(cells, split) if depth < MAX_DEPTH else ())
        for _ in range(_PAIR_DEPTH):
            if not (delimiters := sorted(self._delimiters(cells), key=lambda each: each[0])):
                break
            cells = _replaced(cells, delimiters)
        taken, text = filled(" " * len(cells), self._own(cells), "~"), _seen(cells)
        breaks = [(a, b) for a, b in _merged(break_spans(text)) if taken[a:b].isspace() and EDGE not in text[a:b]]
        cells = _replaced(cells, ((a, b, Kept(cells[a:b], "\n", "break")) for a, b in breaks))
        return _replaced(cells, self._kept(cells, is_branch=depth > 0))

    def _own(self, cells: Sequence[Cell]) -> list[Span]:
        """A user's term may have a tag in it."""
        at = places(cells)
        text = _seen(cells[each] for each in at)
        return [(at[start], at[end - 1] + 1) for start, end in self.keeper.spans(text)]

    def _delimiters(self, cells: Sequence[Cell]) -> Iterator[Replacement]:
        """Of pairs that overlap, the first. What it holds is found once it is out of the way."""
        text, done = _seen(cells), 0
        taken, has_order = filled(" " * len(cells), self._own(cells), "~"), len(UNNAMED.findall(text)) > 1
        for (start, first), (last, end) in sorted(pair_spans(text), key=lambda pair: pair[0][0]):
            inside = {cell for cell in cells[first:last] if isinstance(cell, Edge)}
            spelling, is_free = text[start:first] + text[last:end], (taken[start:first] + taken[last:end]).isspace()
            if start >= done and is_free and EDGE not in spelling and all(edge.partner in inside for edge in inside):
                for edge, (a, b) in zip(edges(None), ((start, first), (last, end)), strict=True):
                    edge.spelling = list(cells[a:b])
                    # Alignment may swap two links, which `[a](%s) [b](%s)` would not survive. Stand-ins keep an order.
                    yield a, b, Kept(edge.spelling, text[a:b]) if has_order and UNNAMED.search(spelling) else edge
                done = end

    def _kept(self, cells: Sequence[Cell], is_branch: bool) -> Iterator[Replacement]:
        text, own = _seen(cells), self._own(cells)
        terms = filled(" " * len(text), (span for span, _ in self.glossary.terms(text)), "~")
        syntax = _merged((start, end) for start, end in syntax_spans(text) if " " in terms[start:end])
        unasked, length = filled(text, own, OBJECT), len(text.strip())
        is_left = filled(" " * len(text), [(a, b) for a, b in syntax if has_prose(unasked[a:b], b - a == length)], "~")
        for first, last in _joined(cells, syntax + own):
            inner = list(cells[first:last])
            parts = [cell for cell in inner if not isinstance(cell, Edge)]
            kept = Kept(inner, "".join(part.text if isinstance(part, Kept) else str(part) for part in parts))
            has_word = any(isinstance(part, Kept) and part.role == "word" for part in parts)
            if not has_word and _DECORATION.fullmatch(kept.text) and not (is_branch and "#" in kept.text):
                kept.role = "decoration"
            if "~" in is_left[first:last]:
                message = f"{kept.text!r:.60} has words in syntax that is unknown or broken, so it stands as it was."
                opening, closing = edges(note("untranslated", message))
                kept.cells = [opening, *inner, closing]
            yield first, last, kept


def with_fixed_marks(cells: Sequence[Cell]) -> list[Cell]:
    """With each as one cell. One whose text is a line break parts two sentences."""
    index = _index(cells)
    fixed: list[Replacement] = []
    for edge, first in index.items():
        if edge.opens and isinstance(edge.of, Mark) and edge.of.fixed and (not fixed or first >= fixed[-1][1]):
            inner = list(cells[first : index[edge.partner] + 1])
            text = "".join(cell for cell in inner if isinstance(cell, str))
            seen = "%s" if UNNAMED.search(text) else OBJECT
            kept = Kept(inner, seen, "break" if text == "\n" else "word" if text.strip(OBJECT) else "decoration")
            fixed.append((first, first + len(inner), kept))
    return _replaced(cells, fixed)


def places(cells: Sequence[Cell]) -> list[int]:
    """For each character, its cell."""
    return [at for at, cell in enumerate(cells) if not isinstance(cell, Edge)]


def _choices(cells: Sequence[Cell], split: Callable[[Sequence[Cell]], list[Cell]]) -> Iterator[Replacement]:
    for head, end, branches in choices(_seen(cells)):
        inner: list[Cell] = []
        done = head.start()
        for branch in branches:
            inner += [*cells[done : branch.text[0]], *split(cells[slice(*branch.text)])]
            done = branch.text[1]
        own = _index(cells[head.start() : end])
        if all(edge.partner in own for edge in own):
            yield head.start(), end, Kept([*inner, *cells[done:end]], OBJECT)


def _seen(cells: Iterable[Cell]) -> str:
    """One character a cell."""
    return "".join(map(_character, cells))


def _character(cell: Cell) -> str:
    if isinstance(cell, Kept):
        return "\n" if cell.role == "break" else OBJECT
    return cell if isinstance(cell, str) else EDGE


def _index(cells: Sequence[Cell]) -> dict[Edge, int]:
    return {cell: at for at, cell in enumerate(cells) if isinstance(cell, Edge)}


def _replaced(cells: Sequence[Cell], replacements: Iterable[Replacement]) -> list[Cell]:
    result: list[Cell] = []
    done = 0
    for first, last, cell in replacements:
        result += [*cells[done:first], cell]
        done = last
    return [*result, *cells[done:]]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        first, last = merged.pop() if merged and merged[-1][1] >= start else (start, end)
        merged.append((first, max(last, end)))
    return merged


def _joined(cells: Sequence[Cell], runs: list[Span]) -> list[Span]:
    """Runs of cells, joined where they touch. Each has both edges of its marks, and the marks around just itself."""
    index = _index(cells)

    def grown(first: int, last: int) -> Span:
        partners = [index.get(cell.partner, first) for cell in cells[first:last] if isinstance(cell, Edge)]
        first, last = min([first, *partners]), max([last - 1, *partners]) + 1
        while first and isinstance(edge := cells[first - 1], Edge) and index.get(edge.partner) == last:
            first, last = first - 1, last + 1
        return first, last

    while True:
        merged = _merged(runs)
        runs = [grown(*run) for run in merged]
        if runs == merged:
            return runs
