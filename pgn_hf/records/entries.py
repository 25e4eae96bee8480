"""A record as a list of entries, as a model writes one or a row's labels give it."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..text.words import Span
from .schema import Field


@dataclasses.dataclass(eq=False)
class Entry:
    """One value, or one object with its `entries`. Each item of a list is an entry of the list's field."""

    field: Field
    value: Any = None
    span: Span | None = None
    entries: Sequence["Entry"] = ()
    places: Sequence[Span] = ()
    """All the spans that it may mean, in order."""
    weights: Sequence[float] = ()
    """The pointer's, on each of those."""
    score: float = 1.0
    window: Span = (0, 0)
    """The part of the text that the model read."""
    doubt: str = ""

    def shifted(self, window: Span) -> "Entry":
        """From the window's offsets to the text's."""
        span = self.span and (self.span[0] + window[0], self.span[1] + window[0])
        entries = [entry.shifted(window) for entry in self.entries]
        return Entry(self.field, self.value, span, entries, score=self.score, window=window)

    def is_within(self, window: Span) -> bool:
        return self.span is None or (window[0] <= self.span[0] and self.span[1] <= window[1])


def leaves(entries: Iterable[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield from leaves(entry.entries) if entry.field.fields else [entry]


def in_text_order(entries: Iterable[Entry]) -> list[Entry]:
    """What has no span, as an enum, comes last."""

    def start(entry: Entry) -> float:
        return min((leaf.span[0] for leaf in leaves([entry]) if leaf.span), default=float("inf"))

    return sorted(entries, key=start)


def by_field(entries: Iterable[Entry]) -> dict[tuple[str, ...], list[Entry]]:
    """By the field's path."""
    found: dict[tuple[str, ...], list[Entry]] = {}
    for entry in entries:
        found.setdefault(entry.field.path, []).append(entry)
    return found
