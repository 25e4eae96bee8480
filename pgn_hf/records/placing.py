"""Chooses among the equal spans of a value, for labels and for a model's output alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..text.words import Span
from .entries import Entry, leaves
from .schema import Field

_TAKEN = 1e6
_NEARBY = 20
"""So many characters from its item cost a place as much as a factor of e in the pointer's weight."""
_LINE_BREAK = 40
"""In characters. A table's row starts nearer to the end of the row above than to its own."""
_MOST_NEIGHBOURS = 8
_FAINT = 1e-3
_INSISTS = 0.8
"""The score at which a value may have the same span as another field's."""


def place(entries: Sequence[Entry], text: str) -> None:
    """Give each value a span: one that no other has, near the rest of its list item, and where the pointer was."""
    alike, items = defaultdict(list), defaultdict[Entry | None, list[Entry]](list)
    for leaf, item in _with_items(entries, None):
        if leaf.places:
            alike[tuple(leaf.places)].append((leaf, item))
            items[item] += [leaf] if item else []
    taken = np.zeros(len(text), bool)
    position = np.cumsum([0, *(_LINE_BREAK if character == "\n" else 1 for character in text)])
    positions = cache(lambda places: position[np.array(places)])
    possible = {leaf: positions(places) for places, same in alike.items() for leaf, _ in same}

    def costs(leaf: Entry, item: Entry | None) -> np.ndarray:
        others = [possible[other] for other in items[item][:_MOST_NEIGHBOURS] if other is not leaf]
        settled = [spans for spans in others if len(spans) == 1]
        distances = [_distances(possible[leaf], spans) for spans in settled or others] or [np.zeros(1)]
        return np.mean(distances, 0) / _NEARBY - np.log(np.add(leaf.weights or [1] * len(leaf.places), _FAINT))

    # What has the fewest places goes first, and then the longest, since a short value may be a part of it.
    for places in sorted(alike, key=lambda places: (len(places), places[0][0] - places[0][1])):
        matrix = np.array([costs(*each) for each in alike[places]])
        matrix += _TAKEN * np.array([taken[start:end].any() for start, end in places])
        # Where nothing else tells, equal values take the first places, in their order.
        matrix += _FAINT * (np.subtract(*np.indices(matrix.shape)) / len(places)) ** 2
        assigned = dict(zip(*linear_sum_assignment(matrix), strict=True))
        for row, (leaf, _) in enumerate(alike[places]):
            leaf.span = span = places[assigned.get(row, matrix[row].argmin())]
            possible[leaf], taken[slice(*span)] = positions((span,)), True


def rivals(entries: Sequence[Entry]) -> set[Entry]:
    """The values whose span another field has with a higher score."""
    owners: dict[Span, Field] = {}
    return {
        leaf
        for leaf in sorted(leaves(entries), key=lambda leaf: -leaf.score)
        if leaf.span and owners.setdefault(leaf.span, leaf.field) is not leaf.field and leaf.score < _INSISTS
    }


def _distances(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each span to the nearest of the others, which are in order."""
    after = others[:, 0].searchsorted(spans[:, 0])
    near = others[np.clip([after - 1, after], 0, len(others) - 1)]
    return np.maximum(spans[:, 0] - near[..., 1], near[..., 0] - spans[:, 1]).clip(0).min(0)


def _with_items(entries: Sequence[Entry], item: Entry | None) -> Iterator[tuple[Entry, Entry | None]]:
    """Each value, and the innermost object of a list that holds it."""
    for entry in entries:
        if entry.field.fields:
            yield from _with_items(entry.entries, entry if entry.field.is_list else item)
        else:
            yield entry, item
