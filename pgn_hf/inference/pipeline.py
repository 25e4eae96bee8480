"""The `pointer-generator` pipeline."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from transformers import BatchEncoding, Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from .loading import has_head, prepare
from .trace import Tracer
from .tuning import Tuner, with_drafting
from .verbatim import VerbatimLogitsProcessor, take_settings

DEFAULT_BATCH_SIZE = 8
MAX_CHARACTERS = 1_000_000
_BATCHES_SORTED_TOGETHER = 16

Result = dict[str, Any]


class PointerGeneratorPipeline(Pipeline):
    """Texts in, `{"generated_text": ...}` out. A stock encoder-decoder is wrapped on the spot.

    A call takes `batch_size`, `prefix`, `max_source_length`, the guard's `verbatim`, `verbatim_terms` and
    `verbatim_separators`, and the arguments of `generate`. With several sequences per text, each text gets a list.
    An empty text gives an empty output. `trace=True` adds each output's copy trace. `tuned=False` does without
    the tuned CPU path, and without its second copy of the weights.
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
        self,
        texts: Iterable[str],
        batch_size: int | None = None,
        on_batch: Callable[[int], object] | None = None,
        **kwargs: Any,
    ) -> Iterator[Any]:
        """Yield results in input order, a window of batches at a time. `on_batch` gets each finished batch's size."""
        batch_size = next(size for size in (batch_size, self._batch_size, DEFAULT_BATCH_SIZE) if size is not None)
        if batch_size < 1:
            raise ValueError(f"batch_size is {batch_size}, but must be 1 or more.")
        reading, decoding, _ = self._sanitize_parameters(**kwargs)
        reading, decoding = self._preprocess_params | reading, self._forward_params | decoding
        verbatim, tuned = take_settings(decoding), decoding.pop("tuned", True)
        sequences = self._setting("num_return_sequences", decoding) or 1
        tracer = self._tracer(reading, decoding) if reading.get("trace") else None
        losses: Counter[str] = Counter()
        numbered, total = (_checked(number, text) for number, text in enumerate(texts, 1)), 0
        while window := list(islice(numbered, batch_size * _BATCHES_SORTED_TOGETHER)):
            results = [[_empty_result(bool(tracer)) for _ in range(sequences)] for _ in window]
            order = sorted((row for row, text in enumerate(window) if text.strip()), key=lambda row: -len(window[row]))
            if on_batch:
                on_batch(len(window) - len(order))
            twin = self._tuner.twin(self.model) if tuned else None
            for start in range(0, len(order), batch_size):
                rows = order[start : start + batch_size]
                sources = [window[row] for row in rows]
                batch = self.preprocess(sources, **reading)
                guard = self._guard(sources, batch, verbatim, decoding)
                outputs = self.forward(batch, **decoding, guard=guard, twin=twin)
                plain = self.postprocess(outputs)
                written = iter(tracer(sources, outputs, plain) if tracer else plain)
                losses += self._losses(outputs, reading, decoding)
                for row, was_cut in zip(rows, batch["source_truncated"].tolist(), strict=True):
                    note = {"source_truncated": True} if tracer and was_cut else {}
                    results[row] = [result | note for result in islice(written, sequences)]
                if on_batch:
                    on_batch(len(rows))
            total += len(window)
            yield from (result if sequences > 1 else result[0] for result in results)
        for message, count in losses.items():
            warnings.warn(f"{count} of {total} {message}", stacklevel=2)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        reading = {key: kwargs.pop(key, None) for key in ("prefix", "max_source_length", "trace")}
        if kwargs.get("max_length", 0) is None:
            del kwargs["max_length"]
        if isinstance(kwargs.get("verbatim_terms"), Iterator):  # The first call would use it up.
            kwargs["verbatim_terms"] = tuple(kwargs["verbatim_terms"])
        return {key: value for key, value in reading.items() if value is not None}, kwargs, {}

    def preprocess(
        self, texts: list[str], prefix: str | None = None, max_source_length: int | None = None, trace: bool = False
    ) -> Any:
        config = self.model.config
        return self.tokenizer(
            [(config.prefix if prefix is None else prefix) + text for text in texts],
            padding=True,
            truncation=True,
            max_length=config.max_source_length if max_source_length is None else max_source_length,
            return_tensors="pt",
            return_truncated=True,
            return_offsets_mapping=trace,
            verbose=False,
        )

    def _guard(self, sources: list[str], batch: BatchEncoding, settings: Any, options: dict[str, Any]) -> Any:
        blocking = self._setting("no_repeat_ngram_size", options)
        return settings and VerbatimLogitsProcessor(
            self.tokenizer, sources, source_oovs=batch["source_oovs"], no_repeat_ngram_size=blocking, **settings
        )

    def _forward(self, batch: BatchEncoding, guard: Any = None, twin: Any = None, **options: Any) -> dict[str, Any]:
        if guard:  # It blocks n-grams itself, and spares those inside a value.
            options |= {
                "logits_processor": [*(options.get("logits_processor") or []), guard],
                "no_repeat_ngram_size": 0,
            }
        if options.get("max_length"):
            options.setdefault("max_new_tokens", None)
        if self._setting("stop_strings", options):
            if self.tokenizer.find_oovs("abcdef"):  # Transformers spells this word to learn how tokens join.
                raise ValueError(
                    "stop_strings doesn't work with a vocabulary of whole words. Pass eos_token_id instead."
                )
            options.setdefault("tokenizer", self.tokenizer.backbone_tokenizer)
        inputs = {key: batch[key] for key in ("input_ids", "attention_mask")}
        model, asked = self.model if twin is None else twin, self._setting("num_draft_tokens", options)
        options = with_drafting(model, batch["input_ids"], model is not self.model, asked, options)
        output = model.generate(**inputs, **options | {"return_dict_in_generate": True})
        return {**batch, "sequences": output.sequences, "guard": guard}

    def postprocess(self, outputs: dict[str, Any]) -> list[Result]:
        texts = self.tokenizer.batch_decode(
            outputs["sequences"], source_oovs=outputs["source_oovs"], skip_special_tokens=True
        )
        if outputs["guard"]:
            decoded, texts = texts, outputs["guard"].finish(texts)
            outputs["shortened"] = sum(map(_lost_characters, decoded, texts))
        return [{"generated_text": text.strip()} for text in texts]

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Save the parts alone. A recorded custom pipeline would make `pipeline` ask everyone to trust remote code."""
        self.model.save_pretrained(save_directory, **kwargs)
        tokenizer = self.tokenizer if has_head(self.model.config) else self.tokenizer.backbone_tokenizer
        tokenizer.save_pretrained(save_directory)

    def _setting(self, name: str, options: dict[str, Any]) -> Any:
        given = options.get(name, getattr(options.get("generation_config"), name, None))
        return getattr(self.model.generation_config, name, None) if given is None else given

    def _tracer(self, reading: dict[str, Any], decoding: dict[str, Any]) -> Tracer:
        settings = (self._setting(name, decoding) for name in ("eos_token_id", "force_p_gen"))
        return Tracer(self.model, self.tokenizer, reading.get("prefix", self.model.config.prefix), *settings)

    def _losses(self, outputs: dict[str, Any], reading: dict[str, Any], decoding: dict[str, Any]) -> Counter[str]:
        """How many of a batch's texts lost something, by the end of the sentence that says so."""
        tokenizer, sequences = self.tokenizer, outputs["sequences"]
        limit = reading.get("max_source_length", self.model.config.max_source_length)
        by_text = sequences[:, 1:].unflatten(0, (len(outputs["input_ids"]), -1))
        overflowing = (outputs["input_ids"] == tokenizer.unk_token_id).any(1) & bool(tokenizer.max_oovs)
        unspelled = (by_text == tokenizer.unk_token_id).flatten(1).any(1)
        rows = {
            f"sources were cut to {limit} tokens (max_source_length).": outputs["source_truncated"],
            f"sources have more than {tokenizer.max_oovs} OOVs (max_oovs), and the rest can't be copied.": overflowing,
            "outputs were cut at the length limit. Raise max_new_tokens for more.": self._hit_limit(by_text, decoding),
            "outputs lack a piece that the model could neither spell nor copy (<unk>).": unspelled,
        }
        shortened = {"outputs stopped inside a value, which the verbatim guard removed.": outputs.get("shortened", 0)}
        return Counter({message: int(hit.sum()) for message, hit in rows.items()} | shortened)

    def _hit_limit(self, written: torch.Tensor, decoding: dict[str, Any]) -> torch.Tensor:
        """(texts, sequences, tokens) -> (texts,)"""
        # The call's own limit wins over a stored one, whichever way each is spelled.
        layers = (
            decoding,
            getattr(decoding.get("generation_config"), "__dict__", {}),
            vars(self.model.generation_config),
        )
        limits = (given.get("max_new_tokens") or (given.get("max_length") or 1) - 1 for given in layers)
        if written.shape[2] < next(filter(None, limits), 0):
            return written.new_zeros(len(written), dtype=torch.bool)
        if decoding.get("forced_eos_token_id", self._setting("forced_eos_token_id", decoding)) is not None:
            written = written[..., :-1]  # A last end token says nothing then.
        ends = self._setting("eos_token_id", decoding)
        has_ended = torch.isin(written, written.new_tensor([] if ends is None else ends)).any(2)
        was_stopped = (written[..., -1:] == self.tokenizer.pad_token_id).any(2)
        return ~(has_ended | was_stopped).all(1)


def _lost_characters(before: str, after: str) -> bool:
    return len("".join(after.split())) < len("".join(before.split()))


def _empty_result(trace: bool) -> Result:
    return {"generated_text": "", "trace": []} if trace else {"generated_text": ""}


def _checked(number: int, text: Any) -> str:
    if not isinstance(text, str):
        raise ValueError(f"Text {number} is {text!r}, which is not a string.")
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"Text {number} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Split it up."
        )
    return text
