"""The `pointer-summarization` pipeline. docs/summarization.md describes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ..alignment.explanation import Example
from ..constraints.options import FAITHFUL
from ..inference.generator import OnBatch
from ..inference.settings import Settings
from ..modeling.generation_settings import GenerationSettings, settings_of
from ..notes import Note, is_loss, note
from ..output import Output
from ..text.names import unsupported_names
from ..text.prompt import Prompt
from ..text.words import word_spans
from .base import Result, TaskPipeline
from .prompts import is_trained_here, prompt_for, stored_for
from .summarization_parts import Passage, Splitter

_SHRINKING = 3
"""A part's summary may take a third of what the model reads, so each round leaves fewer parts."""
_FEW_WORDS = 5
_BEAMS = 4
_OF_READING = ("source_cut", "too_many_oovs")
"""The kinds of note that stay true of a source after the round that got them."""


@dataclass
class _Job:
    """One source: the parts that are still to be summarized, or else its summary."""

    parts: list[Passage]
    summary: Passage | None = None
    notes: list[Note] = field(default_factory=list)


class SummarizationPipeline(TaskPipeline):
    """Texts of any length in, `{"summary_text": ..., "support": [...], "notes": [...]}` out."""

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        defaults: dict[str, Any] = {"prefix": prompt_for(self.model, "summarization"), **FAITHFUL}
        # T5 loops without this. The beams and lengths that it stores beside it would clash with a call's own.
        if not is_trained_here(self.model) and self.model.generation_config.no_repeat_ngram_size is None:
            defaults["no_repeat_ngram_size"] = stored_for(self.model, "summarization").get("no_repeat_ngram_size")
        return [defaults, *super()._layers(call)]

    def _results(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        for summary, notes in self._summaries(texts, settings, on_batch):
            yield {"summary_text": str(summary), "support": summary.support(), "notes": notes}

    def _examples(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        for summary, notes in self._summaries(texts, settings, on_batch):
            yield [Example(summary.alignment(), notes=notes, by_sentence=True)]

    def _summaries(
        self, texts: Iterator[str], settings: Settings, on_batch: OnBatch
    ) -> Iterator[tuple[Passage, list[Note]]]:
        splitter = self._splitter(settings)
        last = replace(settings, align=True)
        earlier = replace(last, generation=self._of_a_part(settings.generation, splitter.room))
        for window in self.generator.windows(texts, settings):
            jobs = [self._job(text, splitter, settings) for text in window]
            while long := [job for job in jobs if job.summary is None and len(job.parts) > 1]:
                written = iter(self._outputs([part for job in long for part in job.parts], earlier))
                for job in long:
                    self._shorten(job, list(islice(written, len(job.parts))), splitter, last)

            short = [job for job in jobs if job.summary is None]
            if on_batch:
                on_batch(len(jobs) - len(short))
            for job, output in zip(short, self._outputs([job.parts[0] for job in short], last, on_batch), strict=True):
                job.summary = job.parts[0].summarized(output, full_stop=False)
                job.notes += output.notes
            for job in jobs:
                assert job.summary is not None
                yield job.summary, job.notes

    def _job(self, text: str, splitter: Splitter, settings: Settings) -> _Job:
        if notes := self.generator.unreadable(text):
            return _Job([], Passage.of("", text, (0, len(text)), {}), notes)
        return _job(text, splitter, settings.generation)

    def _write(self, passages: list[Passage], settings: Settings, on_batch: OnBatch = None) -> Iterator[list[Output]]:
        return self.generator.write([_prompt(passage, settings) for passage in passages], settings, on_batch)

    def _outputs(self, passages: list[Passage], settings: Settings, on_batch: OnBatch = None) -> list[Output]:
        generation = settings.generation
        if generation["do_sample"]:
            return [output for (output,) in self._write(passages, settings, on_batch)]
        # A beam that is ruled out makes room for another, which can beat a summary that was faithful already.
        # So the search is free at first, and the rules come in only where it broke one.
        outputs = [output for (output,) in self._write(passages, replace(settings, rules=()), on_batch)]
        broken = [row for row, output in enumerate(outputs) if not self._obeys(output.text, passages[row], settings)]
        # Greedy search mends a garbled name, but stays in the dead end of an invented one: `in the city of`.
        is_greedy = (generation["num_beams"] or 1) == 1
        stuck = {row for row in broken if is_greedy and _invents_a_name(outputs[row].text, passages[row].original)}
        beams = replace(settings, generation=generation.overridden({"num_beams": _BEAMS}))
        for rows, again in ([row for row in broken if row not in stuck], settings), (sorted(stuck), beams):
            for row, (output,) in zip(rows, self._write([passages[row] for row in rows], again), strict=True):
                outputs[row] = output
        return outputs

    def _obeys(self, text: str, passage: Passage, settings: Settings) -> bool:
        constraints = self.generator.constraints(_prompt(passage, settings), settings)
        return all(each.finish(text)[0] == text and not each.report(text).notes for each in constraints)

    def _shorten(self, job: _Job, outputs: Sequence[Output], splitter: Splitter, settings: Settings) -> None:
        """The parts' summaries are the source's if they will do together. If not, they are the next round's text."""
        summaries = [part.summarized(output, full_stop=True) for part, output in zip(job.parts, outputs, strict=True)]
        notes = [each for output in outputs for each in output.notes]
        lost = {each["kind"]: each for each in (*job.notes, *notes) if each["kind"] in _OF_READING}
        job.notes = list(lost.values())
        joined = Passage.joined(summaries)
        if (
            _is_as_long_as_asked(splitter.length(joined), settings.generation)
            and all(each["kind"] in _OF_READING for each in filter(is_loss, notes))
            and self._obeys(joined, joined, settings)
        ):
            job.summary, at = joined, 0
            for summary, output in zip(summaries, outputs, strict=True):
                at = joined.index(summary, at)
                job.notes += (_moved(each, at) for each in output.notes if not is_loss(each))
                at += len(summary)
        else:
            job.parts = splitter.packed(summaries, fewest=2)

    def _splitter(self, settings: Settings) -> Splitter:
        taken = self.generator.length(settings.prefix)
        if settings.max_source_length - taken < 2 * _SHRINKING:
            raise ValueError(
                f"`max_source_length` is {settings.max_source_length} tokens and the prefix takes {taken}, "
                "which leaves too few for a text. Raise it, or shorten `prefix`."
            )
        return Splitter(
            lambda text: self.generator.length(str(text), special=False), settings.max_source_length - taken
        )

    def _of_a_part(self, asked: GenerationSettings, room: int) -> GenerationSettings:
        """The lengths asked for are those of the last summary. A part's gets the checkpoint's own."""
        stored = settings_of(self.model, {})
        longest = min(stored.longest_output or room, room // _SHRINKING)
        return asked.overridden({"max_new_tokens": longest, "min_new_tokens": min(_shortest(stored), longest // 2)})


def _job(text: str, splitter: Splitter, generation: GenerationSettings) -> _Job:
    whole = Passage.whole(text)
    # A model can only add to a few words, and must make things up to reach a checkpoint's least length from far below.
    few = max(_FEW_WORDS, (generation["min_length"] or 0) // 2)
    length = splitter.length(text)
    if len(word_spans(text)) <= few and length < (generation.longest_output or 0) and not generation["min_new_tokens"]:
        lead = len(text) - len(text.lstrip())
        sentences = {(start - lead, end - lead): shares for (start, end), shares in whole.sentences.items()}
        return _Job([], Passage.of(text.strip(), text, whole.origin, sentences))
    return _Job(splitter.parts(whole) or [whole])


def _invents_a_name(text: str, source: str) -> bool:
    """Whether it has a name of which the source has not even one word."""
    return any(all(word not in source for word in name.split()) for name in unsupported_names(text, source))


def _prompt(passage: Passage, settings: Settings) -> Prompt:
    """Constraints get only the stretch that the passage stands for, so a round's read the source once between them."""
    return Prompt(str(passage), settings.prefix, original=passage.original)


def _shortest(generation: GenerationSettings) -> int:
    return generation["min_new_tokens"] or max((generation["min_length"] or 0) - 1, 0)


def _is_as_long_as_asked(length: int, generation: GenerationSettings) -> bool:
    return _shortest(generation) <= length < (generation.longest_output or length + 1)


def _moved(moved: Note, by: int) -> Note:
    return note(moved["kind"], moved["message"], moved["span"] and [edge + by for edge in moved["span"]])
