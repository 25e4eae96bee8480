"""Chooses among the equal spans of a value, for labels and for a model's output alike."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..text.words import Span
from .entries import Entry

_TAKEN = 1e6
_NEARBY = 20
"""So many characters from its item cost a place as much as a factor of e in the pointer's weight."""
_FAINT = 1e-3


def place(entries: Sequence[Entry]) -> None:
    """Give each value a span: one that no other has, near the rest of its list item, and where the pointer was."""
    alike = defaultdict(list)
    for leaf, item in _with_items(entries, None):
        if leaf.places:
            alike[tuple(leaf.places)].append((leaf, item))
    taken: set[int] = set()
    anchors: dict[Entry | None, Span] = {}

    def costs(leaf: Entry, anchor: Span | None) -> Iterator[float]:
        for (start, end), weight in zip(leaf.places, leaf.weights or [1] * len(leaf.places), strict=True):
            distance = max(start - anchor[1], anchor[0] - end, 0) if anchor else 0
            is_taken = not taken.isdisjoint(range(start, end))
            yield _TAKEN * is_taken + distance / _NEARBY - math.log(weight + _FAINT) + start / _TAKEN

    # What has the fewest places goes first, and then the longest, since a short value may be a part of it.
    for places in sorted(alike, key=lambda places: (len(places), places[0][0] - places[0][1])):
        matrix = np.array([list(costs(leaf, anchors.get(item) if item else None)) for leaf, item in alike[places]])
        assigned = dict(zip(*linear_sum_assignment(matrix), strict=True))
        for row, (leaf, item) in enumerate(alike[places]):
            leaf.span = places[assigned.get(row, matrix[row].argmin())]
            anchors.setdefault(item, leaf.span)
            taken.update(range(*leaf.span))


def _with_items(entries: Sequence[Entry], item: Entry | None) -> Iterator[tuple[Entry, Entry | None]]:
    """Each value, and the innermost object of a list that holds it."""
    for entry in entries:
        if entry.field.fields:
            yield from _with_items(entry.entries, entry if entry.field.is_list else item)
        else:
            yield entry, item
