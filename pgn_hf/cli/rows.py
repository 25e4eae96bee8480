"""The part of a command that writes a result for each row."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any

from ..data.columns import unused_name
from ..data.fields import fields_of
from ..data.writer import is_resumable, open_results
from ..notes import Note, is_loss
from ..tasks.base import Result
from .jobs import Job
from .origin import input_files, origin_of

Row = Mapping[str, object]


def write_rows(
    job: Job,
    table: Iterable[Row],
    sources: Sequence[str],
    *,
    inputs_of: Callable[[Row, str], list[Any]] = lambda _, source: [source],
    merge: Callable[[list[Result]], Result] = lambda results: results[0],
    has_notes_column: bool = True,
    keep_breaks: bool = False,
) -> None:
    """`inputs_of` gives the pipeline's inputs for a row, equally many for each, and `merge` makes their results one.

    Without `has_notes_column`, only JSON has notes, and only where there are any.
    """
    arguments = job.arguments

    def rows() -> Iterator[tuple[Row, str]]:
        return zip(table, sources, strict=True)

    content = ((fields_of(row), inputs_of(row, source)) for row, source in rows())
    with open_results(
        arguments.output,
        as_json=arguments.json,
        overwrite=arguments.overwrite,
        inputs=input_files(arguments),
        keep_breaks=keep_breaks,
        origin=origin_of(job, content) if is_resumable(arguments.output, arguments.resume) else None,
        resume=arguments.resume,
    ) as written:
        rest = rows()
        if kept := sum(1 for _ in written.kept(rest)):
            print(f"{arguments.output} has {kept:,} of its {len(sources):,} rows already.", file=sys.stderr)
        each, tally = len(inputs_of(*next(rows()))), None
        inputs = chain.from_iterable(inputs_of(row, source) for row, source in rows())
        with closing(job.results(inputs, each * len(sources), each * kept)) as results:
            for number, (row, source) in enumerate(rest, kept + 1):
                result = merge(list(islice(results, each)))
                notes = result.pop("notes")
                tally = tally or job.pipeline.tally(**job.options)
                tally.add(notes, f"row {number}")
                if has_notes_column or (notes and written.is_json):
                    result[unused_name("notes", list(row))] = notes if written.is_json else _as_text(notes)
                written.write(row, source, result, is_loss=any(map(is_loss, notes)))
    if tally:
        tally.warn()
    check_strict(arguments, f"row {written.first_loss:,}" if written.first_loss else None)


def check_strict(arguments: argparse.Namespace, first_loss: str | None) -> None:
    if first_loss and getattr(arguments, "strict", False):
        raise ValueError(f"All was written, but --strict doesn't allow its notes. The first is on {first_loss}.")


def _as_text(notes: Iterable[Note]) -> str:
    return " ".join(f"{note['kind']}: {note['message']}" for note in notes)
