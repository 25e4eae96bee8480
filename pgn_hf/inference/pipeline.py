"""The `pointer-generator` pipeline."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..engine.tuning import Tuner
from ..loading.languages import languages
from ..loading.models import has_head, prepare
from ..notes import Tally
from ..output import Output
from .settings import Settings, resolve
from .writing import unwritten, write

MAX_CHARACTERS = 1_000_000
_BATCHES_SORTED_TOGETHER = 16

Result = dict[str, Any]
OnBatch = Callable[[int], object] | None
"""Gets the number of texts that each batch has finished."""


class PointerGeneratorPipeline(Pipeline):
    """Texts in, `{"generated_text": ...}` out. A stock encoder-decoder is wrapped on the spot.

    The pipeline and each call take the fields of `Settings`, the constraints' options and the arguments of `generate`.
    docs/usage.md lists them. With several sequences per text, each text gets a list.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **kwargs: Any) -> None:
        super().__init__(*prepare(model, tokenizer), **kwargs)
        self._tuner = Tuner()

    def __call__(self, inputs: str | Iterable[str], **kwargs: Any) -> Any:
        if isinstance(inputs, str):
            (result,) = self.stream([inputs], **kwargs)
            return result if isinstance(result, list) else [result]
        if isinstance(inputs, Mapping):
            raise ValueError(f"Got a mapping with the keys {list(inputs)}. Pass a text, or a list of texts.")
        results = self.stream(inputs, **kwargs)
        return results if isinstance(inputs, Iterator) else list(results)

    def stream(
        self, texts: Iterable[str], batch_size: int | None = None, on_batch: OnBatch = None, **kwargs: Any
    ) -> Iterator[Any]:
        """Yield results in input order, a window of batches at a time, and at the end warn of what they lost."""
        settings = self._settings(kwargs | {"batch_size": batch_size})
        tally = self._tally(settings)
        for outputs in self._write(checked(texts), settings, on_batch):
            tally.add(note for output in outputs for note in output.notes)
            results = self.postprocess({"outputs": outputs, "settings": settings})
            yield results if settings.sequences > 1 else results[0]
        tally.warn()

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        # The first call would use an iterator up.
        return {}, {name: tuple(value) if isinstance(value, Iterator) else value for name, value in kwargs.items()}, {}

    def _layers(self, call: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        return [{"batch_size": self._batch_size, **self._forward_params}, call]

    def _settings(self, call: Mapping[str, Any]) -> Settings:
        return resolve(self.model, self.tokenizer, self._layers(call))

    def _tally(self, settings: Settings) -> Tally:
        return Tally(max_source_length=settings.max_source_length, max_oovs=self.tokenizer.max_oovs)

    def _write(self, sources: Iterable[str], settings: Settings, on_batch: OnBatch = None) -> Iterator[list[Output]]:
        """Each source's outputs, in order. Sources of a like length share a batch."""
        sources, size = iter(sources), settings.batch_size
        while window := list(islice(sources, size * _BATCHES_SORTED_TOGETHER)):
            order = sorted((row for row, text in enumerate(window) if text.strip()), key=lambda row: -len(window[row]))
            if on_batch:
                on_batch(len(window) - len(order))
            outputs: dict[int, list[Output]] = {}
            twin = self._tuner.twin(self.model) if settings.tuned else None
            for start in range(0, len(order), size):
                rows = order[start : start + size]
                batch = self.preprocess([window[row] for row in rows], settings=settings)
                done = self.forward(batch, twin=twin)["outputs"]
                written = (replace(output, encoder_states=None, attention=None) for output in done)
                for row in rows:
                    outputs[row] = list(islice(written, settings.sequences))
                if on_batch:
                    on_batch(len(rows))
            for row, source in enumerate(window):
                yield outputs.get(row) or unwritten(self.tokenizer, source, settings)

    def preprocess(self, texts: list[str], settings: Settings | None = None, **options: Any) -> dict[str, Any]:
        settings = settings or self._settings(options)
        with languages(self.tokenizer, settings.src_lang, None):
            batch = self.tokenizer(
                [settings.prefix + text for text in texts],
                padding=True,
                truncation=True,
                max_length=settings.max_source_length,
                return_tensors="pt",
                return_truncated=True,
                return_offsets_mapping=True,
                verbose=False,
            )
        return {**batch, "sources": texts, "settings": settings}

    def _forward(self, batch: dict[str, Any], twin: PreTrainedModel | None = None, **options: Any) -> dict[str, Any]:
        settings: Settings = batch["settings"]
        if options:
            settings = replace(settings, generation=settings.generation.overridden(options))
        outputs = write(self.model, twin or self.model, self.tokenizer, batch, settings)
        return {"outputs": outputs, "settings": settings}

    def postprocess(self, outputs: dict[str, Any]) -> list[Result]:
        return [_result(output, outputs["settings"]) for output in outputs["outputs"]]

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Save the parts alone. A recorded custom pipeline would make `pipeline` ask everyone to trust remote code."""
        self.model.save_pretrained(save_directory, **kwargs)
        tokenizer = self.tokenizer if has_head(self.model.config) else self.tokenizer.backbone_tokenizer
        tokenizer.save_pretrained(save_directory)


def _result(output: Output, settings: Settings) -> Result:
    result: Result = {"generated_text": output.text}
    if settings.trace:
        result["trace"] = output.trace
        if any(note["kind"] == "source_cut" for note in output.notes):
            result["source_truncated"] = True
    return result | output.report | {"notes": output.notes} if settings.notes else result


def checked(texts: Iterable[Any], name: str = "Text") -> Iterator[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise ValueError(f"{name} {number} is {text!r}, which is not a string.")
        if len(text) > MAX_CHARACTERS:
            raise ValueError(
                f"{name} {number} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Split it up."
            )
        yield text
