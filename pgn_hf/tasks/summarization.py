"""The `pointer-summarization` pipeline. docs/summarization.md describes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ..alignment.explanation import Example
from ..constraints.options import FAITHFUL
from ..inference.generator import OnBatch
from ..inference.guarding import write_guarded
from ..inference.settings import Settings
from ..modeling.generation_settings import GenerationSettings, settings_of
from ..notes import Note, note
from ..output import Output
from ..text.loops import loop_start
from ..text.words import shifted, stripped, word_spans
from .base import Result, TaskPipeline
from .prompts import is_trained_here, prompt_for, stored_for
from .summarization_parts import Passage, Splitter

_SHRINKING = 3
"""A part's summary may take a third of what the model reads, so each round leaves fewer parts."""
_FEW_WORDS = 5
"""A model can only add to so few words and signs."""
_AGAINST_LOOPS = {"no_repeat_ngram_size": 3, "num_beams": 4}
_LASTING = ("source_cut", "too_many_oovs", "left_out", "looped")
"""The kinds of note that stay true of a source after the round that got them."""

Summary = tuple[Passage, list[Note]]


@dataclass
class _Job:
    """One source: the parts that are still to be summarized, or else its summary."""

    parts: list[Passage]
    summary: Passage | None = None
    notes: list[Note] = field(default_factory=list)


class SummarizationPipeline(TaskPipeline):
    """Texts of any length in, `{"summary_text": ..., "support": [...], "notes": [...]}` out."""

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        # A model makes things up to fill a checkpoint's least length, so only a call's own counts.
        defaults: dict[str, Any] = {"prefix": prompt_for(self.model, "summarization"), "min_length": 0, **FAITHFUL}
        # T5 loops without this. The beams and lengths that it stores beside it would clash with a call's own.
        if not is_trained_here(self.model) and self.model.generation_config.no_repeat_ngram_size is None:
            defaults["no_repeat_ngram_size"] = stored_for(self.model, "summarization").get("no_repeat_ngram_size")
        return [defaults, *super()._layers(call)]

    def _results(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        for summary, notes in self._summaries(texts, settings, on_batch):
            yield {"summary_text": summary.text, "support": summary.support(), "notes": notes}

    def _examples(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        for summary, notes in self._summaries(texts, settings, on_batch):
            yield [Example(summary.alignment(), notes=notes, by_sentence=True)]

    def _summaries(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Summary]:
        splitter = self._splitter(settings)
        last = replace(settings, align=True)
        # The lengths asked for are those of the last summary. A part's gets the checkpoint's own limit.
        longest = min(settings_of(self.model, {}).longest_output or splitter.room, splitter.room // _SHRINKING)
        earlier = replace(last, generation=last.generation.overridden({"max_new_tokens": longest, "min_length": 0}))
        for window in self.generator.windows(texts, settings):
            jobs = [self._job(text, splitter, settings.generation) for text in window]
            while long := [job for job in jobs if job.summary is None and len(job.parts) > 1]:
                written = iter(self._summarize([part for job in long for part in job.parts], earlier))
                for job in long:
                    _shorten(job, list(islice(written, len(job.parts))), splitter, settings.generation)

            short = [job for job in jobs if job.summary is None]
            if on_batch:
                on_batch(len(jobs) - len(short))
            summaries = self._summarize([job.parts[0] for job in short], last, on_batch)
            for job, (summary, notes) in zip(short, summaries, strict=True):
                job.summary = summary
                job.notes += notes
            for job in jobs:
                assert job.summary is not None
                yield job.summary, job.notes

    def _job(self, text: str, splitter: Splitter, generation: GenerationSettings) -> _Job:
        whole = Passage.whole(text)
        if notes := self.generator.unreadable(text):
            return _Job([], whole.excerpt(0, 0), notes)
        if len(word_spans(text)) <= _FEW_WORDS and _is_short_enough(splitter.length(text), generation):
            return _Job([], whole.excerpt(*stripped(text, whole.origin)))
        return _Job(splitter.parts(whole) or [whole])

    def _summarize(self, passages: list[Passage], settings: Settings, on_batch: OnBatch = None) -> list[Summary]:
        prompts = [passage.prompt(settings.prefix) for passage in passages]
        outputs = [output for (output,) in write_guarded(self.generator, prompts, settings, on_batch)]
        looping = [row for row, output in enumerate(outputs) if loop_start(output.text, output.source) is not None]
        again = replace(settings, generation=settings.generation.overridden(_AGAINST_LOOPS))
        retries = write_guarded(self.generator, [prompts[row] for row in looping], again)
        for row, (output,) in zip(looping, retries, strict=True):
            outputs[row] = output
        return [self._summary(*each, settings.generation) for each in zip(passages, outputs, strict=True)]

    def _summary(self, passage: Passage, output: Output, generation: GenerationSettings) -> Summary:
        """The output without a loop, and without sentences that take it past its source's length."""
        summary, notes, end = passage.summarized(output), output.notes, len(output.text)
        if (loop := loop_start(output.text, output.source)) is not None:
            end = len(output.text[:loop].rstrip())
            notes.append(note("looped", "The model repeated itself in two tries, so the repeats were left out."))
        whole = stripped(passage.text, (0, len(passage.text)))
        if end > (room := whole[1] - whole[0]):
            end = max((last for _, last in summary.sentences if last <= room), default=0)
            notes.append(note("shortened", "The model wrote more than the source has, so the rest was left out."))
        is_gone = not end and (output.text or output.has_note("left_out"))
        if is_gone or end < len(output.text):  # More tokens would not help, and what is gone needs no note.
            notes = [each for each in notes if each["kind"] != "output_cut" and (each["span"] or (0, 0))[1] <= end]
        if not is_gone:
            return summary.excerpt(0, end), notes

        # Nothing of the model's is left, so the source speaks for itself. A short first sentence may be a mere heading.
        sentences = (span for span in passage.sentences if len(word_spans(passage.text, *span)) > _FEW_WORDS)
        for span in (whole, *sentences) if output.text else sentences:
            if _is_short_enough(self.generator.length(passage.text[slice(*span)], special=False), generation):
                return passage.excerpt(*span), [*notes, note("copied", "The source's own words stand as its summary.")]
        return summary.excerpt(0, 0), notes

    def _splitter(self, settings: Settings) -> Splitter:
        taken = self.generator.length(settings.prefix)
        if settings.max_source_length - taken < 2 * _SHRINKING:
            raise ValueError(
                f"`max_source_length` is {settings.max_source_length} tokens and the prefix takes {taken}, "
                "which leaves too few for a text. Raise it, or shorten `prefix`."
            )
        return Splitter(lambda text: self.generator.length(text, special=False), settings.max_source_length - taken)


def _shorten(job: _Job, written: Sequence[Summary], splitter: Splitter, generation: GenerationSettings) -> None:
    """The parts' summaries are the source's if they will do together. If not, they are the next round's text."""
    summaries = [summary.with_full_stop() for summary, _ in written]
    notes = [each for _, notes in written for each in notes]
    joined = Passage.joined(summaries)
    length, shortest = splitter.length(joined.text), generation["min_new_tokens"] or generation["min_length"] or 0
    is_cut = any(each["kind"] == "output_cut" for each in notes)
    if is_cut or length < shortest or not _is_short_enough(length, generation) or len(joined.text) > len(joined.source):
        job.parts = splitter.packed(summaries, fewest=2)
        job.notes = list({each["kind"]: each for each in (*job.notes, *notes) if each["kind"] in _LASTING}.values())
        return
    job.summary, at = joined, 0
    for summary, (_, notes) in zip(summaries, written, strict=True):
        at = joined.text.index(summary.text, at)
        job.notes += (
            note(each["kind"], each["message"], each["span"] and shifted([each["span"]], at)[0]) for each in notes
        )
        at += len(summary.text)


def _is_short_enough(length: int, generation: GenerationSettings) -> bool:
    return length < (generation.longest_output or length + 1)
