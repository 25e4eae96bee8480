"""Changes to a text, and where they leave its spans."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from .words import Span


class Edit(NamedTuple):
    start: int
    old: str
    new: str

    @property
    def end(self) -> int:
        return self.start + len(self.old)

    def overlaps(self, span: Span) -> bool:
        return self.start < span[1] and span[0] < self.end


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Edits never overlap."""
    for edit in sorted(edits, reverse=True):
        text = text[: edit.start] + edit.new + text[edit.end :]
    return text


def edits_between(old: str, new: str) -> list[Edit]:
    if (at := old.find(new)) >= 0:  # Most often nothing has changed but the ends, and comparing takes quadratic time.
        return [cut for cut in (Edit(0, old[:at], ""), Edit(at + len(new), old[at + len(new) :], "")) if cut.old]
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [Edit(start, old[start:end], new[low:high]) for kind, start, end, low, high in changes if kind != "equal"]


def moved(span: Sequence[int], edits: Sequence[Edit]) -> Span:
    """Where a span is after the edits. It grows by what an edit of its own text adds, but not by one beside it."""
    start, end = (edge + sum(_shift(edit, edge, is_end) for edit in edits) for is_end, edge in enumerate(span))
    return min(start, end), end


def _shift(edit: Edit, position: int, is_end: int) -> int:
    if position < edit.start or (position == edit.start and (edit.old or is_end)):
        return 0
    if position >= edit.end:
        return len(edit.new) - len(edit.old)
    # Inside an edit, such as `Dvoák` to `Dvořák`, the characters that stay show the way.
    inside, shift = position - edit.start, 0
    for part in edits_between(edit.old, edit.new):
        if inside >= part.end:
            shift += len(part.new) - len(part.old)
        elif inside > part.start:
            shift += min(0, len(part.new) - (inside - part.start))
    return shift
