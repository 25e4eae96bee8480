"""The `pointer-extraction` pipeline: an answer is a span of its context, or None."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, tee
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from ..alignment.outputs import align_outputs
from ..alignment.words import word_spans
from ..constraints.source_span import SourceSpan
from ..engine.scores import log_probabilities
from ..inference.pipeline import OnBatch, Result, checked
from ..inference.settings import Settings
from ..loading.languages import any_target_language
from ..notes import Note
from ..output import Output
from .base import TaskPipeline
from .extraction_windows import Prompt, prompts
from .prompts import prompt_for
from .sentences import Span

DEFAULT_THRESHOLD = 0.1
NO_ANSWER = "unanswerable"
"""What a model writes for a question that its context doesn't answer."""
_DOUBT = 0.01
"""Added to that word's probability, so that a model that never learnt it still scores a likelier span higher."""
_SEARCH = {"num_beams": 4, "length_penalty": 0.0, "min_length": 0, "no_repeat_ngram_size": 0, "do_sample": False}
"""A search for the likeliest span. What a checkpoint stores is for writing of another kind."""


class _Answer(NamedTuple):
    score: float
    span: Span
    window: Span


class ExtractionPipeline(TaskPipeline):
    """Questions and contexts in, `{"answer", "start", "end", "score", "notes"}` out. See docs/extraction.md."""

    arguments = ("threshold",)

    def __call__(self, question: Any = None, context: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        if context is None and isinstance(question, Iterable) and not isinstance(question, str):
            is_one = isinstance(question, Mapping)
            rows = [question] if is_one else question
        else:
            is_one, rows = isinstance(question, str) and isinstance(context, str), _paired(question, context)
        results = list(self.stream(rows, **kwargs))
        return results[0] if is_one else results

    def stream(
        self, texts: Iterable[Any], batch_size: int | None = None, on_batch: OnBatch = None, **kwargs: Any
    ) -> Iterator[Result]:
        """Yield a result for each dict with a `question` and a `context`, in order."""
        settings = self._settings(kwargs | {"batch_size": batch_size})
        threshold = settings.task.get("threshold")
        threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise ValueError(f"`threshold` is {threshold!r}, but must be from 0 to 1.")
        return self._tallied(self._extracted(_pairs(texts), settings, float(threshold), on_batch), settings)

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        return [_SEARCH | {"prefix": prompt_for(self.model, "extraction")}, *super()._layers(call)]

    def _settings(self, call: Mapping[str, Any]) -> Settings:
        settings = super()._settings(call)
        # Transformers warns of a length penalty without beams.
        idle = {"length_penalty": None} if settings.generation["num_beams"] == 1 else {}
        return replace(
            settings,
            generation=settings.generation.overridden(idle),
            rules=(*settings.rules, _rule),
            restore=False,  # The source's own characters take the place of the model's.
        )

    def _extracted(
        self, pairs: Iterable[tuple[str, str]], settings: Settings, threshold: float, on_batch: OnBatch
    ) -> Iterator[Result]:
        def length(text: str) -> int:
            return len(self.tokenizer(text, verbose=False)["input_ids"])

        def windows(question: str, context: str) -> list[Prompt]:
            if not (question.strip() and context.strip()):
                return []
            return list(prompts(settings.prefix, question.strip(), context, length, settings.max_source_length))

        rows, ahead = tee((context, windows(question, context)) for question, context in pairs)
        # An empty row sends an empty text, so that a long run of them isn't read ahead at once.
        written = self._write(
            (prompt for _, each in ahead for prompt in each or [Prompt()]), replace(settings, prefix="")
        )
        for context, each in rows:
            yield _result(context, [output for (output,) in islice(written, len(each) or 1)], threshold)
            if on_batch:
                on_batch(1)

    def _forward(self, batch: dict[str, Any], **options: Any) -> dict[str, Any]:
        """Places and scores each window's answer, while the outputs still have the encoder's states."""
        written = super()._forward(batch, **options)
        outputs: list[Output] = written["outputs"]
        for output, prompt, score in zip(outputs, batch["sources"], self._scores(outputs), strict=True):
            spans = output.report.pop("spans_of")(output.ids)
            # The model's refusal is one even where the context has that word.
            if spans and output.text.casefold() != NO_ANSWER:
                start, end = spans[0] if len(spans) == 1 else self._looked_at(output, prompt, spans)
                shift = prompt.window[0]
                output.report["answer"] = _Answer(score, (start + shift, end + shift), prompt.window)
        return written

    def _scores(self, outputs: Sequence[Output]) -> list[float]:
        with any_target_language(self.tokenizer):
            refusal = self.tokenizer(text_target=NO_ANSWER, verbose=False)["input_ids"]
        answered = log_probabilities(self.model, outputs, [output.ids for output in outputs])
        refused = log_probabilities(self.model, outputs, [[output.ids[0], *refusal] for output in outputs])
        return (np.exp(answered) / (np.exp(answered) + np.exp(refused) + _DOUBT)).tolist()

    def _looked_at(self, output: Output, prompt: Prompt, spans: Sequence[Span]) -> Span:
        """Which of several equal spans the output came from."""
        (alignment,) = align_outputs(self.model, self.tokenizer, [output], "")
        in_prompt = [(prompt.place + start, prompt.place + end) for start, end in spans]
        return spans[int(np.argmax(alignment.shares((0, len(output.text)), in_prompt)))]


def _rule(tokenizer: Any, prompt: str, oovs: list[str]) -> SourceSpan:
    passage = cast(Prompt, prompt).passage
    return SourceSpan(tokenizer, passage, oovs, word_spans(passage), NO_ANSWER)


def _result(context: str, outputs: Sequence[Output], threshold: float) -> Result:
    """From the outputs of a context's windows."""
    found = [(output.report["answer"], output) for output in outputs if "answer" in output.report]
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
    lists = {}
    for name, texts in ("question", question), ("context", context):
        if isinstance(texts, Mapping | bytes) or not isinstance(texts, Iterable):
            raise ValueError(f"`{name}` is {texts!r:.60}. Pass a text, or a list of texts.")
        if not isinstance(texts, str):
            lists[name] = list(texts)
    if len(set(map(len, lists.values()))) > 1:
        raise ValueError(
            f"Got {len(lists['question'])} questions and {len(lists['context'])} contexts. "
            "Pass as many of each, or one string on either side."
        )
    one = {"question": question, "context": context}
    return (
        [one | dict(zip(lists, texts, strict=True)) for texts in zip(*lists.values(), strict=True)] if lists else [one]
    )


def _pairs(rows: Iterable[Any]) -> Iterator[tuple[str, str]]:
    def field(rows: Iterable[Any], name: str) -> Iterator[Any]:
        for number, row in enumerate(rows, 1):
            if not (isinstance(row, Mapping) and name in row):
                raise ValueError(f"Row {number} is {row!r:.60}. Pass a `question` and a `context`, or dicts with both.")
            yield row[name]

    first, second = tee(rows)
    questions, contexts = checked(field(first, "question"), "Question"), checked(field(second, "context"), "Context")
    return zip(questions, contexts, strict=True)
