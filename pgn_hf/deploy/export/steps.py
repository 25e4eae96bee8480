"""The model as two functions of plain tensors: the encoder, and one step of the decoder.

Every tensor has one row for each hypothesis. Those named `source.*` stay as the encoder gave them, and a step
replaces those named `state.*`. Both functions call the model's own `forward`, so they hold no maths of their own.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ...modeling.bans import bans_of
from ...modeling.decoding import DecodingState
from ...modeling.generation_settings import GenerationSettings
from ...modeling.lstm_decoder import LstmCache
from ...modeling.lstm_matching import Matches
from ...modeling.source_encoder import SourceEncoding

Tensors = dict[str, Tensor]


class _AttentionCache:
    """A Transformer's keys and values, (batch, heads, source or written, width) for each layer."""

    @staticmethod
    def start(backbone: PreTrainedModel, states: Tensor, mask: Tensor) -> Tensors:
        # Only a step of the decoder can project the source. The exporter drops the rest of that step.
        cache = backbone(
            encoder_outputs=BaseModelOutput(last_hidden_state=states),
            attention_mask=mask,
            decoder_input_ids=torch.zeros_like(mask[:, :1]),
            use_cache=True,
        ).cache
        source = _AttentionCache._named("source", cache.cross_attention_cache)
        empty = {
            name.replace("source", "state"): keys.new_zeros(*keys.shape[:2], 0, keys.shape[3])
            for name, keys in source.items()
        }
        return source | empty

    @staticmethod
    def build(tensors: Tensors) -> EncoderDecoderCache:
        def part(kind: str) -> DynamicCache:
            cache = DynamicCache()
            for layer in range(sum(name.startswith("source.keys.") for name in tensors)):
                keys, values = (tensors[f"{kind}.{name}.{layer}"] for name in ("keys", "values"))
                cache.update(keys, values, layer)
                # `update` has joined them to an empty tensor, which would cost a copy at each step.
                cache.layers[layer].keys, cache.layers[layer].values = keys, values
            return cache

        return EncoderDecoderCache(part("state"), part("source"))

    @staticmethod
    def state(cache: EncoderDecoderCache) -> Tensors:
        return _AttentionCache._named("state", cache.self_attention_cache)

    @staticmethod
    def _named(kind: str, cache: DynamicCache) -> Tensors:
        layers = enumerate(cache.layers)
        return {f"{kind}.{name}.{at}": getattr(layer, name) for at, layer in layers for name in ("keys", "values")}


class _RecurrentCache:
    """The LSTM's state, (batch, width), and what it knows of each source position, (batch, source)."""

    @staticmethod
    def start(backbone: PreTrainedModel, states: Tensor, mask: Tensor) -> Tensors:
        cache = backbone.get_decoder().new_cache(states, mask.bool(), beams=1)
        nothing = torch.zeros_like(mask)[:, None, None]
        cache.steps = torch.zeros_like(mask[0, 0])
        if backbone.config.coverage:
            cache.coverage = nothing.float()
        if backbone.config.match_length:
            cache.matches = Matches(nothing.int(), nothing.bool())
        keys = {"source.keys": cache.keys} if backbone.get_decoder().attention.has_tanh else {}
        return keys | _RecurrentCache.state(cache)

    @staticmethod
    def build(tensors: Tensors) -> LstmCache:
        coverage, length, written = (
            tensors[name][:, None, None] if name in tensors else None
            for name in ("state.coverage", "state.match_length", "state.match_written")
        )
        return LstmCache(
            tensors.get("source.keys", tensors["source.states"]),
            (tensors["state.hidden"][None], tensors["state.cell"][None]),
            coverage,
            None if length is None or written is None else Matches(length, written),
            tensors["state.steps"][0],  # type: ignore[arg-type]
        )

    @staticmethod
    def state(cache: Any) -> Tensors:
        hidden, cell = cache.state
        tensors = {"state.hidden": hidden[0], "state.cell": cell[0], "state.steps": cache.steps.expand(cell.shape[1])}
        if cache.coverage is not None:
            tensors["state.coverage"] = cache.coverage[:, 0, 0]
        if cache.matches is not None:
            tensors |= {f"state.match_{name}": each[:, 0, 0] for name, each in cache.matches._asdict().items()}
        return tensors


class _Part(nn.Module):
    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model
        self.cache = _RecurrentCache if model.architecture.is_recurrent else _AttentionCache
        self.eval()


class Encoder(_Part):
    def forward(self, tensors: Tensors) -> Tensors:
        mask = tensors["attention_mask"]
        encoded = self.model.get_encoder()(tensors["input_ids"], mask)
        return {
            "source.ids": encoded.source_ids,
            "source.mask": mask.clone(),
            "source.pointer_mask": encoded.pointer_mask,
            "source.states": encoded.last_hidden_state,
        } | self.cache.start(self.model.backbone, encoded.last_hidden_state, mask)


class DecoderStep(_Part):
    def __init__(self, model: PreTrainedModel, settings: GenerationSettings) -> None:
        super().__init__(model)
        self.force_p_gen = settings["force_p_gen"]
        self.bans = bans_of(settings, model.sizes.vocab, model.config.unk_token_id)

    def forward(self, tensors: Tensors) -> Tensors:
        ids = tensors["source.ids"]
        output = self.model(
            encoder_outputs=SourceEncoding(
                last_hidden_state=tensors["source.states"], source_ids=ids, pointer_mask=tensors["source.pointer_mask"]
            ),
            attention_mask=tensors["source.mask"],
            decoder_input_ids=tensors["token"][:, None],
            cache=self.cache.build(tensors),
            use_cache=True,
            decoding_state=DecodingState(ids.shape[0], self.force_p_gen, self.bans),
        )
        results = {"log_probs": output.logits[:, 0], "p_gen": output.p_gen[:, 0, 0], "pointer": output.pointer[:, 0]}
        return results | {f"next.{name}": tensor for name, tensor in self.cache.state(output.cache).items()}
