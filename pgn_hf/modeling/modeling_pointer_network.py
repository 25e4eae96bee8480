"""The Pointer Network (Vinyals, Fortunato and Jaitly, 2015): a set of vectors in, a sequence of its positions out."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache, DynamicCache, GenerationMixin
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput

from .configuration_pointer_network import END, PointerNetworkConfig
from .generation_settings import settings_of
from .pointer_network_scorers import AdditiveScorer, DirectionScorer, EncodedSets
from .shipping import SelfContainedModel

IGNORED = -100
MASKED_LOG_PROBABILITY = -70.0  # Finite, because Trainer's label smoothing averages over every position.


def _normalize(vectors: Tensor, mask: Tensor) -> Tensor:
    """Map each set's bounding box to [-1, 1] on every axis. A flat axis becomes 0."""
    padding = ~mask[..., None]
    # Halving first keeps the largest floats from overflowing.
    low = vectors.masked_fill(padding, torch.inf).amin(1, keepdim=True) / 2
    high = vectors.masked_fill(padding, -torch.inf).amax(1, keepdim=True) / 2
    return ((vectors - (low + high)) / (high - low).masked_fill(high == low, 1)).masked_fill(padding, 0)


def _allowed_positions(history: Tensor, steps: int, mask: Tensor, constraint: str) -> Tensor:
    """What may follow each of the last `steps` of `history`: (batch, steps, 1 + source)."""
    allowed = nn.functional.pad(mask, (1, 0), value=True)[:, None].repeat(1, steps, 1)
    if constraint == "none":
        return allowed
    length = history.shape[1]
    times = torch.arange(length, device=history.device)
    now = times[-steps:]
    first_use = torch.full_like(allowed[:, 0], length, dtype=torch.long)
    first_use.scatter_reduce_(1, history, times.expand_as(history), "amin")
    allowed &= first_use[:, None] > now[:, None]
    if constraint == "unique":
        allowed[..., END] = True
    elif length > 1:
        first, last = history[:, 1:2], history[:, -steps:]
        positions = torch.arange(allowed.shape[-1], device=history.device)
        may_close = now >= mask.sum(1, keepdim=True).clamp(max=3)
        allowed |= may_close[..., None] & (positions == first[..., None])
        closed = ((last == first) & (now > 1)) | ((last == END) & (now > 0))
        allowed = torch.where(closed[..., None], positions == END, allowed)
    return allowed


class PointerNetworkModel(SelfContainedModel, GenerationMixin):
    """Reads a set of vectors and points at them one by one. Positions count from 1, and 0 is the end mark."""

    config_class = PointerNetworkConfig
    base_model_prefix = "pointer_network"
    main_input_name = "input_values"
    accepts_loss_kwargs = True

    def __init__(self, config: PointerNetworkConfig) -> None:
        super().__init__(config)
        self.scorer = AdditiveScorer(config) if config.pointer == "additive" else DirectionScorer(config)
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            # The library's 0.02 suits wide layers. It would all but silence a layer with two inputs.
            init.normal_(module.weight, std=module.in_features**-0.5)
            if module.bias is not None:
                init.normal_(module.bias, std=module.in_features**-0.5)
        elif isinstance(module, AdditiveScorer | DirectionScorer):
            init.zeros_(module.start)
            init.zeros_(module.end)
            if isinstance(module, DirectionScorer):
                init.zeros_(module.score.weight)  # The gain would blow up random scores.
        else:
            super()._init_weights(module)

    @staticmethod
    def collate(rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """Pad rows of `input_values` (source, size) and, if they have them, `labels`, to which it adds the end mark."""
        sets = [torch.as_tensor(row["input_values"], dtype=torch.float64) for row in rows]
        batch = {
            "input_values": pad_sequence(sets, batch_first=True),
            "attention_mask": pad_sequence([torch.ones(len(s), dtype=torch.long) for s in sets], batch_first=True),
        }
        if "labels" in rows[0]:
            labels = [torch.as_tensor(row["labels"], dtype=torch.long) for row in rows]
            if any((row < 1).any() for row in labels):
                raise ValueError("A row's labels hold a position below 1. Count from 1, and leave the end mark out.")
            ended = [nn.functional.pad(row, (0, 1), value=END) for row in labels]
            batch["labels"] = pad_sequence(ended, batch_first=True, padding_value=IGNORED)
            # With label smoothing, Trainer keeps the labels from the model.
            batch["decoder_input_ids"] = PointerNetworkModel.prepare_decoder_input_ids_from_labels(batch["labels"])
        return batch

    def forward(
        self,
        input_values: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: EncodedSets | None = None,
        cache: Cache | None = None,
        logits_to_keep: int = 0,
        num_items_in_batch: Tensor | int | None = None,
        return_dict: bool | None = None,
    ) -> Seq2SeqLMOutput | tuple[Any, ...]:
        """Score every position at every step.

        Args:
            input_values: (batch, source, input_size), padded on the right.
            attention_mask: (batch, source), 0 on padding.
            labels: (batch, target): positions, the end mark, then -100.
            decoder_input_ids: (batch, target): 0, then the positions so far. By default, the labels shifted right.

        Returns:
            `loss`, the mean over labels, and `logits`, the pointer as log-probabilities: (batch, target, 1 + source).
        """
        sets = self._encode(input_values, attention_mask) if encoder_outputs is None else encoder_outputs
        mask = _as_mask(attention_mask, sets["vectors"])
        if labels is not None and (bad := (labels != IGNORED) & ((labels < 0) | (labels > mask.sum(1)[:, None]))).any():
            raise ValueError(f"The label {labels[bad][0]} is not a position in its set. Positions count from 1.")
        if decoder_input_ids is None:
            if labels is None:
                raise ValueError("Pass labels or decoder_input_ids, or call generate to decode.")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        # Beam search fills spare beams with impossible positions, which may lie past the set.
        history = decoder_input_ids.masked_fill(decoder_input_ids > mask.shape[1], END)

        steps = logits_to_keep or history.shape[1]
        scores = self.scorer(sets, history, steps, cache)
        allowed = _allowed_positions(history, steps, mask, self.config.constraint)
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        logits = scores.masked_fill(~allowed, -torch.inf).log_softmax(-1)

        loss = None
        if labels is not None:
            loss = nn.functional.nll_loss(logits.flatten(0, 1), labels.flatten(), reduction="sum")
            if loss.isposinf():
                raise ValueError(f"The labels break constraint={self.config.constraint!r}. Change them or the config.")
            loss = loss / ((labels != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch)
        if encoder_outputs is not None:  # Inside `generate`, which counts on a fixed width.
            logits = nn.functional.pad(logits, (0, self.config.vocab_size - logits.shape[-1]), value=-torch.inf)
        else:
            logits = logits.masked_fill(~allowed, MASKED_LOG_PROBABILITY)
        output = Seq2SeqLMOutput(loss=loss, logits=logits, cache=cache)
        return output.to_tuple() if return_dict is False else output

    @torch.no_grad()
    def generate(self, input_values: Tensor, attention_mask: Tensor | None = None, **kwargs: Any) -> Any:
        """Decode with the library's `generate` and its arguments, such as `num_beams`.

        Returns positions from 1, (batch, target); zeros end and pad a row. Unless a length is given, a row may have
        one position more than the largest set has vectors, which is enough for any "unique" or "ring" output.
        """
        sets = self._encode(input_values, attention_mask)
        if kwargs.pop("labels", None) is not None:  # A labelled batch must not give the answer away.
            kwargs.pop("decoder_input_ids", None)
        has_limit = settings_of(self, kwargs).longest_output is not None
        if not has_limit:
            kwargs["max_new_tokens"] = input_values.shape[1] + 2
        if kwargs.get("use_cache", True):
            kwargs.setdefault("cache", DynamicCache())
        mask = _as_mask(attention_mask, input_values)
        output = super().generate(input_values, attention_mask=mask, encoder_outputs=sets, **kwargs)

        positions = (output if isinstance(output, Tensor) else output.sequences)[:, 1:]  # Without the decoder's start.
        if not has_limit and (cut := int((positions != END).all(1).sum())):
            warnings.warn(
                f"{cut} of {len(positions)} outputs were cut at {positions.shape[1]} positions. Raise max_new_tokens.",
                stacklevel=3,
            )
        if isinstance(output, Tensor):
            return positions
        output.sequences = positions
        return output

    def prepare_inputs_for_generation(self, input_ids: Tensor, **kwargs: Any) -> dict[str, Any]:
        """Always pass the whole history, from which the constraint is worked out, and score only its last step."""
        passed = {name: kwargs.get(name) for name in ("attention_mask", "encoder_outputs", "cache")}
        return {"decoder_input_ids": input_ids, "logits_to_keep": 1, **passed}

    @staticmethod
    def prepare_decoder_input_ids_from_labels(labels: Tensor) -> Tensor:
        return nn.functional.pad(labels[:, :-1].clamp(min=END), (1, 0), value=END)

    def _encode(self, vectors: Tensor | None, attention_mask: Tensor | None) -> EncodedSets:
        if vectors is None or vectors.ndim != 3 or vectors.shape[-1] != self.config.input_size:
            found = None if vectors is None else tuple(vectors.shape)
            raise ValueError(f"input_values must have the shape (batch, set, {self.config.input_size}), not {found}.")
        if vectors.shape[1] > self.config.max_set_size:
            raise ValueError(
                f"A set has {vectors.shape[1]} vectors, past the limit of {self.config.max_set_size}. "
                "Raise max_set_size in the config."
            )
        mask = _as_mask(attention_mask, vectors)
        if not mask.any(1).all() or (mask[:, 1:] & ~mask[:, :-1]).any():
            raise ValueError("Each set needs at least one vector, and its padding must be on the right.")
        vectors = vectors.to(torch.promote_types(vectors.dtype, torch.float32)).masked_fill(~mask[..., None], 0)
        if not vectors.isfinite().all():
            raise ValueError("input_values holds NaN or infinity. Every value must be finite.")
        return self.scorer.encode(_normalize(vectors, mask) if self.config.normalize else vectors, mask)


def _as_mask(attention_mask: Tensor | None, vectors: Tensor) -> Tensor:
    return torch.ones_like(vectors[..., 0], dtype=torch.bool) if attention_mask is None else attention_mask.bool()
