"""A unit as one flat list, which can be cut and joined without counting: characters, and the edges of its marks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ...documents.units import Mark, Unit
from ...notes import Note, note


@dataclass(eq=False)
class Edge:
    """Where a mark opens or closes, or the span of a note does. A delimiter such as `**` has only its `spelling`."""

    of: Mark | Note | None
    opens: bool
    spelling: list[Any] = field(default_factory=list)
    partner: "Edge" = field(init=False, repr=False)


def edges(of: Mark | Note | None) -> tuple[Edge, Edge]:
    opening, closing = Edge(of, True), Edge(of, False)
    opening.partner, closing.partner = closing, opening
    return opening, closing


def to_cells(unit: Unit) -> list[str | Edge]:
    cells: list[str | Edge] = []
    done = 0
    closings: list[tuple[int, Edge]] = []
    for mark in (*unit.marks, None):
        while closings and (mark is None or mark.end > closings[-1][0]):
            end, closing = closings.pop()
            cells += [*unit.text[done:end], closing]
            done = end
        if mark is not None:
            opening, closing = edges(mark)
            cells += [*unit.text[done : mark.start], opening]
            done = mark.start
            closings.append((mark.end, closing))
    return [*cells, *unit.text[done:]]


def from_cells(cells: Iterable[str | Edge], place: str) -> tuple[Unit, list[Note]]:
    """Here a cell may hold any number of characters."""
    texts, length = [], 0
    places: dict[Edge, int] = {}
    for cell in cells:
        if isinstance(cell, Edge):
            places[cell] = length
        else:
            texts.append(cell)
            length += len(cell)
    spans = [(edge.of, start, places[edge.partner]) for edge, start in places.items() if edge.opens and edge.of]
    marks = tuple(replace(of, start=start, end=end) for of, start, end in spans if isinstance(of, Mark))
    notes = [note(of["kind"], of["message"], span) for of, *span in spans if not isinstance(of, Mark)]
    return Unit("".join(texts), marks, place), notes
