"""Extraction with a schema: a model writes each window's record in one pass, and the windows are merged."""

import json
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..constraints.record import Member, RecordConstraint
from ..inference.generator import Generator, OnBatch
from ..inference.settings import Settings
from ..notes import Note
from ..output import Output
from ..records.entries import Entry
from ..records.flat import nested
from ..records.form import JSON, NUMBERED, SHORT, Form, short_form, shown
from ..records.placing import place
from ..records.result import result_of
from ..records.schema import Field, Schema, pointer, read_schema
from ..text.prompt import Prompt
from ..text.values import TYPED, Value, read_values
from ..text.words import Span, shifted
from .base import Result
from .extraction_windows import Window, windows, write_windows
from .record_prompts import ask_for_json, ask_questions, read_examples

_STOCK_THRESHOLD = 0.1
_STOCK_TOKENS = 5
"""A stock model doubts each token a little, so a longer value is scored as if it had so many."""
_LONGEST_OUTPUT, _TOKENS_A_FIELD = 2048, 16
_SCORED_TOKENS = 512
"""At a time. Each has a score for the whole vocabulary."""
_STOCK_WINDOW = 768
"""In tokens. A model that reads more at once lists less of it."""


class Plan(NamedTuple):
    """How a call's texts are read: `frame` is the prompt around an empty source, and `limit` a prompt's tokens."""

    form: Form
    frame: Prompt
    limit: int


def record_windows(
    text: str, prompt: Callable[[str], Prompt], length: Callable[[Prompt], int], limit: int, keeps_case: bool = False
) -> list[Window]:
    """Training cuts its rows in the same way."""
    read = text if keeps_case else shown(text)
    return list(windows(prompt, read, length, limit, "the schema and the examples")) if text.strip() else []


def stored_schema(model: Any) -> Schema | None:
    return _parsed(model.config.record_schema) if model.config.record_schema else None


def default_threshold(model: Any) -> float:
    return (model.config.record_threshold or 0.0) if model.config.record_schema else _STOCK_THRESHOLD


def record_search(model: Any, schema: Schema) -> dict[str, Any]:
    """The length is only a last resort, since the constraint ends every record."""
    longest = _LONGEST_OUTPUT + _TOKENS_A_FIELD * len(list(schema.root.leaves()))
    length = min(longest, (model.sizes.target_positions or math.inf) - 1)
    return {"num_beams": 1, "repetition_penalty": None, "max_new_tokens": length}


def plan_for(generator: Generator, schema: Schema, settings: Settings, given: Mapping[str, Any]) -> Plan:
    """`given` has the arguments of the pipeline and the call."""
    model, limit, unspellable = generator.model, settings.max_source_length, generator.tokenizer.find_oovs
    examples = read_examples(schema, given.get("examples") or ())
    if trained := stored_schema(model):
        _check_known(schema.root, trained.root)
        if examples:
            raise ValueError("This model was trained on its schema, and reads no `examples`. Leave them out.")
        return Plan(short_form(trained, unspellable), Prompt.of(settings.prefix, ""), limit)
    form, frame = (ask_for_json if generator.is_chat else ask_questions)(schema, examples, unspellable)
    frame = replace(frame, before=(given.get("prefix") or "") + frame.before)
    if given.get("max_source_length") is None:
        wanted = generator.length(frame) + min(limit * 3 // 4, _STOCK_WINDOW)
        limit = min(wanted, limit) if model.sizes.source_positions else wanted
    return Plan(form, frame, limit)


def extract_records(
    generator: Generator, texts: Iterator[str], settings: Settings, on_batch: OnBatch
) -> Iterator[Result]:
    for some in generator.windows(texts, settings):
        yield from _Extraction(generator, settings).results(some, on_batch)


class _Extraction:
    """Of a few texts, whose windows share batches."""

    def __init__(self, generator: Generator, settings: Settings) -> None:
        self.generator, self.plan = generator, settings.task["plan"]
        self.settings = replace(settings, rules=(self._rule,), max_source_length=self.plan.limit)
        self.kinds = {field.kind for field in self.plan.form.labels} & set(TYPED)
        self.values: dict[str, dict[str, list[Value]]] = {}
        """By a window's text. They are read from the whole text, which tells more of how it writes them."""

    def results(self, texts: list[str], on_batch: OnBatch) -> Iterator[Result]:
        unread = [self.generator.unreadable(text, "context") for text in texts]
        values = [
            {kind: read_values(text, kind, self.settings.task.get("language")) for kind in self.kinds} for text in texts
        ]
        rows = [
            [] if notes else self._windows(text, typed)
            for text, typed, notes in zip(texts, values, unread, strict=True)
        ]
        written = write_windows(self.generator, rows, self.settings, on_batch, self._inspect)
        for text, typed, row, notes, outputs in zip(texts, values, rows, unread, written, strict=True):
            entries = [
                entry.shifted(window.span)
                for window, output in zip(row, outputs, strict=True)
                for entry in output.report.get("entries", ())
            ]
            by_span = {kind: {value.span: value for value in found} for kind, found in typed.items()}
            result = result_of(self.settings.task["schema"], text, entries, by_span, self.settings.task["threshold"])
            yield result | {"notes": [*notes, *_losses(outputs), *result["notes"]]}

    def _windows(self, text: str, values: dict[str, list[Value]]) -> list[Window]:
        (form, frame, limit), length = self.plan, self.generator.length
        # A stock chat model reads capitals well, and would rather write a name with some.
        found = record_windows(text, lambda source: replace(frame, source=source), length, limit, form.marks is JSON)
        for prompt, span in found:
            self.values[prompt.source] = {kind: list(_inside(each, span)) for kind, each in values.items()}
        return found

    def _rule(self, tokenizer: Any, source: str, oovs: list[str]) -> RecordConstraint:
        return RecordConstraint(tokenizer, source, oovs, self.plan.form, self.values[source])

    def _inspect(self, outputs: list[Output]) -> None:
        waiting = sorted(outputs, key=lambda output: -len(output.ids))
        while waiting:
            size = _SCORED_TOKENS // len(waiting[0].ids) + 1
            some, waiting = waiting[:size], waiting[size:]
            for output, scores in zip(some, self.generator.token_log_probabilities(some), strict=True):
                output.report["entries"] = self._entries(output, [0.0, *scores])

    def _entries(self, output: Output, log_probabilities: list[float]) -> list[Entry]:
        constraint: RecordConstraint = output.report.pop("constraint")
        record, all_steps, output.report["is_whole"] = constraint.read(output.ids)
        steps, offsets = iter(all_steps), np.array(output.offsets)
        attention = cache(lambda: self.generator.pointer(output).weights)

        def entry(written: Member) -> Entry:
            if written.field.fields:
                return Entry(written.field, entries=list(map(entry, written.members)))
            own, places, weights = next(steps), written.places, []
            if len(places) > 1:
                mean = attention()[own.first - 1 : max(own.after - 1, own.first)].mean(0)
                weights = [mean[(offsets[:, 0] < end) & (start < offsets[:, 1])].sum() for start, end in places]
            # What follows an enum says nothing of it.
            chances = log_probabilities[own.chosen : max(own.after + bool(places), own.first + 1)]
            share = 1 if self.plan.form.marks is SHORT else min(_STOCK_TOKENS / len(chances), 1)
            score = math.exp(sum(chances) * share)
            return Entry(written.field, written.option, places=places, weights=weights, score=score)

        entries = list(map(entry, record.members))
        place(entries, output.prompt.source)
        task = self.settings.task
        return nested(task["schema"].root, entries, task["threshold"]) if self.plan.form.marks is NUMBERED else entries


def _inside(values: Sequence[Value], window: Span) -> Iterator[Value]:
    """With the window's offsets."""
    first, last = (bisect_left(values, edge, key=lambda value: value.span[0]) for edge in window)
    for value in values[first:last]:
        ways = [way for way in value.writings if window[0] <= way[0] and way[1] <= window[1]]
        yield value._replace(span=shifted([value.span], -window[0])[0], writings=shifted(ways, -window[0]))


def _losses(outputs: Sequence[Output]) -> list[Note]:
    """The first of each kind."""
    kinds = ("source_cut", "too_many_oovs")
    lost = [
        note for output in outputs for note in output.notes if note["kind"] in kinds or not output.report["is_whole"]
    ]
    return list({note["kind"]: note for note in reversed(lost)}.values())


def _check_known(asked: Field, trained: Field) -> None:
    known = {field.name: field for field in trained.fields}
    for field in asked.fields:
        twin = known.get(field.name)
        if not (
            twin and (twin.kind, twin.is_list) == (field.kind, field.is_list) and {*twin.options} == {*field.options}
        ):
            raise ValueError(
                f"This model was not trained on the field {pointer(field.path)} as the schema has it. "
                "Leave `schema` out to use the model's own, or train a model on this one."
            )
        _check_known(field, twin)


@lru_cache(maxsize=8)
def _parsed(text: str) -> Schema:
    return read_schema(json.loads(text))
