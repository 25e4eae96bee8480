"""Notes: what a row lost, or what was repaired in it. docs/usage.md describes each kind."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypedDict

KINDS = {
    "source_cut": "sources were cut to {max_source_length} tokens (max_source_length).",
    "unreadable": "sources are mostly in a script that the model can't read.",
    "too_many_oovs": "sources have more than {max_oovs} OOVs (max_oovs), and the rest can't be copied.",
    "output_cut": "outputs were cut at the length limit. Raise max_new_tokens for more.",
    "no_output": "outputs are empty, or stop where the model had no token left to write.",
    "value_removed": "outputs stopped inside a value or a name, which a guard removed.",
    "unsupported": "outputs have a value, a name, a quotation or a sentence that their source lacks.",
    "left_out": "outputs lost a sentence with a number, a name or a quotation that their source lacks.",
    "looped": "outputs were cut where the model began to repeat itself.",
    "letter_missing": "outputs lack a piece that the model could neither spell nor copy (<unk>).",
    "untranslated": "texts have a sentence that is not translated.",
    "outdated": "translations by a person stay, though their source has changed.",
    "edit_dropped": "edits by a person have no more place in the source.",
    "invalid": "records lack a value that the model found, but that their schema doesn't allow.",
    "ambiguous": "records have a number or a date that can be read in another way.",
    "missing": "records lack a required field.",
    "misplaced": "texts have a tag, a placeholder or a term that may stand in the wrong place.",
}
"""How the warning at the end counts each kind. Any other kind, such as "repaired", loses nothing."""

_ROWS_NAMED = 5


class Note(TypedDict):
    """`span` is where in the output, if anywhere. It is a list so that a note equals its own JSON."""

    kind: str
    message: str
    span: list[int] | None


def note(kind: str, message: str, span: Sequence[int] | None = None) -> Note:
    return Note(kind=kind, message=message, span=None if span is None else list(span))


def is_loss(note: Note) -> bool:
    return note["kind"] in KINDS


class Tally:
    """Counts a job's rows by their notes, for one warning of each kind at its end."""

    def __init__(self, **limits: int) -> None:
        self.limits, self.total = limits, 0
        self.counts: Counter[str] = Counter()
        self.first_rows: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, notes: Iterable[Note], place: str | None = None) -> None:
        """Count one row. `place` is what to call it, by default its number."""
        self.total += 1
        for kind in dict.fromkeys(each["kind"] for each in notes if is_loss(each)):
            self.counts[kind] += 1
            if self.counts[kind] <= _ROWS_NAMED:
                self.first_rows[kind].append(place or f"row {self.total}")

    def warn(self) -> None:
        for kind, count in self.counts.items():
            rows = ", ".join(self.first_rows[kind]) + (f" and {count - _ROWS_NAMED} more" * (count > _ROWS_NAMED))
            warnings.warn(f"{count} of {self.total} {KINDS[kind].format(**self.limits)} See {rows}.", stacklevel=3)
