"""What runs a `PackedPass`: a fast stack for the Llama layout, or any model's own `forward`.

Neither is trusted by a family's name. A model gets the first that reproduces its logits.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import DynamicCache, PreTrainedModel

from .packing import Matmuls
from .passes import Feed, PackedPass, PromptCache
from .stacks import fast_norm

Decoder = Callable[[PackedPass], tuple[Tensor, Tensor]]
"""Gives the last states and the logits of the tokens that are read."""

_LLAMA = {
    *("input_layernorm", "post_attention_layernorm", "self_attn", "mlp"),
    *(f"self_attn.{name}_proj" for name in "qkvo"),
    *(f"mlp.{name}" for name in ("gate_proj", "up_proj", "down_proj", "act_fn")),
}
_HEAD_NORMS = {"self_attn.q_norm", "self_attn.k_norm"}
_PROBE_TOKENS, _FARTHEST = 8, 2**15
_TOLERANCES = {torch.float32: 1e-4}
_HALF_TOLERANCE = 0.05


class _Layer:
    def __init__(self, stock: Any, matmuls: Matmuls) -> None:
        if {name for name, _ in stock.named_modules() if name} - _HEAD_NORMS != _LLAMA:
            raise ValueError("This is not the Llama layout.")
        own, dense = stock.self_attn, stock.mlp
        self.first_norm, self.second_norm = fast_norm(stock.input_layernorm), fast_norm(stock.post_attention_layernorm)
        self.into, self.out = matmuls(own.q_proj, own.k_proj, own.v_proj), matmuls(own.o_proj)
        self.up, self.down = matmuls(dense.gate_proj, dense.up_proj), matmuls(dense.down_proj)
        self.activation, self.scale, self.width = dense.act_fn, own.scaling, own.head_dim
        self.heads, self.shared = own.q_proj.out_features // self.width, own.k_proj.out_features // self.width
        self.head_norms = [fast_norm(own.q_norm), fast_norm(own.k_norm)] if hasattr(own, "q_norm") else []


class FastCausalDecoder:
    """The states between layers are float32. Within a layer they have the precision of its matrix multiplications."""

    def __init__(self, backbone: Any, matmuls: Matmuls) -> None:
        self.stock, self.dtype, self.padded = backbone.get_decoder(), matmuls.dtype, matmuls.padded
        self.layers = [_Layer(layer, matmuls) for layer in self.stock.layers]
        self.last_norm, self.output_layer = fast_norm(self.stock.norm), matmuls(backbone.get_output_embeddings())

    def __call__(self, packed: PackedPass) -> tuple[Tensor, Tensor]:
        states, dtype = self.stock.embed_tokens(packed.ids).float(), self.dtype
        cos, sin = (each[0, :, None] for each in self.stock.rotary_emb(states, packed.positions[None]))
        half = cos.shape[-1] // 2
        sin = torch.cat([-sin[..., :half], sin[..., half:]], -1)
        tokens, states = len(states), self.padded(states)
        for number, layer in enumerate(self.layers):
            heads = layer.into(layer.first_norm(states).to(dtype))[:tokens].view(tokens, -1, layer.width)
            for norm, part in zip(layer.head_norms, heads.split([layer.heads, *[layer.shared] * 2], 1), strict=False):
                part.copy_(norm(part.float()))
            rotated = heads[:, : layer.heads + layer.shared]
            torch.addcmul(rotated * cos, rotated.roll(half, -1), sin, out=rotated)
            keys_and_values = heads[:, layer.heads :].unflatten(1, (2, -1))
            read = packed.attend(number, heads[:, : layer.heads], keys_and_values, layer.scale)
            if layer is self.layers[-1]:  # Of all other tokens, only the keys and values are needed.
                states, read = states[packed.read], read[packed.read]
                if not len(states):
                    return states, states
            states[: len(read)].add_(layer.out(read))
            gate, linear = layer.up(layer.second_norm(states).to(dtype)).chunk(2, dim=-1)
            states += layer.down(layer.activation(gate).mul_(linear))
        states = self.last_norm(states)
        return states, self.output_layer(states.to(dtype))


class OwnDecoder:
    """The model takes the packed tokens for one text, and hands its attention over. Adapters and hooks run."""

    def __init__(self, backbone: Any, matmuls: Matmuls) -> None:
        self.backbone, self.matmuls = backbone, matmuls

    def __call__(self, packed: PackedPass) -> tuple[Tensor, Tensor]:
        def attend(module: nn.Module, *tensors: Tensor, **options: Any) -> tuple[Tensor, None]:
            if options.get("softcap") or options.get("s_aux") is not None:
                raise ValueError("Fused attention has no caps and no sinks.")
            queries, keys, values = (tensor[0].transpose(0, 1) for tensor in tensors[:3])
            scale = options.get("scaling") or queries.shape[-1] ** -0.5
            read = packed.attend(module.layer_idx, queries, torch.stack([keys, values], 1), scale)  # type: ignore[arg-type]
            return read.view(1, *queries.shape), None

        with self.matmuls.for_stock_layers():
            output = self.backbone(
                input_ids=packed.ids[None],
                position_ids=packed.positions[None],
                attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=packed.device),  # So it makes none.
                use_cache=False,
                output_hidden_states=[-1],
                logits_to_keep=packed.read,
                attend=attend,
                return_dict=True,
            )
        return output.hidden_states[-1][0, packed.read], output.logits[0]


class Fit(NamedTuple):
    kind: Callable[[Any, Matmuls], Decoder]
    windows: list[int | None]
    token_numbers: int
    """How many a token has in a cache."""


def fit_decoder(model: PreTrainedModel, matmuls: Matmuls, is_stock: bool) -> Fit | None:
    """None for a model that only its own `generate` can run. Unless it `is_stock`, no module may be skipped."""
    config = model.backbone.config
    # Such frequencies change with the longest row of a pass.
    is_rescaled = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))
    if is_rescaled or not set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}:
        return None
    # An activated LoRA acts from its invocation on, which only PEFT's own `forward` looks for.
    if any(getattr(each, "alora_invocation_tokens", None) for each in getattr(model, "peft_config", {}).values()):
        return None
    windows = [getattr(layer, "sliding_window", None) for layer in DynamicCache(config=config).layers]
    ids = torch.linspace(model.sizes.vocab // 8, model.sizes.vocab // 4, _PROBE_TOKENS).long().tolist()
    # Some models treat late positions in a way of their own.
    shift = max(min(model.sizes.target_positions or 0, _FARTHEST) - _PROBE_TOKENS, 0)
    inputs = {"input_ids": [ids], "position_ids": [range(shift, shift + _PROBE_TOKENS)]}
    tensors = {name: torch.tensor(each, device=model.device) for name, each in inputs.items()}
    with matmuls.for_stock_layers():
        expected = _centred(model(**tensors, use_cache=False, force_p_gen=1).logits[0])

    for kind in (FastCausalDecoder, OwnDecoder) if is_stock else (OwnDecoder,):
        cache, found = PromptCache(ids), []
        # A layout that isn't ours can fail anywhere.
        with suppress(AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            decoder = kind(model.backbone, matmuls)
            for part in ids[:3], ids[3:]:
                packed = PackedPass([Feed(cache, part, len(part))], windows, model.config.pointer_heads, model.device)
                packed.positions += shift
                found.append(decoder(packed)[1])
                packed.pointer_weights()
                packed.finish()
            gap = (_centred(torch.cat(found)) - expected).norm() / expected.norm()
            if cache.table is not None and gap < _TOLERANCES.get(model.dtype, _HALF_TOLERANCE):
                return Fit(kind, windows, cache.table[:, :, :, 0].numel())
    return None


def _centred(logits: Tensor) -> Tensor:
    return logits.float() - logits.float().mean(-1, keepdim=True)
