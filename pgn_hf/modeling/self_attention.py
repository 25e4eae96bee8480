"""Reads a few heads of a decoder-only model's self-attention, through Transformers' attention interface.

The model keeps its fused attention. Only the rows that are asked for are worked out again, from queries and keys as
they are after the rotary embedding, so no family needs code of its own.
"""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface, AttentionMaskInterface, Cache, DynamicLayer, PreTrainedModel

from .pointer_attention import REENTRANT_ERROR

TAPPED = {"sdpa": "pointer_sdpa", "eager": "pointer_eager"}
"""Our name for each kind of attention."""
_SDPA = AttentionInterface()["sdpa"]


class _Head(NamedTuple):
    """`queries` is (batch, steps, width), `keys` (batch, keys, width), and `mask` (batch, steps, keys) or None."""

    queries: Tensor
    keys: Tensor
    mask: Tensor | None
    softcap: float | None


class HeadTap:
    """Keeps what the attention weights of `heads` are made from, for the positions `steps` (batch, steps) of one pass.

    Make it before that pass, which reads `length` tokens after those in `cache`. With no `heads`, it keeps them all.
    """

    def __init__(
        self, heads: Sequence[Sequence[int]] | None, steps: Tensor, length: int, cache: Cache | None = None
    ) -> None:
        self.wanted, self.steps = [(layer, head) for layer, head in heads or ()], steps
        self.past = 0 if cache is None else int(cache.get_seq_length())
        self.positions = self.past + length
        # A sliding window's cache has forgotten the first keys.
        layers = {layer for layer, _ in self.wanted}
        self.first_keys = {} if cache is None else {layer: cache.get_mask_sizes(length, layer)[1] for layer in layers}
        self.needs_gradients = torch.is_grad_enabled()
        self.kept: dict[tuple[int, int], _Head] = {}

    def keep(self, layer: int, query: Tensor, key: Tensor, mask: Tensor | None, **options: Any) -> None:
        heads = [head for head in range(query.shape[1]) if not self.wanted or (layer, head) in self.wanted]
        # Gemma 4's last layers have no keys of their own, and skip the positions that get no logits.
        if not heads or query.shape[2] < self.positions - self.past:
            return
        if self.needs_gradients and not torch.is_grad_enabled():
            raise ValueError(REENTRANT_ERROR)
        steps, sharing = self.steps.to(query.device), query.shape[1] // key.shape[1]
        at = torch.arange(len(steps), device=steps.device)[:, None], steps
        if mask is not None:
            mask = mask[:, 0].expand(len(steps), -1, -1)[at]
            mask = mask if mask.dtype == torch.bool else mask > torch.finfo(mask.dtype).min / 2
        for head in heads:
            queries = query[:, head][at].float() * (options.get("scaling") or query.shape[-1] ** -0.5)
            # Checkpointing comes here again during the backward pass.
            self.kept.setdefault((layer, head), _Head(queries, key[:, head // sharing], mask, options.get("softcap")))

    def weights(self, part: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """(batch, heads, steps, positions) for some steps, and (batch, steps, positions): what any head sees."""
        weights, seen = zip(*(self.of_head(pair, part) for pair in self.wanted), strict=True)
        return torch.stack(weights, 1), torch.stack(seen).any(0)

    def of_head(self, pair: tuple[int, int], part: slice = slice(None)) -> tuple[Tensor, Tensor]:
        if pair not in self.kept:
            raise ValueError(
                f"The pointer can't read head {pair[1]} of layer {pair[0]}. If the backbone's attention was switched, "
                f"call model.backbone.set_attn_implementation({TAPPED['sdpa']!r})."
            )
        (queries, keys, mask, softcap), first = self.kept[pair], int(self.first_keys.get(pair[0], 0))
        keys = keys[:, : self.positions - first]  # A static cache has room for more.
        with torch.autocast(keys.device.type, enabled=False):
            scores = queries[:, part] @ keys.float().mT
        if softcap:
            scores = softcap * torch.tanh(scores / softcap)
        steps = self.steps[:, part, None].to(keys.device) + self.past
        seen = torch.arange(first, self.positions, device=keys.device) <= steps
        if mask is not None:
            seen &= mask[:, part, : keys.shape[1]]
        weights = scores.where(seen, torch.finfo(scores.dtype).min).softmax(-1) * seen
        return F.pad(weights, (first, 0)).to(self.steps.device), F.pad(seen, (first, 0)).to(self.steps.device)


class TokenLayer(DynamicLayer):
    """The last layer of a cache has the ids that were read, so that they follow every beam and cut of the others."""

    is_compileable = True  # Or a static cache would stop being taken for one. `generate` compiles no copy head.

    @classmethod
    def extended(cls, cache: Cache, past: int, ids: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """Add (batch, length) ids, with a mask of those that start a text, and return both for all positions."""
        if not isinstance(cache.layers[-1], cls):
            cache.layers.append(cls())
        if (layer := cache.layers[-1]).get_seq_length() != past:
            raise ValueError("This cache was filled without the copy head, and has no ids to copy. Start a new one.")
        all_ids, all_starts = layer.update(ids[:, None, :, None], starts[:, None, :, None])
        return all_ids[:, 0, :, 0], all_starts[:, 0, :, 0]


def set_tapped_attention(backbone: PreTrainedModel) -> None:
    """The backbone writes what it did. Fused kernels other than torch's give way to that."""
    kind = backbone.config._attn_implementation
    if kind not in TAPPED.values():
        backbone.set_attn_implementation(TAPPED["sdpa" if kind != "eager" and backbone._supports_sdpa else "eager"])


def _attend(kind: str, module: nn.Module, *tensors: Any, head_tap: HeadTap | None = None, **options: Any) -> Any:
    if elsewhere := options.pop("attend", None):  # An engine keeps the keys itself.
        return elsewhere(module, *tensors, **options)
    if head_tap is not None:
        query, key, _, mask = tensors
        head_tap.keep(module.layer_idx, query, key, mask, **options)  # type: ignore[arg-type]
    # Each family's eager attention stands beside its modules, and knows its caps and sinks.
    attend = _SDPA if kind == "sdpa" else sys.modules[type(module).__module__].eager_attention_forward
    return attend(module, *tensors, **options)


for _kind, _name in TAPPED.items():
    AttentionInterface.register(_name, partial(_attend, _kind))
    AttentionMaskInterface.register(_name, AttentionMaskInterface()[_kind])
