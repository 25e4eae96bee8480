"""The `pointer-generator` pipeline."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..alignment.explanation import Example
from ..inference.generator import OnBatch
from ..inference.guarding import write_guarded
from ..inference.settings import Settings
from ..output import Output
from .base import Result, TaskPipeline


class PointerGeneratorPipeline(TaskPipeline):
    """Texts in, `{"generated_text": ...}` out. With several sequences per text, each text gets a list."""

    has_one_output = False

    def _results(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[Any]:
        for outputs in write_guarded(self.generator, map(settings.prompt, texts), settings, on_batch):
            results = [_result(output, settings) for output in outputs]
            yield results if settings.sequences > 1 else results[0]

    def _examples(self, texts: Iterator[str], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        settings = replace(settings, trace=not self.model.config.no_copy, align=True)
        for outputs in write_guarded(self.generator, map(settings.prompt, texts), settings, on_batch):
            yield [
                Example(each.alignment, each.trace, each.notes, each.read if each.is_cut else None) for each in outputs
            ]


def _result(output: Output, settings: Settings) -> Result:
    result: Result = {"generated_text": output.text}
    if settings.trace:
        result["trace"] = output.trace
        if output.is_cut:
            result["source_truncated"] = True
    return result | (output.report if settings.notes else {}) | {"notes": output.notes}
