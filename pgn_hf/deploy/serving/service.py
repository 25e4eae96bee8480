"""A pipeline as a server uses it: rows and a request's options in, results or pages out."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from ...engine import turns
from ...inference.explanation import explain
from ...tasks.answering import AnsweringPipeline
from ...tasks.base import TaskPipeline
from ...tasks.extraction import ExtractionPipeline
from ...tasks.generation import PointerGeneratorPipeline
from ...tasks.summarization import SummarizationPipeline
from ...tasks.translation.pipeline import TranslationPipeline
from ...text.languages import language_of
from . import protocol

_TRIAL = "This is a short text, to see that the model runs."
_FEW_CALLS, _MANY_CALLS = 4, 32


class Task(NamedTuple):
    """`method` is that of Hugging Face's `InferenceClient`, or for a task that it lacks, the one that serves."""

    pipeline: type[TaskPipeline]
    method: str
    request: Any
    reply: Any
    trial: Any = _TRIAL


_Extracted = protocol.ExtractionResult | protocol.RecordResult
TASKS = {
    "generate": Task(
        PointerGeneratorPipeline,
        "text_generation",
        protocol.GenerationRequest,
        list[protocol.GenerationResult] | list[list[protocol.GenerationResult]],
    ),
    "translate": Task(
        TranslationPipeline, "translation", protocol.TranslationRequest, list[protocol.TranslationResult]
    ),
    "summarize": Task(
        SummarizationPipeline, "summarization", protocol.SummarizationRequest, list[protocol.SummarizationResult]
    ),
    "extract": Task(
        ExtractionPipeline,
        "question_answering",
        protocol.ExtractionRequest,
        _Extracted | list[_Extracted],
        {"question": "What runs?", "context": _TRIAL},
    ),
    "answer": Task(
        AnsweringPipeline,
        "chat_completion",
        protocol.AnsweringRequest,
        protocol.AnsweringResult | list[protocol.AnsweringResult],
        {"question": "What runs?", "documents": [_TRIAL]},
    ),
}


class Service:
    """`options` are the server's arguments for each call, which a request's own override."""

    def __init__(
        self, name: str, pipeline: TaskPipeline, options: Mapping[str, Any], model_name: str = "model"
    ) -> None:
        self.name, self.task, self.pipeline, self.model_name = name, TASKS[name], pipeline, model_name
        self.options = {**options, "notes": True}
        self.is_chat = pipeline.generator.is_chat
        self.max_calls = _MANY_CALLS if self.is_chat else _FEW_CALLS
        """A chat model's calls share their steps and memory."""
        schema = pipeline.settings(**self.options).task["schema"] if name == "extract" else None
        self.schema: dict[str, Any] | None = schema and json.loads(schema.json)
        """The server's own, or the checkpoint's."""
        if schema:
            self.options["schema"] = schema
            self.task = self.task._replace(method="chat_completion", trial=_TRIAL)
        self.own_task = f"This server's task is `{name}`, and InferenceClient's method for it is `{self.task.method}`."
        self._pipelines = {name: pipeline}

    def pipeline_for(self, task: str) -> Any:
        """Any task's, with the same model and engine."""
        if task not in self._pipelines:
            own = self.pipeline
            self._pipelines[task] = TASKS[task].pipeline(model=own.model, tokenizer=own.tokenizer, device=own.device)
            self._pipelines[task].generator = own.generator
        return self._pipelines[task]

    def try_out(self) -> None:
        """Fail at the start, and not at each request, if the server's own options are wrong. It also warms up."""
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self.results({}, [self.task.trial])
        except ValueError as error:
            if self.name != "translate" or self.options.get("tgt_lang") or "`tgt_lang`" not in str(error):
                raise
            warnings.warn(f"Each request will have to name its language. {error}", stacklevel=2)

    def results(self, asked: Mapping[str, Any], rows: list[Any]) -> list[Any]:
        with self.call(asked) as options:
            return self.pipeline(rows, **options)

    def pages(self, asked: Mapping[str, Any], rows: list[Any]) -> list[str]:
        with self.call(asked) as options:
            return [explain(self.pipeline, row, **options).html for row in rows]

    @contextmanager
    def call(self, asked: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The arguments for a pipeline, which is to run inside."""
        self.check_schema(asked.get("schema"))
        options = self._merged(asked)
        seed = options.pop("seed", None)
        with nullcontext() if seed is None else turns.seeded(seed, self.pipeline.device):
            yield options

    def check_schema(self, schema: Any) -> None:
        """Just to compile a short regular expression can take all memory, so a request may bring none."""
        if new := set(_patterns(schema)) - set(_patterns(self.schema)):
            raise ValueError(
                f"The schema has the `pattern` {min(new)!r:.60}, and a request can't set a regular expression. "
                "Leave it out, or start the server with this schema."
            )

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


def _patterns(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("pattern"), str):
        yield node["pattern"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _patterns(child)
