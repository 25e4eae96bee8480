"""An encoder and a decoder for inference, in a fraction of the stock ones' operator calls.

They do the same arithmetic on the same weights. States are (rows * steps, width) throughout, and in float32.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutput

from . import turns
from .cache import KeyValueCache
from .families import Attention, Dense, Family
from .packing import Matmuls

Function = Callable[[Tensor], Tensor]
_TOKENS_AT_ONCE = 384
"""On a CPU, the encoder takes up to this many through all its layers, so that their states stay in the caches."""


def fast_norm(module: Any) -> Function:
    if isinstance(module, nn.LayerNorm):
        weight, bias = (each if each is None else each.float() for each in (module.weight, module.bias))
        return lambda states: torch.layer_norm(states, module.normalized_shape, weight, bias, module.eps)
    # Root mean square normalisation, in half the time of `torch.rms_norm` on a CPU.
    root = math.sqrt(len(module.weight))
    scale = module.weight.float() * root
    floor = scale.new_full((), root * math.sqrt(module.variance_epsilon))
    return lambda states: (states / torch.linalg.vector_norm(states, dim=-1, keepdim=True).hypot_(floor)).mul_(scale)


class _Residual:
    """A layer's way from the states, and back to them."""

    def __init__(self, parts: Attention | Dense, first: Sequence[Any], family: Family, matmuls: Matmuls) -> None:
        self.norm, self.norms_first = fast_norm(parts.norm), family.norms_first
        self.first, self.out = matmuls(*first), matmuls(parts.out)

    def enter(self, states: Tensor, relu: bool = False) -> Tensor:
        return self.first(self.norm(states) if self.norms_first else states, relu=relu)

    def leave(self, hidden: Tensor, states: Tensor) -> Tensor:
        states = self.out(hidden, add=states)
        return states if self.norms_first else self.norm(states)


class _FeedForward(_Residual):
    def __init__(self, parts: Dense, family: Family, matmuls: Matmuls) -> None:
        super().__init__(parts, parts.first, family, matmuls)
        self.activation, self.is_gated = parts.activation, len(parts.first) > 1

    def __call__(self, states: Tensor) -> Tensor:
        if self.is_gated:
            gate, linear = self.enter(states).chunk(2, dim=-1)
            return self.leave(self.activation(gate) * linear, states)
        if type(self.activation) is nn.ReLU:
            return self.leave(self.enter(states, relu=True), states)
        return self.leave(self.activation(self.enter(states)), states)


class _Stack:
    def __init__(self, stock: Any, family: Family, matmuls: Matmuls) -> None:
        self.stock, self.family, self.blocks = stock, family, list(family.blocks(stock))
        own = [block.attentions[0] for block in self.blocks]
        self.own = [_Residual(each, (each.query, each.key, each.value), family, matmuls) for each in own]
        self.dense = [_FeedForward(block.dense, family, matmuls) for block in self.blocks]
        self.heads, self.scale, self.padded = own[0].heads, own[0].scale, matmuls.padded
        self.first_norm, self.last_norm = (
            fast_norm(getattr(stock, name)) if name else lambda states: states
            for name in (family.first_norm, family.last_norm)
        )

    def _embed(self, ids: Tensor, past: int) -> Tensor:
        family, states = self.family, self.stock.embed_tokens(ids).float()
        if family.embedding_scale:
            states = states * getattr(self.stock, family.embedding_scale)
        return self.first_norm(states + family.positions(self.stock, ids, past) if family.positions else states)

    def _bias(self, steps: int, past: int) -> Tensor | None:
        bias = self.family.position_bias
        return bias(self.stock, steps, past).float().contiguous() if bias else None


class FastEncoder(_Stack):
    """It spends nothing on padding, whose states are zero. A source's tokens are to stand in one run."""

    def __call__(self, input_ids: Tensor, attention_mask: Tensor, **_options: Any) -> BaseModelOutput:
        mask = attention_mask.bool()
        lengths = mask.sum(1).tolist()
        bias, states = self._bias(max(lengths), 0), self._embed(input_ids, 0)
        start = 0
        for part in _parts(lengths) if states.is_cpu else [lengths]:
            some, present = states[start : start + len(part)], mask[start : start + len(part)]
            encoded = self._encode(some[present], part, bias)
            some.zero_()[present] = encoded
            start += len(part)
        return BaseModelOutput(last_hidden_state=states)

    def _encode(self, states: Tensor, lengths: list[int], bias: Tensor | None) -> Tensor:
        runs, tokens = [(len(list(same)), length) for length, same in groupby(lengths)], len(states)
        states = self.padded(states)
        for own, dense in zip(self.own, self.dense, strict=True):
            turns.pause()
            parts, reads = own.enter(states)[:tokens].split([a * b for a, b in runs]), []
            for run, (sources, n) in zip(parts, runs, strict=True):
                query, key, value = run.view(sources, n, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
                near = None if bias is None else bias[..., :n, :n]
                read = F.scaled_dot_product_attention(query, key, value, near, scale=self.scale)
                reads.append(read.transpose(1, 2).reshape(len(run), -1))
            states = dense(own.leave(self.padded(torch.cat(reads)), states))
        return self.last_norm(states[:tokens])


class FastDecoder(_Stack):
    def __init__(self, stock: Any, family: Family, matmuls: Matmuls) -> None:
        super().__init__(stock, family, matmuls)
        cross = [block.attentions[1] for block in self.blocks]
        self.cross = [_Residual(each, (each.query,), family, matmuls) for each in cross]
        once = matmuls.for_one_pass()
        self.readers = [(once(each.key), once(each.value)) for each in cross]
        self.width = cross[0].key.out_features // self.heads
        self.cache_dtype = torch.float32 if stock.dtype == torch.float32 and not matmuls.int8 else torch.float16

    def start(self, memory: Tensor, mask: Tensor, beams: int) -> KeyValueCache:
        """`memory` (sources, source, width) is the encoder's states."""
        cache = KeyValueCache(mask, beams, (len(self.readers), self.heads, self.width), self.scale, self.cache_dtype)
        pages = cache.in_pages(memory)
        most = -(-_TOKENS_AT_ONCE // pages.shape[1]) if pages.is_cpu else len(pages)
        for first in range(0, len(pages), most):
            tokens = pages[first : first + most].flatten(0, 1)
            for layer, readers in turns.paced(enumerate(self.readers)):
                cache.cross.fill(layer, first, *(reader(tokens) for reader in readers))
        return cache

    def __call__(self, ids: Tensor, cache: KeyValueCache) -> tuple[Tensor, list[Tensor]]:
        """The states after `ids` (rows, steps), and each layer's cross-attention (rows, steps, heads, source)."""
        states, attentions, rows = self.padded(self._embed(ids, cache.length).flatten(0, 1)), [], ids.numel()
        bias = self._bias(ids.shape[1], cache.length)
        cache.extend(ids.shape[1], None if bias is None else bias[0])
        for layer, (own, cross, dense) in enumerate(zip(self.own, self.cross, self.dense, strict=True)):
            turns.pause()
            read = cache.attend_to_itself(layer, *own.enter(states)[:rows].chunk(3, dim=1))
            states = own.leave(self.padded(read), states)
            read, weights = cache.attend_to_source(layer, cross.enter(states)[:rows])
            attentions.append(weights)
            states = dense(cross.leave(self.padded(read), states))
        return self.last_norm(states[:rows]), attentions


def _parts(lengths: list[int]) -> Iterator[list[int]]:
    part: list[int] = []
    for length in lengths:
        if part and sum(part) + length > _TOKENS_AT_ONCE:
            yield part
            part = []
        part.append(length)
    yield part
