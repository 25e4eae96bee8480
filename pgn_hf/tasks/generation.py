"""The `pointer-generator` pipeline."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..alignment.explanation import Example
from ..inference.generator import OnBatch
from ..inference.guarding import write_guarded
from ..inference.settings import Settings
from ..output import Output
from ..text.messages import Turns, turns_of
from ..text.prompt import Prompt
from .base import Result, TaskPipeline, checked


class PointerGeneratorPipeline(TaskPipeline):
    """Texts in, `{"generated_text": ...}` out. With several sequences per text, each text gets a list.

    A chat model also takes a conversation in place of a text: a list of messages, of which the user's is the last.
    """

    arguments = ("reply_stream",)
    has_one_output = False

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        if not (self.generator.is_chat and isinstance(inputs, list) and inputs and isinstance(inputs[0], Mapping)):
            return super().__call__(inputs, **kwargs)
        (result,) = self.stream([inputs], **kwargs)
        return result if isinstance(result, list) else [result]

    def _checked(self, texts: Iterable[Any]) -> Iterator[Turns]:
        for number, text in enumerate(texts, 1):
            name, is_conversation = f"Text {number}", self.generator.is_chat and isinstance(text, list)
            turns = turns_of(text, name, "user") if is_conversation else [("user", text)]
            yield tuple((role, checked(content, name)) for role, content in turns)

    def _results(self, texts: Iterator[Turns], settings: Settings, on_batch: OnBatch) -> Iterator[Any]:
        for outputs in write_guarded(self.generator, _prompts(texts, settings), settings, on_batch):
            results = [_result(output, settings) for output in outputs]
            yield results if settings.sequences > 1 else results[0]

    def _examples(self, texts: Iterator[Turns], settings: Settings, on_batch: OnBatch) -> Iterator[list[Example]]:
        settings = replace(settings, trace=not self.model.config.no_copy, align=True)
        for outputs in write_guarded(self.generator, _prompts(texts, settings), settings, on_batch):
            yield [
                Example(each.alignment, each.trace, each.notes, each.read if each.is_cut else None) for each in outputs
            ]


def _prompts(conversations: Iterator[Turns], settings: Settings) -> Iterator[Prompt]:
    """The last message is the source, and the guards allow what any message says."""
    for turns in conversations:
        said = "\n\n".join(content for _, content in turns)
        yield replace(settings.prompt(turns[-1][1]), history=turns[:-1], original=said)


def _result(output: Output, settings: Settings) -> Result:
    result: Result = {"generated_text": output.text}
    if settings.trace:
        result["trace"] = output.trace
        if output.is_cut:
            result["source_truncated"] = True
    return result | (output.report if settings.notes else {}) | {"notes": output.notes}
