"""The `pointer-extraction` pipeline: an answer, or each value of a record, is a span of its context, or None."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import tee
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..alignment.page.records import RecordExample
from ..constraints.source_span import SourceSpan
from ..engine.closing import EndAtQuote
from ..inference.generator import OnBatch
from ..inference.settings import Settings
from ..notes import Note, note
from ..output import Output
from ..records.schema import Schema, read_schema
from ..text.frequencies import guess_language
from ..text.words import Span, shifted, word_spans
from .base import Result, TaskPipeline, checked
from .extraction_windows import Window, windows, write_windows
from .prompts import PROMPTS, greedy, is_trained_here, prompt_for, starts_replies
from .records import default_threshold, extract_records, plan_for, record_search, stored_schema

DEFAULT_THRESHOLD = 0.55
"""Above one half, so that a model that would rather refuse is never overruled."""
NO_ANSWER = "unanswerable"
"""What a model writes for a question that its context doesn't answer."""
_DOUBT = 0.001
"""Added to that word's probability, so that a model that never learnt it still scores a likelier span higher."""
_FOREIGN_REFUSAL = 1 / 3
"""What FLAN-T5's refusal counts for outside English, where it doubts even a plain answer."""
_SEARCH = {"num_beams": 4, "length_penalty": 0.0, "min_length": 0, "no_repeat_ngram_size": 0, "do_sample": False}
"""A search for the likeliest span. What a checkpoint stores is for writing of another kind."""
_REPLY = 'The answer to the question "{question}" is "'
"""How a chat model's reply is started. Left to itself it writes a sentence, whose first words would be the span."""
_NO_QUESTION = "A `schema`, or a model that was trained on one, takes no question. Pass only `context`."


class _Answer(NamedTuple):
    score: float
    span: Span
    window: Span


class ExtractionPipeline(TaskPipeline):
    """Questions and contexts in, `{"answer", "start", "end", "score", "notes"}` out. See docs/extraction.md.

    With a schema, contexts in, `{"record", "spans", "scores", "notes"}` out. See docs/records.md.
    """

    arguments = ("threshold", "schema", "examples")

    def __call__(self, question: Any = None, context: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        if schema := self._schema(kwargs):
            kwargs["schema"] = schema
            if question is not None and context is not None:
                raise ValueError(_NO_QUESTION)
            texts = question if context is None else context
            if isinstance(texts, bytes) or not isinstance(texts, Iterable):
                raise ValueError(f"`context` is {texts!r:.60}. Pass a text, or a list of texts.")
            is_one = isinstance(texts, str | Mapping)
            rows = [texts] if is_one else texts
        elif context is None and isinstance(question, Iterable) and not isinstance(question, str):
            is_one = isinstance(question, Mapping)
            rows = [question] if is_one else question
        else:
            is_one, rows = isinstance(question, str) and isinstance(context, str), _paired(question, context)
        results = list(self.stream(rows, **kwargs))
        return results[0] if is_one else results

    def settings(self, **call: Any) -> Settings:
        schema, given = self._schema(call), self._given(call)
        settings = super().settings(**call | {"schema": schema})
        if (threshold := settings.task.get("threshold")) is None:
            threshold = default_threshold(self.model) if schema else DEFAULT_THRESHOLD
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise ValueError(f"`threshold` is {threshold!r}, but must be from 0 to 1.")
        task: dict[str, Any] = {"threshold": float(threshold), "schema": schema}
        # Transformers warns of a length penalty without beams.
        search: dict[str, Any] = {"length_penalty": None} if settings.generation["num_beams"] == 1 else {}
        if schema:
            task |= {"plan": plan_for(self.generator, schema, settings, given), "language": given.get("language")}
        elif "examples" in given:
            raise ValueError("`examples` are texts with their records. Pass a `schema` too.")
        else:
            settings = replace(settings, rules=(*settings.rules, _rule))
            if starts_replies(self.model):
                processors = settings.generation["logits_processor"] or []
                search["logits_processor"] = [*processors, EndAtQuote(self.tokenizer)]
                settings = replace(settings, reply=_REPLY)
        # The source's own characters take the place of the model's, so nothing needs restoring.
        return replace(settings, generation=settings.generation.overridden(search), task=task, restore=False)

    def _given(self, call: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in (*self._forward_params.items(), *call.items()) if value is not None}

    def _schema(self, call: Mapping[str, Any]) -> Schema | None:
        given = self._given(call)
        return read_schema(given["schema"]) if "schema" in given else stored_schema(self.model)

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        schema = self._schema(call)
        own = record_search(self.model, schema) if schema else {"prefix": prompt_for(self.model, "extraction")}
        return [greedy(self.model) | _SEARCH | own, *super()._layers(call)]

    def _checked(self, texts: Iterable[Any]) -> Iterator[Any]:
        """What a row must be depends on the settings."""
        return iter(texts)

    def _results(self, texts: Iterator[Any], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        if settings.task["schema"]:
            return extract_records(self.generator, _contexts(texts), settings, on_batch)
        return self._answers(_pairs(texts), settings, on_batch)

    def _answers(self, texts: Iterator[tuple[str, str]], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        generator = self.generator
        for pairs in generator.windows(texts, settings, lambda pair: len(pair[1])):
            unread = [
                generator.unreadable(context, "context") or generator.unreadable(asked, "question")
                for asked, context in pairs
            ]
            rows = [[] if notes else self._windows(*pair, settings) for pair, notes in zip(pairs, unread, strict=True)]
            score = partial(self._place_and_score, settings=settings)
            written = write_windows(generator, rows, settings, on_batch, score)
            for (_, context), row, notes, outputs in zip(pairs, rows, unread, written, strict=True):
                result = _result(context, row, outputs, settings.task["threshold"])
                yield result | {"notes": notes + result["notes"]}

    def _examples(self, texts: Iterator[Any], settings: Settings, on_batch: OnBatch) -> Iterator[list[RecordExample]]:
        rows, ahead = tee(texts)
        results = self._results(ahead, settings, on_batch)
        if settings.task["schema"]:
            for context, result in zip(_contexts(rows), results, strict=True):
                yield [RecordExample(context, result["record"], result["spans"], result["scores"], result["notes"])]
            return
        for (question, context), result in zip(_pairs(rows), results, strict=True):
            answer, score, notes = result["answer"], result["score"], result["notes"]
            spans = {"/answer": (result["start"], result["end"])} if answer else {}
            notes += [] if answer else [note("score", f"{score:.2f}, so there is no answer.")]
            yield [RecordExample(context, {"answer": answer}, spans, {"/answer": score}, notes, question)]

    def _windows(self, question: str, context: str, settings: Settings) -> list[Window]:
        if not (question.strip() and context.strip()):
            return []
        prompt = partial(settings.prompt, question=question.strip())
        name = f"the question {question.strip()[:40]!r}"
        return list(windows(prompt, context, self.generator.length, settings.max_source_length, name))

    def _place_and_score(self, outputs: list[Output], settings: Settings) -> None:
        is_flan = settings.prefix == PROMPTS["flan-t5"]["extraction"] and not is_trained_here(self.model)
        ends = EndAtQuote(self.tokenizer).ids if settings.reply else ()
        chances = (np.exp(self.generator.log_probabilities(outputs, text, ends)).tolist() for text in (None, NO_ANSWER))
        for output, answered, refused in zip(outputs, *chances, strict=True):
            if is_flan and guess_language(output.source) not in ("en", None):
                # It would often put such an answer into English, so the span's own probability says little.
                answered, refused = 1 - refused, refused * _FOREIGN_REFUSAL
            score = answered / (answered + refused + _DOUBT)
            spans = output.report.pop("spans_of")(output.ids)
            # The model's refusal is one even where the context has that word.
            if spans and output.text.casefold() != NO_ANSWER:
                output.report["answer"] = score, spans[0] if len(spans) == 1 else self._pointed_at(output, spans)

    def _pointed_at(self, output: Output, spans: Sequence[Span]) -> Span:
        """Which of several equal spans the output came from."""
        (alignment,) = self.generator.align_outputs([output])
        return spans[int(np.argmax(alignment.shares((0, len(output.text)), spans)))]


def _pairs(rows: Iterable[Any]) -> Iterator[tuple[str, str]]:
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, Mapping) and "question" in row and "context" in row):
            raise ValueError(f"Row {number} is {row!r:.60}. Pass a `question` and a `context`, or dicts with both.")
        yield checked(row["question"], f"Question {number}"), checked(row["context"], f"Context {number}")


def _contexts(rows: Iterable[Any]) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) and row.get("question") is not None:
            raise ValueError(f"Row {number}: {_NO_QUESTION}")
        yield checked(row.get("context", row) if isinstance(row, Mapping) else row, f"Context {number}")


def _rule(tokenizer: Any, passage: str, oovs: list[str]) -> SourceSpan:
    return SourceSpan(tokenizer, passage, oovs, word_spans(passage), NO_ANSWER)


def _result(context: str, row: Sequence[Window], outputs: Sequence[Output], threshold: float) -> Result:
    """From the outputs of a context's windows."""
    found = []
    for window, output in zip(row, outputs, strict=True):
        if "answer" in output.report:
            score, span = output.report["answer"]
            found.append((_Answer(score, shifted([span], window.span[0])[0], window.span), output))
    score = max((answer.score for answer, _ in found), default=0.0)
    if not found or score < threshold:
        # Without any answer, the length limit may be what kept a model from one.
        notes = _notes(outputs, "source_cut") + _notes([] if found else outputs, "output_cut")
        return {"answer": None, "start": None, "end": None, "score": score, "notes": notes}
    best, output = max(found, key=lambda each: each[0].score)
    start, end = best.span
    if start == best.window[0] or end == best.window[1]:
        # The window may have cut the answer short, and then its neighbour has all of it.
        around = [each for each in found if each[0].span[0] <= start and end <= each[0].span[1]]
        best, output = max(around, key=lambda each: each[0].span[1] - each[0].span[0])
    start, end = _whole_words(context, best.span)
    notes = _notes(outputs, "source_cut") + _notes([output], "output_cut")
    return {"answer": context[start:end], "start": start, "end": end, "score": score, "notes": notes}


def _notes(outputs: Sequence[Output], kind: str) -> list[Note]:
    return [note for output in outputs for note in output.notes if note["kind"] == kind][:1]


def _whole_words(text: str, span: Span) -> Span:
    """With the letters that a model skipped, or that a limit cut off."""
    words = [(start, end) for start, end in word_spans(text) if start < span[1] and span[0] < end] or [span]
    return words[0][0], words[-1][1]


def _paired(question: Any, context: Any) -> list[dict[str, Any]]:
    """One text on either side goes with each on the other."""
    sides = {"question": question, "context": context}
    for name, texts in sides.items():
        if isinstance(texts, Mapping | bytes) or not isinstance(texts, Iterable):
            raise ValueError(f"`{name}` is {texts!r:.60}. Pass a text, or a list of texts.")
    lists = {name: list(texts) for name, texts in sides.items() if not isinstance(texts, str)}
    if len(set(map(len, lists.values()))) > 1:
        raise ValueError(
            f"Got {len(lists['question'])} questions and {len(lists['context'])} contexts. "
            "Pass as many of each, or one string on either side."
        )
    count = max(map(len, lists.values()), default=1)
    return [sides | {name: texts[at] for name, texts in lists.items()} for at in range(count)]
