"""A pipeline as a server uses it: rows and a request's options in, results or pages out."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from ...inference.explanation import explain
from ...tasks.base import TaskPipeline
from ...tasks.extraction import ExtractionPipeline
from ...tasks.generation import PointerGeneratorPipeline
from ...tasks.summarization import SummarizationPipeline
from ...tasks.translation.pipeline import TranslationPipeline
from ...text.languages import language_of
from . import protocol

_TRIAL = "This is a short text, to see that the model runs."


class Task(NamedTuple):
    pipeline: type[TaskPipeline]
    request: Any
    reply: Any
    trial: Any = _TRIAL


TASKS = {
    "generate": Task(
        PointerGeneratorPipeline,
        protocol.GenerationRequest,
        list[protocol.GenerationResult] | list[list[protocol.GenerationResult]],
    ),
    "translate": Task(TranslationPipeline, protocol.TranslationRequest, list[protocol.TranslationResult]),
    "summarize": Task(SummarizationPipeline, protocol.SummarizationRequest, list[protocol.SummarizationResult]),
    "extract": Task(
        ExtractionPipeline,
        protocol.ExtractionRequest,
        protocol.ExtractionResult | list[protocol.ExtractionResult],
        {"question": "What runs?", "context": _TRIAL},
    ),
}


class Service:
    """`options` are the server's arguments for each call, which a request's own override."""

    def __init__(self, name: str, pipeline: TaskPipeline, options: Mapping[str, Any]) -> None:
        self.name, self.task, self.pipeline = name, TASKS[name], pipeline
        self.options = {**options, "notes": True}

    def try_out(self) -> None:
        """Fail at the start, and not at each request, if the server's own options are wrong. It also warms up."""
        try:
            self.results({}, [self.task.trial])
        except ValueError as error:
            if self.name != "translate" or self.options.get("tgt_lang") or "`tgt_lang`" not in str(error):
                raise
            warnings.warn(f"Each request will have to name its language. {error}", stacklevel=2)

    def results(self, asked: Mapping[str, Any], rows: list[Any]) -> list[Any]:
        with self._call(asked) as options:
            return self.pipeline(rows, **options)

    def pages(self, asked: Mapping[str, Any], rows: list[Any]) -> list[str]:
        with self._call(asked) as options:
            return [explain(self.pipeline, row, **options).html for row in rows]

    @contextmanager
    def _call(self, asked: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        options = self._merged(asked)
        seed, device = options.pop("seed", None), self.pipeline.device
        devices = [] if device.type == "cpu" else [device]
        with (
            # A pipeline's warnings count the notes of a call's rows. Here each reply has its own.
            warnings.catch_warnings(action="ignore", category=UserWarning),
            # One client's seed must not settle what the next ones draw.
            torch.random.fork_rng(devices, enabled=seed is not None, device_type=device.type),
        ):
            if seed is not None:
                torch.manual_seed(seed)
            yield options

    def _merged(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        own = dict(self.options)
        positions = self.pipeline.model.sizes.target_positions
        for length, tokens in ("max_length", "max_new_tokens"), ("min_length", "min_new_tokens"):
            if length in asked:
                own.pop(tokens, None)
            for name in length, tokens:
                if positions and asked.get(name, 0) > positions:
                    raise ValueError(f"`{name}` is {asked[name]}, but this model writes at most {positions} tokens.")
        if "keep" in asked:
            asked = {**asked, "keep": [*own.get("keep", ()), *asked["keep"]]}
        if glossary := own.pop("glossary", None):
            languages = {language_of(code) for code in (own.get("tgt_lang"), asked.get("tgt_lang")) if code}
            if len(languages) < 2:
                asked = {**asked, "glossary": glossary | asked.get("glossary", {})}
        return own | dict(asked)
