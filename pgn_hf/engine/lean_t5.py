"""T5's and mT5's stacks for decoding on a CPU, in a fraction of the stock ones' operator calls.

A pass of t5-small's decoder spends about as long in Python as in arithmetic. These do the same arithmetic on the same
weights, and hand whatever is out of the ordinary to the stock stack.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput, BaseModelOutputWithPastAndCrossAttentions

from ..modeling.pointer_attention import AttentionTap
from .lean_cache import LeanCache
from .packed_weights import PackedProduct, can_pack

MAX_BEAMS = 16
"""Each beam scores the keys of all its source's beams, which past this many costs more than copying them."""

_STOCK_MODULES = ("transformers.", "torch.nn.modules.")
_EXTRA_OUTPUTS = ("output_attentions", "output_hidden_states")


def is_stock_stack(stack: nn.Module) -> bool:
    """Whether skipping its modules' `forward` loses nothing: no adapter, no hook, no dropout."""

    def is_stock(module: nn.Module) -> bool:
        hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        return (
            all(getattr(code, "__module__", "").startswith(_STOCK_MODULES) for code in (type(module), *hooks))
            and not (module.training or "forward" in vars(module))
            and (not isinstance(module, nn.Linear) or (can_pack(module) and module.bias is None))
        )

    return all(map(is_stock, stack.modules()))


def _norm(module: Any) -> Callable[[Tensor], Tensor]:
    """Root mean square normalisation, in half the time of `torch.rms_norm` on a CPU."""
    weight, root = module.weight, math.sqrt(len(module.weight))
    floor, zero = torch.tensor(root * math.sqrt(module.variance_epsilon), device="cpu"), weight.new_zeros(())

    def norm(states: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(states, dim=-1, keepdim=True).hypot_(floor)
        return torch.addcmul(zero, states / length, weight, value=root)

    return norm


class _Block:
    """States are (rows * steps, d_model)."""

    def __init__(self, block: Any, product: Callable[..., PackedProduct]) -> None:
        first, *cross, last = block.layer
        attention, dense = first.SelfAttention, last.DenseReluDense
        self.self_norm, self.self_out = _norm(first.layer_norm), product(attention.o)
        self.self_qkv = product(attention.q, attention.k, attention.v)
        if cross:
            attention = cross[0].EncDecAttention
            self.cross_norm, self.cross_out = _norm(cross[0].layer_norm), product(attention.o)
            self.cross_q, self.cross_kv = product(attention.q), product(attention.k, attention.v)
        self.dense_norm, self.dense_out, self.act = _norm(last.layer_norm), product(dense.wo), dense.act
        self.gated = hasattr(dense, "wi_0")
        self.dense_in = product(dense.wi_0, dense.wi_1) if self.gated else product(dense.wi)

    def feed_forward(self, states: Tensor) -> Tensor:
        normed = self.dense_norm(states)
        if self.gated:
            gate, linear = self.dense_in(normed).chunk(2, dim=-1)
            hidden = self.act(gate) * linear
        else:
            hidden = self.dense_in(normed, relu=True) if type(self.act) is nn.ReLU else self.act(self.dense_in(normed))
        return self.dense_out(hidden, add=states)


class _LeanStack(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, stock: Any, product: Callable[..., PackedProduct]) -> None:
        super().__init__()
        self.stock, self.config = stock, stock.config
        self.blocks = [_Block(block, product) for block in stock.block]
        self.final_norm = _norm(stock.final_layer_norm)
        self.position_bias = stock.block[0].layer[0].SelfAttention.compute_bias
        self.heads, self.width = stock.config.num_heads, stock.config.d_kv

    def is_ordinary(self, options: dict[str, Any]) -> bool:
        extras = (options.get(name) or getattr(self.config, name) for name in _EXTRA_OUTPUTS)
        return not (any(extras) or torch.is_grad_enabled()) and options.get("inputs_embeds") is None


class LeanT5Encoder(_LeanStack):
    """It spends nothing on padding, whose states are zero."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **options: Any) -> Any:
        mask = (torch.ones_like(input_ids) if attention_mask is None else attention_mask).bool()
        runs = mask[:, 0] + (mask[:, 1:] > mask[:, :-1]).sum(1)
        if not (self.is_ordinary(options) and (runs == 1).all()):
            return self.stock(input_ids=input_ids, attention_mask=attention_mask, **options)
        return BaseModelOutput(last_hidden_state=self._encode(input_ids, mask))

    @torch.inference_mode()
    def _encode(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(1).tolist()
        bias = self.position_bias(max(lengths), max(lengths)).contiguous()
        states = self.stock.embed_tokens(input_ids[mask])
        for block in self.blocks:
            qkv = block.self_qkv(block.self_norm(states)).view(1, -1, 3, self.heads, self.width).permute(2, 0, 3, 1, 4)
            reads = [
                _join_heads(F.scaled_dot_product_attention(row[0], row[1], row[2], bias[..., :n, :n], scale=1.0))
                for row, n in zip(qkv.split(lengths, dim=3), lengths, strict=True)
            ]
            states = block.feed_forward(block.self_out(torch.cat(reads), add=states))
        return states.new_zeros(*mask.shape, states.shape[1]).index_put_((mask,), self.final_norm(states))


class LeanT5Decoder(_LeanStack):
    def forward(self, input_ids: Tensor, cache: Any = None, **options: Any) -> Any:
        if not isinstance(cache, LeanCache):
            lean = self._start(len(input_ids), **options) if _is_fresh(cache) and self.is_ordinary(options) else None
            if lean is None:
                return self.stock(input_ids=input_ids, cache=cache, **options)
            cache = lean
        states = self._decode(input_ids, cache, options.get("attention_tap"))
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=states, cache=cache)

    @torch.inference_mode()
    def _start(
        self,
        rows: int,
        encoder_hidden_states: Tensor,
        encoder_attention_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        **_options: Any,
    ) -> LeanCache | None:
        memory, mask = encoder_hidden_states, encoder_attention_mask
        # A bare backbone is handed a copy of the source for each beam.
        repeats = _run_length(memory, mask)
        memory, mask = memory[::repeats], None if mask is None else mask[::repeats]
        if attention_mask is not None or rows > MAX_BEAMS * len(memory):
            return None
        shape, flat = (*memory.shape[:2], 2, self.heads, self.width), memory.flatten(0, 1).contiguous()
        projected = (block.cross_kv(flat).view(shape).unbind(2) for block in self.blocks)
        cross = [(key.permute(0, 2, 3, 1).contiguous(), value.transpose(1, 2).contiguous()) for key, value in projected]
        return LeanCache(cross, _padding_bias(mask), beams=rows // len(memory))

    @torch.inference_mode()
    def _decode(self, input_ids: Tensor, cache: LeanCache, tap: AttentionTap | None) -> Tensor:
        (rows, steps), past, beams = input_ids.shape, cache.length, cache.beams
        sources, heads, width = rows // beams, self.heads, self.width
        bias = self.position_bias(steps, past + steps, past_seen_tokens=past)
        if steps > 1:
            bias = bias + torch.full(bias.shape[2:], -torch.inf).triu(past + 1)
        bias = cache.extend(bias.contiguous())
        states = self.stock.embed_tokens(input_ids.flatten())
        for layer, block in enumerate(self.blocks):
            qkv = block.self_qkv(block.self_norm(states)).view(sources, beams, steps, 3, heads, width)
            qkv = qkv.permute(3, 0, 4, 1, 2, 5)
            key, value = cache.write(layer, qkv[1:]).unbind()
            read = F.scaled_dot_product_attention(qkv[0].flatten(2, 3), key, value, bias, scale=1.0)
            states = block.self_out(_join_heads(read), add=states)

            query = block.cross_q(block.cross_norm(states)).view(sources, -1, heads, width).transpose(1, 2)
            key, value = cache.cross[layer]
            scores = query @ key
            weights = (scores if cache.cross_bias is None else scores.add_(cache.cross_bias)).softmax(-1)
            if tap is not None and layer in tap.layers:
                tap.weights[layer] = weights.unflatten(2, (beams, steps)).transpose(1, 2).flatten(0, 1)
            states = block.feed_forward(block.cross_out(_join_heads(weights @ value), add=states))
        return self.final_norm(states).view(rows, steps, -1)


def _join_heads(read: Tensor) -> Tensor:
    return read.transpose(1, 2).reshape(-1, read.shape[1] * read.shape[3])


def _padding_bias(mask: Tensor | None) -> Tensor | None:
    if mask is None or mask.all():
        return None
    return torch.where(mask.bool(), 0.0, torch.finfo(torch.float32).min)[:, None, None]


def _is_fresh(cache: Cache | None) -> bool:
    """Whether it is the default cache of `generate`, before the first pass."""
    return (
        isinstance(cache, EncoderDecoderCache)
        and type(cache.self_attention_cache) is DynamicCache
        and cache.get_seq_length() == 0
    )


def _run_length(memory: Tensor, mask: Tensor | None) -> int:
    """The largest n such that the rows come in runs of n equal ones."""
    length = math.gcd(*memory[:, 0].unique_consecutive(dim=0, return_counts=True)[1].tolist())
    runs = (tensor.unflatten(0, (-1, length)) for tensor in (memory, mask) if tensor is not None)
    return length if length == 1 or all(torch.equal(run[:, 1:], run[:, :-1]) for run in runs) else 1
