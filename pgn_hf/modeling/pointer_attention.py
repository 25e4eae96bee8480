"""Reads a Transformer decoder's cross-attention, through Transformers' attention interface.

The stock implementations won't do: SDPA returns no weights, and eager returns them after dropout.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface, AttentionMaskInterface, EncoderDecoderCache

ATTENTION_NAME = "pointer_generator"
REENTRANT_ERROR = (
    "Reentrant gradient checkpointing would give the pointer wrong gradients. "
    "Leave out use_reentrant=True: the default kind is exact."
)
_sdpa = AttentionInterface()["sdpa"]


class AttentionTap:
    """Runs one decoder pass's attention, and keeps the cross-attention weights of `layers`."""

    def __init__(self, layers: Collection[int]) -> None:
        self.layers = layers
        self.weights: dict[int, Tensor] = {}
        self.needs_gradients = torch.is_grad_enabled()

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **kwargs: Any
    ) -> tuple[Tensor, Tensor | None]:
        layer: Any = module.layer_idx
        wanted = not module.is_causal and layer in self.layers
        if not wanted and key.shape[0] == query.shape[0]:
            return attend(module, query, key, value, mask, **kwargs)
        if self.needs_gradients and not torch.is_grad_enabled():
            raise ValueError(REENTRANT_ERROR)
        output, weights = _attend_with_weights(module, query, key, value, mask, **kwargs)
        if wanted:
            # Checkpointing comes here again during the backward pass.
            self.weights.setdefault(layer, weights)
        return output, weights


class SharedSourceCache(EncoderDecoderCache):
    """A cache whose cross-attention part has one row per source. Beams share that row, so it is never reordered."""

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.self_attention_cache.reorder_cache(beam_idx)


def attend(
    module: nn.Module, *tensors: Any, attention_tap: AttentionTap | None = None, **kwargs: Any
) -> tuple[Tensor, Tensor | None]:
    """SDPA, unless someone wants the weights."""
    if attention_tap is not None:
        return attention_tap(module, *tensors, **kwargs)
    if kwargs.get("output_attentions"):
        return _attend_with_weights(module, *tensors, **kwargs)
    return _sdpa(module, *tensors, **kwargs)


def _attend_with_weights(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    position_bias: Tensor | None = None,
    **_kwargs: Any,
) -> tuple[Tensor, Tensor]:
    """Plain attention under SDPA's masks. All but `query` may have one row for each run of beams."""
    rows, heads, steps, width = query.shape
    sources = key.shape[0]

    def beams_as_steps(tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (sources, -1)).transpose(1, 2).flatten(2, 3)

    def beams_as_rows(tensor: Tensor) -> Tensor:
        return tensor.unflatten(2, (-1, steps)).transpose(1, 2).reshape(rows, heads, steps, -1)

    query = query * (width**-0.5 if scaling is None else scaling)
    scores = beams_as_rows(beams_as_steps(query) @ key.mT).float()
    if position_bias is not None:
        scores = scores + position_bias
    if mask is None and module.is_causal and steps > 1:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if mask is not None:
        mask = mask.repeat_interleave(rows // sources, dim=0) if 1 < mask.shape[0] < rows else mask
        scores = scores.where(mask, torch.finfo(scores.dtype).min) if mask.dtype == torch.bool else scores + mask
    weights = scores.softmax(-1)
    kept = F.dropout(weights.to(value.dtype), dropout, training=dropout > 0)
    return beams_as_rows(beams_as_steps(kept) @ value).transpose(1, 2).contiguous(), weights


AttentionInterface.register(ATTENTION_NAME, attend)
AttentionMaskInterface.register(ATTENTION_NAME, AttentionMaskInterface()["sdpa"])
