"""From texts to the page that shows where their outputs came from."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..alignment.aligner import without_prefix
from ..alignment.explanation import Example, Explanation, render
from ..loading.models import has_head
from ..output import Output
from .pipeline import OnBatch, PointerGeneratorPipeline, checked


def explain(
    pipe: PointerGeneratorPipeline, texts: str | Iterable[str], *, on_batch: OnBatch = None, **options: Any
) -> Explanation:
    """Write an output for each text, and show where it came from. `options` are those of a call to the pipeline."""
    sources = checked([texts] if isinstance(texts, str) else texts)
    # A task may have rows of its own, as summaries have sentences with their support.
    if of_task := getattr(pipe, "_examples", None):
        settings = pipe._settings(options)
        rows = [[example] for example in of_task(sources, settings, on_batch)]
    else:
        settings = replace(pipe._settings(options | {"trace": has_head(pipe.model.config)}), align=True)
        written = pipe._write(sources, settings, on_batch)
        rows = [[example_of(output, settings.prefix) for output in outputs] for outputs in written]
    tally = pipe._tally(settings)
    for examples in rows:
        tally.add(note for example in examples for note in example.notes)
    tally.warn()
    return render(example for examples in rows for example in examples)


def example_of(output: Output, prefix: str) -> Example:
    """The page's row for an output that was written with `Settings.align`."""
    read = None
    if any(note["kind"] == "source_cut" for note in output.notes):
        edges = [edge for span in without_prefix(output.offsets, prefix) if span[1] for edge in span] or [0]
        # A tokenizer cuts at one end or the other.
        read = (min(edges), len(output.source)) if output.source[: min(edges)].strip() else (0, max(edges))
    return Example(output.alignment, output.trace, output.notes, read)
