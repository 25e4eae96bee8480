"""The `pointer-generator` pipeline."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..engine.batches import in_batches
from ..engine.engine import Engine
from ..engine.products import check_int8
from ..loading.languages import languages
from ..loading.models import has_head, prepare
from ..modeling.backbones import backbone_config, sizes_of
from ..notes import Tally
from ..output import Output
from .settings import Settings, resolve
from .writing import unwritten, write

MAX_CHARACTERS = 1_000_000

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
        self._engine = Engine()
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
        sources = iter(sources)
        while window := list(islice(sources, settings.window)):
            texts = [text for text in window if text.strip()]
            if on_batch:
                on_batch(len(window) - len(texts))
            written = iter(self._write_together(texts, settings, on_batch))
            for source in window:
                yield next(written) if source.strip() else unwritten(self.tokenizer, source, settings)

    def _write_together(self, texts: list[str], settings: Settings, on_batch: OnBatch) -> list[list[Output]]:
        def run(rows: list[int]) -> list[Output]:
            done = self.forward(self.preprocess([texts[row] for row in rows], settings=settings))["outputs"]
            return [replace(output, encoder_states=None, attention=None) for output in done]

        outputs: list[list[Output]] = [[] for _ in texts]
        lengths = list(map(len, self._tokenize(texts, settings)["input_ids"] if len(texts) > 1 else texts))
        sizes = sizes_of(backbone_config(self.model))
        limits = self.device, settings.batch_size, sizes.layers * sizes.state_width
        for rows, written in in_batches(run, lengths, settings.generation, *limits):
            for number, output in enumerate(written):
                outputs[rows[number // settings.sequences]].append(output)
            if on_batch:
                on_batch(len(rows))
        return outputs

    def _tokenize(self, texts: list[str], settings: Settings, **options: Any) -> Any:
        with languages(self.tokenizer, settings.src_lang, None):
            prefixed = [settings.prefix + text for text in texts]
            return self.tokenizer(
                prefixed, truncation=True, max_length=settings.max_source_length, verbose=False, **options
            )

    def preprocess(self, texts: list[str], settings: Settings | None = None, **options: Any) -> dict[str, Any]:
        settings = settings or self._settings(options)
        batch = self._tokenize(
            texts, settings, padding=True, return_tensors="pt", return_truncated=True, return_offsets_mapping=True
        )
        return {**batch, "sources": texts, "settings": settings}

    def _forward(self, batch: dict[str, Any], **options: Any) -> dict[str, Any]:
        settings: Settings = batch["settings"]
        if options:
            settings = replace(settings, generation=settings.generation.overridden(options))
        outputs = write(self.model, self._engine, self.tokenizer, batch, settings)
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
