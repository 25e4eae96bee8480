"""A task that writes a result for each row."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from ..data.columns import unused_name
from ..data.fields import fields_of
from ..data.layouts import Values
from ..notes import Note
from ..tasks.base import Result
from .inputs import Sources
from .job import Job
from .journal import Destination, open_journal
from .writer import open_rows


class FileNote(Note):
    """`file` is the input, and `place` is where in it, such as "row 2", "line 12" or "key a.b"."""

    file: str | None
    place: str


def write_rows(
    job: Job,
    sources: Sources,
    destination: Destination,
    *,
    inputs_of: Callable[[Values, str], list[Any]] = lambda _, source: [source],
    merge: Callable[[Sequence[Result]], Result] = lambda results: results[0],
    keep_breaks: bool = False,
    omit_empty_notes: bool = False,
) -> Iterator[FileNote]:
    """`inputs_of` gives the pipeline's inputs for a row, equally many for each, and `merge` makes their results one."""

    def origin() -> dict[str, str]:
        content = ((fields_of(row), inputs_of(row, source)) for row, source in sources)
        return job.origin(content, as_json=destination.as_json)

    with open_journal(destination, origin, [*sources.files, *job.read_files()], is_rows=True) as journal:
        if journal.count:
            print(f"{destination.path} has {journal.count:,} of its {len(sources):,} rows already.", file=sys.stderr)
        if journal.is_finished:
            for number, result in enumerate(journal.followed_by(()), 1):
                yield from _placed(result["notes"], sources, number)
            return

        each = len(inputs_of(*next(iter(sources))))
        inputs = chain.from_iterable(inputs_of(row, source) for row, source in sources)
        with (
            open_rows(destination, journal, keep_breaks=keep_breaks) as write,
            closing(job.results(inputs, each * len(sources), each * journal.count)) as fresh,
        ):
            tally = job.pipeline.tally(**job.options)
            results = journal.followed_by(map(merge, zip(*[fresh] * each, strict=True)))
            try:
                for number, ((row, source), result) in enumerate(zip(sources, results, strict=True), 1):
                    notes = result.pop("notes")
                    if notes or not (omit_empty_notes and destination.is_json):
                        result[unused_name("notes", list(row))] = notes if destination.is_json else _as_text(notes)
                    write(row, source, result)
                    tally.add(notes)
                    yield from _placed(notes, sources, number)
            finally:
                # Also after an error: the rows so far stay, and a line of text has no other trace of what it lost.
                fresh.close()
                tally.warn()


def _placed(notes: Iterable[Note], sources: Sources, number: int) -> Iterator[FileNote]:
    return (FileNote(**note, file=sources.name_of(number), place=f"row {number}") for note in notes)


def _as_text(notes: Iterable[Note]) -> str:
    return " ".join(f"{note['kind']}: {note['message']}" for note in notes)
