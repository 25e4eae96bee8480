"""From texts with their records to pairs like any other: a window of a text, and its record in the short form."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from heapq import nsmallest
from typing import Any

from datasets import Dataset
from transformers import PreTrainedConfig

from ..data.arrow_rows import in_batches, on_disk
from ..data.fields import DECODER
from ..data.pairs import Pairs
from ..loading.reading import prompt_length
from ..records.entries import leaves
from ..records.form import SHORT, short_form, shown
from ..records.labels import find_labels, missing, within
from ..records.schema import Schema, pointer
from ..tasks.records import record_windows
from ..text.folding import letters
from ..text.prompt import Prompt
from ..text.words import Span, word_spans
from .examples import OPEN
from .splits import Split

_LEAST_LIKENESS = 0.8
_FEWEST_LETTERS = 8
"""A shorter label is nearly the same as other words by chance."""
_EDGES_TRIED = 6


def in_windows(split: Split, schema: Schema, tokenizer: Any, config: PreTrainedConfig, is_training: bool) -> Split:
    """The facts count the labels, and a warning tells of those that a text lacks."""
    name, cutter = split.pairs.name, _Cutter(schema, tokenizer, config)

    def rows() -> Iterator[dict[str, str]]:
        for row in split.pairs.rows:
            yield from cutter.pairs(row["source"], DECODER.decode(row["target"]), is_training)
        if is_training and cutter.counts["missing"] == cutter.counts["labels"]:
            raise ValueError(f"{name}: no text has a label{cutter.example}. Check `source_columns` and the `schema`.")

    windows = on_disk(in_batches(rows()), name)
    labels, near, lost = cutter.counts.values()
    if near or lost:
        warnings.warn(
            f"{name}: {near + lost:,} of {labels:,} labels are not in their text{cutter.example}, or fit no window. "
            f"For {near:,} of them, words that are nearly the same are taught.",
            stacklevel=2,
        )
    facts = {"rows": len(split.pairs.rows), "windows": len(windows), "labels": cutter.counts}
    return replace(split, pairs=Pairs(windows, name), facts=split.facts | facts)


class _Cutter:
    """Cuts texts as the pipeline does, and counts the labels that it can't place."""

    def __init__(self, schema: Schema, tokenizer: Any, config: PreTrainedConfig) -> None:
        self.schema, self.form = schema, short_form(schema, tokenizer.find_oovs)
        is_nested = any(field.fields for field in schema.root.fields)
        needed = (word for word in self.form.words if is_nested or word not in SHORT.objects)
        if lost := tokenizer.find_oovs(" ".join(needed)):
            raise ValueError(f"This model's vocabulary lacks {lost[0]!r}, which a record needs. Use another `model`.")
        self.layout = partial(Prompt.of, config.prefix), partial(prompt_length, tokenizer), config.max_source_length
        self.counts, self.example = {"labels": 0, "near": 0, "missing": 0}, ""

    def pairs(self, text: str, record: dict[str, Any], is_training: bool) -> Iterator[dict[str, str]]:
        entries = find_labels(self.schema, text, record)
        for leaf in missing(entries):
            self.example = self.example or f" (the first is {pointer(leaf.field.path)}, {str(leaf.value)[:60]!r})"
            leaf.span = nearest_span(text, str(leaf.value)) if leaf.field.kind == "string" else None
            self.counts["near"] += leaf.span is not None
        windows, read = record_windows(text, *self.layout), shown(text)
        parts = [within(entries, window.span) for window in windows]
        taught = {(leaf.field, leaf.span) for part in parts for leaf in leaves(part)}
        are_lost = [(leaf.field, leaf.span) not in taught for leaf in leaves(entries)]
        self.counts["labels"] += len(are_lost)
        self.counts["missing"] += sum(are_lost)
        for window, part in zip(windows, parts, strict=True):
            # A lost label may be anywhere, so no window of its text teaches that a record is empty, or at its end.
            if part or not (is_training and any(are_lost)):
                target = self.form.write(part, read)
                yield {"source": window.prompt.source, "target": target, OPEN: "yes" * any(are_lost)}


def nearest_span(text: str, label: str) -> Span | None:
    """The words that differ from a label by a few letters, as where a scan was misread or a labeller mistyped."""
    if len(letters(label)) < _FEWEST_LETTERS:
        return None
    at, offset, _ = SequenceMatcher(None, text.lower(), label.lower(), autojunk=False).find_longest_match()
    guess = at - offset, at - offset + len(label)
    words = word_spans(text)
    starts, ends = (
        nsmallest(_EDGES_TRIED, (word[side] for word in words), key=lambda edge: abs(edge - guess[side]))
        for side in (0, 1)
    )
    matcher = SequenceMatcher(None, b=letters(label), autojunk=False)

    def likeness(span: Span) -> float:
        matcher.set_seq1(letters(text[slice(*span)]))
        return matcher.ratio()

    start = max(starts, key=lambda start: likeness((start, ends[0])))
    best = max(((start, end) for end in ends), key=likeness)
    return best if likeness(best) >= _LEAST_LIKENESS else None


def for_a_vocabulary(rows: Dataset, schema: Schema) -> tuple[Dataset, str]:
    """What a new LSTM will read, as pairs with no targets, and the words that it must be able to write."""
    texts = ({"source": shown(row["source"]), "target": ""} for row in rows)
    return on_disk(in_batches(texts), "the vocabulary"), " ".join(short_form(schema).words)
