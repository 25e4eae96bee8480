"""What the pipelines have in common: Transformers' interface around a `Generator`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..alignment.explanation import Example
from ..alignment.page.records import RecordExample
from ..engine.packing import check_int8
from ..inference.generator import Generator, OnBatch
from ..inference.settings import Settings
from ..loading.models import prepare
from ..notes import Tally
from .prompts import greedy

MAX_CHARACTERS = 1_000_000

Result = dict[str, Any]


class TaskPipeline(Pipeline):
    """A stock model is wrapped on the spot.

    The pipeline and each call take the fields of `Settings`, the constraints' options, the arguments of `generate` and
    the task's own `arguments`. docs/usage.md lists them.
    """

    arguments: ClassVar[tuple[str, ...]] = ()
    """They arrive in `Settings.task`."""
    has_one_output: ClassVar[bool] = True
    """Whether the task makes one result of several outputs, so that a call can't ask for more or for their trace."""

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **kwargs: Any) -> None:
        super().__init__(*prepare(model, tokenizer), **kwargs)
        self.generator = Generator(self.model, self.tokenizer, self.device)
        if kwargs.get("int8"):
            check_int8(self.model)

    def __call__(self, inputs: str | Iterable[str], **kwargs: Any) -> Any:
        if isinstance(inputs, str):
            (result,) = self.stream([inputs], **kwargs)
            return result if isinstance(result, list) else [result]
        if isinstance(inputs, Mapping):
            raise ValueError(f"Got a mapping with the keys {list(inputs)}. Pass a text, or a list of texts.")
        results = self.stream(inputs, **kwargs)
        return results if isinstance(inputs, Iterator) else list(results)

    def stream(
        self, texts: Iterable[Any], batch_size: int | None = None, on_batch: OnBatch = None, **kwargs: Any
    ) -> Iterator[Any]:
        """Yield results in input order, a window of batches at a time, and at the end warn of what they lost."""
        settings = self.settings(**kwargs, batch_size=batch_size)
        return self._tallied(self._results(self._checked(texts), settings, on_batch), settings)

    def examples(self, texts: Iterable[Any], on_batch: OnBatch = None, **kwargs: Any) -> list[Example | RecordExample]:
        """The rows of the page that `explain` makes."""
        settings = self.settings(**kwargs)
        tally, examples = self.generator.tally(settings), list[Example | RecordExample]()
        for of_text in self._examples(self._checked(texts), settings, on_batch):
            tally.add(note for example in of_text for note in example.notes)
            examples += of_text
        tally.warn()
        return examples

    def settings(self, **call: Any) -> Settings:
        """What a call with these arguments would run with."""
        decoding = greedy(self.model) if self.has_one_output else {}
        settings = self.generator.settings([decoding, *self._layers(call)], self.arguments)
        for name, is_asked in ("num_return_sequences", settings.sequences > 1), ("trace", settings.trace):
            if is_asked and self.has_one_output:
                raise ValueError(f"A task writes one result from several outputs. Leave out `{name}`.")
        return settings

    def tally(self, **call: Any) -> Tally:
        """For a caller that counts the notes of several calls together."""
        return self.generator.tally(self.settings(**call))

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Save the parts alone. A recorded custom pipeline would make `pipeline` ask everyone to trust remote code."""
        self.model.save_pretrained(save_directory, **kwargs)
        tokenizer = self.tokenizer.backbone_tokenizer if self.model.config.no_copy else self.tokenizer
        tokenizer.save_pretrained(save_directory)

    def _results(self, texts: Iterator[Any], settings: Settings, on_batch: OnBatch) -> Iterator[Any]:
        """The task itself. `on_batch` counts these texts, not their parts."""
        raise NotImplementedError

    def _examples(
        self, texts: Iterator[Any], settings: Settings, on_batch: OnBatch
    ) -> Iterator[Sequence[Example | RecordExample]]:
        raise NotImplementedError

    def _checked(self, texts: Iterable[Any]) -> Iterator[Any]:
        return (checked(text, f"Text {number}") for number, text in enumerate(texts, 1))

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        return [{"batch_size": self._batch_size, **self._forward_params}, call]

    def _tallied(self, results: Iterable[Any], settings: Settings) -> Iterator[Any]:
        tally = self.generator.tally(settings)
        for result in results:
            of_text = result if isinstance(result, list) else [result]
            # A task's results always have their notes. A plain output has them only if they were asked for.
            is_kept = self.has_one_output or settings.notes
            tally.add([note for each in of_text for note in (each["notes"] if is_kept else each.pop("notes"))])
            yield result
        tally.warn()

    # `Pipeline` demands these four. The Generator sorts texts into batches of its own, so all happens in `_forward`.

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        # The first call would use an iterator up.
        return {}, {name: tuple(value) if isinstance(value, Iterator) else value for name, value in kwargs.items()}, {}

    def preprocess(self, texts: list[Any], **options: Any) -> dict[str, Any]:
        return {"texts": texts, "options": options}

    def _forward(self, inputs: dict[str, Any], **options: Any) -> dict[str, Any]:
        return {"results": list(self.stream(inputs["texts"], **inputs["options"] | options))}

    def postprocess(self, outputs: dict[str, Any]) -> list[Any]:
        return outputs["results"]


def checked(text: Any, name: str) -> str:
    if not isinstance(text, str):
        raise ValueError(f"{name} is {text!r}, which is not a string.")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{name} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Split it up.")
    return text
