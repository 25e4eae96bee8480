"""The backbones that have a fast stack, and where each keeps its parts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch import Tensor, nn


class Attention(NamedTuple):
    norm: nn.Module
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    out: nn.Linear
    heads: int
    scale: float


class Dense(NamedTuple):
    norm: nn.Module
    first: tuple[nn.Module, ...]
    """One layer, or a gate and the layer that it scales."""
    activation: nn.Module
    out: nn.Module


class Block(NamedTuple):
    attentions: list[Attention]
    """Self-attention, and in a decoder cross-attention."""
    dense: Dense


def _t5_blocks(stack: Any) -> Iterator[Block]:
    for block in stack.block:
        *layers, last = block.layer
        parts = zip(layers, ("SelfAttention", "EncDecAttention"), strict=False)
        named = [(layer.layer_norm, getattr(layer, name)) for layer, name in parts]
        dense = last.DenseReluDense
        first = (dense.wi_0, dense.wi_1) if hasattr(dense, "wi_0") else (dense.wi,)
        yield Block(
            [Attention(norm, a.q, a.k, a.v, a.o, a.n_heads, 1.0) for norm, a in named],
            Dense(last.layer_norm, first, dense.act, dense.wo),
        )


def _bart_blocks(stack: Any) -> Iterator[Block]:
    for layer in stack.layers:
        names = [name for name in ("self_attn", "encoder_attn") if hasattr(layer, name)]
        named = [(getattr(layer, f"{name}_layer_norm"), getattr(layer, name)) for name in names]
        yield Block(
            [Attention(norm, a.q_proj, a.k_proj, a.v_proj, a.out_proj, a.num_heads, a.scaling) for norm, a in named],
            Dense(layer.final_layer_norm, (layer.fc1,), layer.activation_fn, layer.fc2),
        )


def _from_table(stack: Any, ids: Tensor, past: int) -> Tensor:
    table, length = stack.embed_positions.weight[getattr(stack.embed_positions, "offset", 0) :], past + ids.shape[1]
    if length > len(table):
        raise ValueError(
            f"A text has reached {length} tokens, and this backbone has {len(table)} positions. "
            "Keep max_source_length and max_new_tokens below that."
        )
    return table[past:length]


@dataclass(frozen=True)
class Family:
    """Each function takes the stock encoder or decoder first. The strings name attributes of those."""

    blocks: Callable[[Any], Iterator[Block]] = _bart_blocks
    norms_first: bool = True
    """Whether a block normalises what a layer reads, or else the sum after it."""
    first_norm: str | None = None
    last_norm: str | None = "layer_norm"
    embedding_scale: str | None = None
    positions: Callable[[Any, Tensor, int], Tensor] | None = _from_table
    """What is added to the embeddings of ids that follow so many earlier ones."""
    position_bias: Callable[[Any, int, int], Tensor] | None = None
    """What is added to the self-attention of so many steps, after so many: (1, heads, steps, past + steps)."""


_T5 = Family(
    _t5_blocks,
    last_norm="final_layer_norm",
    positions=None,
    position_bias=lambda stack, steps, past: (
        stack.block[0].layer[0].SelfAttention.compute_bias(steps, past + steps, past_seen_tokens=past)
    ),
)
_BART = Family(norms_first=False, first_norm="layernorm_embedding", last_norm=None)

FAMILIES = {
    "t5": _T5,
    "mt5": _T5,
    "bart": _BART,
    "plbart": _BART,
    "mbart": Family(first_norm="layernorm_embedding"),
    "marian": replace(_BART, first_norm=None, embedding_scale="embed_scale"),
    "pegasus": Family(embedding_scale="embed_scale"),
    "m2m_100": Family(positions=lambda stack, ids, past: stack.embed_positions(ids, None, past)),
}
