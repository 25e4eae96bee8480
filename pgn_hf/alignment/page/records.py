"""A record beside its source, where each value is bracketed and named. The page needs no script and no colour."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

from ...notes import Note
from ...records.schema import pointer

_CONTEXT, _SHORTEST_FOLD = 200, 1000
"""In characters. So much is shown on each side of a value, and a long stretch between them is folded away."""
_LINES_BEFORE = 2


class RecordExample(NamedTuple):
    """A row of the page: a source, and what extraction gave for it."""

    source: str
    record: Mapping[str, Any]
    spans: Mapping[str, Sequence[int]]
    scores: Mapping[str, float]
    notes: Sequence[Note]
    question: str | None = None


class ShownValue(NamedTuple):
    """`field` is its `name` without the numbers of list items."""

    number: int
    name: str
    field: str
    text: str | None
    span: Sequence[int] | None
    score: float | None


class Stretch(NamedTuple):
    """A part of the source that is `inside` the same values, the outermost first."""

    start: int
    end: int
    inside: Sequence[ShownValue] = ()
    is_folded: bool = False


def values_of(example: RecordExample) -> list[ShownValue]:
    values = []
    for number, (path, value) in enumerate(_leaves(example.record, ())):
        name, field = "/".join(map(str, path)), "/".join(step for step in path if isinstance(step, str))
        text = value if value is None or isinstance(value, str) else json.dumps(value)
        place = pointer(path)
        values.append(ShownValue(number, name, field, text, example.spans.get(place), example.scores.get(place)))
    return values


def stretches_of(source: str, values: Sequence[ShownValue]) -> Iterator[Stretch]:
    """Values may be nested, equal or crossing, which tags can't be. So the text is cut at each one's ends."""
    ends = {value.number: value.span[1] for value in values if value.span}
    starting = defaultdict(list)
    for value in sorted(values, key=lambda value: -ends.get(value.number, 0)):
        if value.span:
            starting[value.span[0]].append(value)
    inside: list[ShownValue] = []
    for start, end in pairwise(sorted({0, *starting, *ends.values(), len(source)})):
        inside = [value for value in inside if ends[value.number] > start] + starting[start]
        is_lead_in = not inside and not start and len(values) == len(ends) == 1
        if is_lead_in and (shown := _lead_in(source, end)):
            yield from (Stretch(0, shown, is_folded=True), Stretch(shown, end))
        elif inside or end - start < _SHORTEST_FOLD + 2 * _CONTEXT:
            yield Stretch(start, end, inside)
        else:
            # At a space, where one is near.
            first = max(source.rfind(" ", start + _CONTEXT // 2, start + _CONTEXT) + 1, start + _CONTEXT // 2)
            last = max(source.find(" ", end - _CONTEXT, end - _CONTEXT // 2) + 1, end - _CONTEXT)
            yield from (Stretch(start, first), Stretch(first, last, is_folded=True), Stretch(last, end))


def _lead_in(source: str, end: int) -> int:
    """Where to start showing the text before a lone value, such as an answer, to have it on a phone's first screen."""
    if end <= _CONTEXT and source.count("\n", 0, end) <= 2 * _LINES_BEFORE:
        return 0
    start = max(end - _CONTEXT // 2, 0)
    start = max(source.find(" ", start, start + _CONTEXT // 4) + 1, start)
    return end - len("\n".join(source[start:end].split("\n")[-1 - _LINES_BEFORE :]))


def crossing(stretches: Iterable[Stretch]) -> set[int]:
    """The numbers of the values whose brackets don't nest, and so need a name at each end."""
    pairs = (pair for part in stretches for pair in combinations(part.inside, 2))
    return {each.number for a, b in pairs if a.span and b.span and a.span[1] < b.span[1] for each in (a, b)}


def _leaves(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if value and isinstance(value, Mapping | list):
        for step, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(part, (*path, step))
    else:
        yield path, None if value == [] else value
