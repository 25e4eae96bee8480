"""How a copy head reads a backbone: the general way, from the model's own outputs, and a faster one for some."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import MoEModelOutput

from .pointer_attention import ATTENTION_NAME, REENTRANT_ERROR, AttentionTap, SharedSourceCache


class Sizes(NamedTuple):
    """`layers` and `heads` are the decoder's, and `vocab` is the width of the logits. None is no limit."""

    layers: int
    heads: int
    state_width: int
    encoder_width: int
    vocab: int
    source_positions: int | None = None
    target_positions: int | None = None


class Decoded(NamedTuple):
    """One pass of a backbone's decoder. `logits` is set only where the decoder can't be run without them.

    `output` has the fields of a decoder's own output.
    """

    states: Tensor
    attentions: list[Tensor | None]
    output: Any
    logits: Tensor | None = None
    router_loss: Tensor | None = None


def usual_sizes(config: Any) -> Sizes:
    """The sizes, under the names that Transformers' configs give them."""
    encoder, decoder = (getattr(config, side, config).get_text_config() for side in ("encoder", "decoder"))

    def first(part: Any, *names: str) -> Any:
        return next((getattr(part, name) for name in names if getattr(part, name, None)), None)

    def size(part: Any, *names: str) -> int:
        if (found := first(part, *names)) is None:
            raise ValueError(
                f"A {config.model_type!r} model's config has no {' or '.join(names)}. Give its sizes with "
                f"pgn_hf.register_backbone({config.model_type!r}, pgn_hf.Architecture(sizes=...))."
            )
        return found

    return Sizes(
        size(decoder, "num_decoder_layers", "decoder_layers", "num_hidden_layers"),
        size(decoder, "num_decoder_attention_heads", "decoder_attention_heads", "num_attention_heads"),
        size(decoder, "word_embed_proj_dim", "hidden_size", "d_model"),
        size(encoder, "hidden_size", "d_model"),
        size(decoder, "vocab_size"),
        first(encoder, "max_encoder_position_embeddings", "max_position_embeddings"),
        first(decoder, "max_decoder_position_embeddings", "max_position_embeddings"),
    )


def _usual_reading(output: Any) -> tuple[Tensor, Sequence[Tensor]]:
    return output.decoder_hidden_states[-1], output.cross_attentions or ()


@dataclass(frozen=True)
class Architecture:
    """How a copy head reads one type of backbone. The defaults suit most encoder-decoders.

    Args:
        sizes: From the backbone's config to an `Architecture.Sizes`.
        read: From the output of the backbone's `forward`, with attentions and hidden states, to the decoder's last
            states (batch, target, width) and each layer's cross-attention weights (batch, heads, target, source).
        learning_rate: `pgn-hf train`'s default.
    """

    sizes: Callable[[Any], Sizes] = usual_sizes
    read: Callable[[Any], tuple[Tensor, Sequence[Tensor]]] = _usual_reading
    learning_rate: float = 5e-5

    Sizes: ClassVar = Sizes
    # What a subclass may set otherwise.
    auto_class = AutoModelForSeq2SeqLM
    is_decoder_only = False
    attention = "eager"
    beams_share_source = False
    is_recurrent = False
    """The LSTM reads slots as themselves, has no layers to recompute, and can't take a draft back."""
    head_defaults = (("share_unk", True), ("gate_start", 0.99), ("gate_gain", 10.0))

    def set_attention(self, backbone: PreTrainedModel) -> None:
        """An encoder with a config of its own keeps its faster attention."""
        decoder = backbone.get_decoder()
        (decoder if isinstance(decoder, PreTrainedModel) else backbone).set_attn_implementation(self.attention)

    def decode(
        self,
        backbone: PreTrainedModel,
        layers: Sequence[int],
        *,
        input_ids: Tensor,
        source_ids: Tensor,
        encoder_hidden_states: Tensor,
        encoder_attention_mask: Tensor | None,
        cache: Any,
        attention_mask: Tensor | None = None,
        router_logits: tuple[Tensor, ...] | None = None,
        **inputs: Any,
    ) -> Decoded:
        """Takes a decoder's arguments, and keeps the cross-attention of `layers`. A router's loss needs `labels`."""
        _check_attention(getattr(backbone.get_decoder(), "config", backbone.config), self.attention)
        if cache is not None and any(cache.cross_attention_cache.is_sliding):
            # `generate` gives both caches the decoder's windows, and this one would forget the start of the source.
            cache.cross_attention_cache = DynamicCache()
        output = backbone(
            encoder_outputs=MoEModelOutput(last_hidden_state=encoder_hidden_states, router_logits=router_logits),
            attention_mask=encoder_attention_mask,
            decoder_input_ids=input_ids,
            decoder_attention_mask=attention_mask,
            cache=cache,
            **inputs | {"output_attentions": True, "output_hidden_states": True, "return_dict": True},
        )
        states, weights = self.read(output)
        recomputes = backbone.training and states.requires_grad and backbone.is_activation_checkpointing
        if recomputes and weights and not weights[-1].requires_grad:
            raise ValueError(REENTRANT_ERROR)
        # LayerDrop leaves layers out, and learnt prompts stand before the source.
        skipped, source = self.sizes(backbone.config).layers - len(weights), source_ids.shape[1]
        attentions = [weights[layer - skipped][..., -source:] if layer >= skipped else None for layer in layers]
        of_decoder = {name.removeprefix("decoder_"): value for name, value in output.items()}
        return Decoded(states, attentions, of_decoder, output.logits, _router_loss(backbone, output))

    def shift_labels(self, backbone: PreTrainedModel, labels: Tensor) -> Tensor:
        if hasattr(backbone, "prepare_decoder_input_ids_from_labels"):
            return backbone.prepare_decoder_input_ids_from_labels(labels=labels)
        shifted = F.pad(labels[:, :-1], (1, 0), value=backbone.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == -100, backbone.config.pad_token_id)

    def logits(self, backbone: PreTrainedModel, decoded: Decoded) -> Tensor:
        assert decoded.logits is not None
        return decoded.logits


def _router_loss(backbone: PreTrainedModel, output: Any) -> Tensor | None:
    """What a mixture of experts adds to its cross-entropy."""
    terms = [
        getattr(backbone.config, f"router_{kind}_loss_coef") * term
        for side in ("encoder", "decoder")
        for kind in ("aux", "z")
        if (term := output.get(f"{side}_{kind}_loss")) is not None
    ]
    return torch.stack([torch.as_tensor(term).to(output.logits.device) for term in terms]).sum() if terms else None


def _check_attention(decoder_config: Any, needed: str) -> None:
    if decoder_config._attn_implementation != needed:
        raise ValueError(
            f"The backbone's attention was switched to {decoder_config._attn_implementation!r}, which hides it from "
            f"the pointer. Call model.backbone.set_attn_implementation({needed!r})."
        )


@dataclass(frozen=True)
class TappedArchitecture(Architecture):
    """Runs the decoder alone, and works out only the attention weights that the pointer needs.

    The backbone's logits are `output_layer(states * state_scale) + logit_bias`, so the loss can do without them.
    """

    state_scale: Callable[[Any], float] = lambda config: 1.0
    logit_bias: Callable[[Any], Tensor | None] = lambda backbone: None
    beams_share_source: bool = True
    positions_skip_padding: bool = False

    attention = ATTENTION_NAME

    def set_attention(self, backbone: PreTrainedModel) -> None:
        backbone.set_attn_implementation(self.attention)

    def decode(self, backbone: PreTrainedModel, layers: Sequence[int], **inputs: Any) -> Decoded:
        decoder, source_ids, cache = backbone.get_decoder(), inputs.pop("source_ids"), inputs.pop("cache")
        _check_attention(decoder.config, self.attention)
        if source_ids.shape[0] != inputs["input_ids"].shape[0] and type(cache) is EncoderDecoderCache:
            cache = SharedSourceCache(cache.self_attention_cache, cache.cross_attention_cache)
        tap = AttentionTap(layers)
        output = decoder(**inputs, cache=cache, attention_tap=tap, return_dict=True)
        return Decoded(output.get("last_hidden_state"), [tap.weights.get(layer) for layer in layers], output)

    def logits(self, backbone: PreTrainedModel, decoded: Decoded) -> Tensor:
        if decoded.logits is not None:
            return decoded.logits
        logits = backbone.get_output_embeddings()(decoded.states * self.state_scale(backbone.config))
        return logits if (bias := self.logit_bias(backbone)) is None else logits + bias.to(logits.device)[0]

    def output_terms(self, backbone: PreTrainedModel, states: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The input, weight and bias that give the logits, where the output layer is a plain `Linear`."""
        layer, bias = backbone.get_output_embeddings(), self.logit_bias(backbone)
        bias = layer.bias if bias is None else bias[0] + (0 if layer.bias is None else layer.bias)
        return states * self.state_scale(backbone.config), layer.weight, bias
