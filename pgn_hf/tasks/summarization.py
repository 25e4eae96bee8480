"""The `pointer-summarization` pipeline. docs/summarization.md describes it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..alignment.explanation import Example
from ..constraints.options import FAITHFUL
from ..inference.generator import OnBatch
from ..inference.guarding import write_guarded
from ..inference.settings import Settings
from ..modeling.generation_settings import GenerationSettings
from ..notes import note
from ..output import Output
from ..text.loops import loop_start
from ..text.words import stripped, word_spans
from .base import Result, TaskPipeline
from .prompts import is_trained_here, prompt_for, stored_for, tagged
from .summarization_parts import Passage, Splitter

_SHRINKING = 3
"""A part's summary may take a third of what the model reads, so each round leaves fewer parts."""
_FEW_WORDS = 5
"""A model can only add to so few words and signs."""
_AGAINST_LOOPS = {"no_repeat_ngram_size": 3, "num_beams": 4}


class SummarizationPipeline(TaskPipeline):
    """Texts of any length in, `{"summary_text": ..., "support": [...], "notes": [...]}` out."""

    def settings(self, **call: Any) -> Settings:
        return tagged(self.model, super().settings(**call), "summary")

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        # A model makes things up to fill a checkpoint's least length, so only a call's own counts.
        defaults: dict[str, Any] = {"prefix": prompt_for(self.model, "summarization"), "min_length": 0, **FAITHFUL}
        # T5 loops without this. The beams and lengths that it stores beside it would clash with a call's own.
        if not is_trained_here(self.model) and self.model.generation_config.no_repeat_ngram_size is None:
            defaults["no_repeat_ngram_size"] = stored_for(self.model, "summarization").get("no_repeat_ngram_size")
        return [defaults, *super()._layers(call)]

    def _results(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Result]:
        for summary in self._summaries(texts, settings, on_batch):
            yield {"summary_text": summary.text, "support": summary.support(), "notes": [*summary.notes]}

    def _examples(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        for summary in self._summaries(texts, settings, on_batch):
            yield [Example(summary.alignment(), notes=[*summary.notes], by_sentence=True)]

    def _summaries(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Passage]:
        splitter = self._splitter(settings)
        last = replace(settings, align=True)
        # The lengths asked for are those of the last summary. A part's gets the checkpoint's own limit.
        stored = self.generator.settings([]).generation.longest_output
        longest = min(stored or splitter.room, splitter.room // _SHRINKING)
        earlier = replace(last, generation=last.generation.overridden({"max_new_tokens": longest, "min_length": 0}))
        for window in self.generator.windows(texts, settings):
            wholes = dict(enumerate(map(Passage.whole, window)))
            done = {row: own for row, whole in wholes.items() if (own := self._unwritten(whole, settings.generation))}
            parts = {row: splitter.parts(whole) for row, whole in wholes.items() if row not in done}
            while long := {row: each for row, each in parts.items() if len(each) > 1}:
                written = iter(self._summarize([*chain(*long.values())], earlier))
                for row in long:
                    summaries = [summary.with_full_stop() for summary in islice(written, len(parts.pop(row)))]
                    if self._will_do(joined := Passage.joined(summaries), settings.generation):
                        done[row] = joined
                    else:
                        parts[row] = splitter.packed(summaries, fewest=2)
            if on_batch:
                on_batch(len(done))
            done |= zip(parts, self._summarize([*chain(*parts.values())], last, on_batch), strict=True)
            yield from (done[row] for row in wholes)

    def _unwritten(self, whole: Passage, generation: GenerationSettings) -> Passage | None:
        """The summary of a source that the model is not to see."""
        if notes := self.generator.unreadable(whole.text):
            return replace(whole.excerpt(0, 0), notes=notes)
        own = whole.excerpt(*stripped(whole.text, whole.origin))
        return own if len(word_spans(own.text)) <= _FEW_WORDS and self._fits(own.text, generation) else None

    def _will_do(self, joined: Passage, generation: GenerationSettings) -> bool:
        """Whether the parts' summaries are the source's together. If not, they are the next round's text."""
        if any(each["kind"] == "output_cut" for each in joined.notes) or len(joined.text) > len(joined.source):
            return False
        return self._fits(joined.text, generation, generation["min_new_tokens"] or generation["min_length"] or 0)

    def _fits(self, text: str, generation: GenerationSettings, shortest: int = 0) -> bool:
        return shortest <= self.generator.length(text, special=False) < (generation.longest_output or math.inf)

    def _summarize(self, passages: list[Passage], settings: Settings, on_batch: OnBatch = None) -> list[Passage]:
        prompts = [passage.prompt(settings) for passage in passages]
        outputs = [output for (output,) in write_guarded(self.generator, prompts, settings, on_batch)]
        looping = [row for row, output in enumerate(outputs) if loop_start(output.text, output.source) is not None]
        again = replace(settings, generation=settings.generation.overridden(_AGAINST_LOOPS))
        retries = write_guarded(self.generator, [prompts[row] for row in looping], again)
        for row, (output,) in zip(looping, retries, strict=True):
            outputs[row] = output
        return [self._summary(*each, settings.generation) for each in zip(passages, outputs, strict=True)]

    def _summary(self, passage: Passage, output: Output, generation: GenerationSettings) -> Passage:
        """The output without a loop, and without sentences that take it past its source's length."""
        summary, whole = passage.summarized(output), stripped(passage.text, (0, len(passage.text)))
        notes, end = [*summary.notes], len(output.text)
        if (loop := loop_start(output.text, output.source)) is not None:
            end = len(output.text[:loop].rstrip())
            notes.append(note("looped", "The model repeated itself in two tries, so the repeats were left out."))
        if end > (room := whole[1] - whole[0]):
            end = max((last for _, last in summary.sentences if last <= room), default=0)
            notes.append(note("shortened", "The model wrote more than the source has, so the rest was left out."))
        is_gone = not end and (output.text or output.has_note("left_out"))
        if is_gone or end < len(output.text):  # More tokens would not help, and what is gone needs no note.
            notes = [each for each in notes if each["kind"] != "output_cut" and (each["span"] or (0, 0))[1] <= end]
        if is_gone:  # So the source speaks for itself. A short first sentence may be a mere heading.
            sentences = [span for span in passage.sentences if len(word_spans(passage.text, *span)) > _FEW_WORDS]
            for span in [whole, *sentences] if output.text else sentences:
                if self._fits(passage.text[slice(*span)], generation):
                    notes.append(note("copied", "The source's own words stand as its summary."))
                    return replace(passage.excerpt(*span), notes=notes)
        return replace(summary.excerpt(0, end), notes=notes)

    def _splitter(self, settings: Settings) -> Splitter:
        taken = self.generator.length(settings.prompt(""))
        if settings.max_source_length - taken < 2 * _SHRINKING:
            raise ValueError(
                f"`max_source_length` is {settings.max_source_length} tokens and the prompt takes {taken}, "
                "which leaves too few for a text. Raise it, or shorten `prefix`."
            )
        return Splitter(lambda text: self.generator.length(text, special=False), settings.max_source_length - taken)
