"""The part of a verb that writes a result for each row."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

from tqdm.auto import tqdm

from ..data.columns import unused_name
from ..data.writer import open_results
from ..inference.pipeline import OnBatch, Result
from ..notes import Note, is_loss


def write_rows(
    arguments: argparse.Namespace,
    table: Iterable[Mapping[str, object]],
    sources: Sequence[str],
    results: Callable[[OnBatch], Iterable[Result]],
    inputs: Iterable[str | None] = (),
    **writing: bool,
) -> None:
    """`results` loads the model, once the output's place is known to be good. `inputs` are more files to spare."""
    lossy = 0
    with (
        open_results(
            arguments.output,
            as_json=arguments.json,
            overwrite=arguments.overwrite,
            inputs=[arguments.input or "-", *inputs],
            **writing,
        ) as written,
        tqdm(total=len(sources), unit="text", leave=False, delay=1) as progress,
    ):
        # The results go first, so that they run to their end and give their warnings.
        for result, row, source in zip(results(progress.update), table, sources, strict=True):
            if arguments.output is None and sys.stdout.isatty():
                progress.clear()
            notes = result.pop("notes")
            lossy += any(map(is_loss, notes))
            result[unused_name("notes", list(row))] = notes if written.is_json else _as_text(notes)
            written.write(row, source, result)
    check_strict(arguments, lossy)


def check_strict(arguments: argparse.Namespace, lossy: int) -> None:
    if lossy and getattr(arguments, "strict", False):
        raise ValueError(f"All was written, but {lossy:,} place(s) have a note that --strict doesn't allow.")


def _as_text(notes: Iterable[Note]) -> str:
    return " ".join(f"{note['kind']}: {note['message']}" for note in notes)
