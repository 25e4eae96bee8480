"""What differs between the architectures that can take a copy head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    EncoderDecoderCache,
    PreTrainedConfig,
    PreTrainedModel,
)

from .configuration_lstm import LstmSeq2SeqConfig
from .modeling_lstm import LstmSeq2SeqForConditionalGeneration
from .pointer_attention import ATTENTION_NAME, AttentionTap, SharedSourceCache


class Sizes(NamedTuple):
    layers: int
    heads: int
    state_width: int
    encoder_width: int
    vocab: int
    source_positions: int | None = None
    target_positions: int | None = None


class Decoded(NamedTuple):
    """One pass of a backbone's decoder. `logits` is set only where the decoder can't be run without them."""

    states: Tensor
    attentions: list[Tensor | None]
    output: Any
    logits: Tensor | None = None


def _decode_transformer(
    backbone: PreTrainedModel, layers: Sequence[int], source_ids: Tensor, cache: Any, **inputs: Any
) -> Decoded:
    decoder = backbone.get_decoder()
    if decoder.config._attn_implementation != ATTENTION_NAME:
        raise ValueError(
            f"The backbone's attention was switched to {decoder.config._attn_implementation!r}, which hides it from "
            f"the pointer. Call model.backbone.set_attn_implementation({ATTENTION_NAME!r})."
        )
    if source_ids.shape[0] != inputs["input_ids"].shape[0] and type(cache) is EncoderDecoderCache:
        cache = SharedSourceCache(cache.self_attention_cache, cache.cross_attention_cache)
    tap = AttentionTap(layers)
    output = decoder(**inputs, cache=cache, attention_tap=tap, return_dict=True)
    return Decoded(output.get("last_hidden_state"), [tap.weights.get(layer) for layer in layers], output)


def _decode_composite(backbone: PreTrainedModel, layers: Sequence[int], **inputs: Any) -> Decoded:
    """`EncoderDecoderModel`'s decoder is a whole language model, with an output layer of its own kind."""
    if hasattr(backbone, "enc_to_dec_proj"):
        inputs["encoder_hidden_states"] = backbone.enc_to_dec_proj(inputs["encoder_hidden_states"])
    inputs["output_hidden_states"] = True
    decoded = _decode_transformer(backbone, layers, **inputs)
    return decoded._replace(states=decoded.output.hidden_states[-1], logits=decoded.output.logits)


def _decode_lstm(backbone: PreTrainedModel, layers: Sequence[int], **inputs: Any) -> Decoded:
    output = backbone.get_decoder()(**inputs)
    return Decoded(output.last_hidden_state, list(output.cross_attentions), output)


@dataclass(frozen=True)
class Architecture:
    """The backbone's logits are `output_layer(states * state_scale) + logit_bias`."""

    sizes: Callable[[Any], Sizes]
    decode: Callable[..., Decoded] = _decode_transformer
    state_scale: Callable[[Any], float] = lambda config: 1.0
    logit_bias: Callable[[Any], Tensor | None] = lambda backbone: None
    reads_extended_ids: bool = False
    beams_share_source: bool = True
    can_take_steps_back: bool = True
    positions_skip_padding: bool = False
    can_recompute_layers: bool = True
    has_own_beams: bool = False
    lean_stack: str | None = None
    """The class of its encoder and decoder, where the engine can stand in for them."""
    learning_rate: float = 5e-5
    """For fine-tuning. T5 and its relatives have large weights, and need larger steps."""
    defaults: tuple[tuple[str, Any], ...] = (("share_unk", True), ("gate_start", 0.99), ("gate_gain", 10.0))

    def shift_labels(self, backbone: PreTrainedModel, labels: Tensor) -> Tensor:
        if hasattr(backbone, "prepare_decoder_input_ids_from_labels"):
            return backbone.prepare_decoder_input_ids_from_labels(labels=labels)
        shifted = F.pad(labels[:, :-1], (1, 0), value=backbone.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == -100, backbone.config.pad_token_id)

    def log_vocab(self, backbone: PreTrainedModel, decoded: Decoded) -> Tensor:
        if decoded.logits is not None:
            return decoded.logits.log_softmax(-1, dtype=torch.float32)
        layer = backbone.get_output_embeddings()
        logits = layer(decoded.states * self.state_scale(backbone.config))
        if (bias := self.logit_bias(backbone)) is not None:
            logits = logits + bias.to(logits.device)[0]
        if torch.is_grad_enabled() or torch.compiler.is_compiling() or layer._forward_hooks:
            return logits.log_softmax(-1, dtype=torch.float32)
        # Nobody else holds the logits, and the fresh pages of a second tensor this wide cost more than the softmax.
        logits = logits.float()
        return torch.log_softmax(logits, -1, out=logits)

    def output_terms(self, backbone: PreTrainedModel, states: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The input, weight and bias that give the logits, where the output layer is a plain `Linear`."""
        layer, bias = backbone.get_output_embeddings(), self.logit_bias(backbone)
        bias = layer.bias if bias is None else bias[0] + (0 if layer.bias is None else layer.bias)
        return states * self.state_scale(backbone.config), layer.weight, bias


def _t5_sizes(c: Any) -> Sizes:
    return Sizes(c.num_decoder_layers, c.num_heads, c.d_model, c.d_model, c.vocab_size)


def _bart_sizes(c: Any) -> Sizes:
    limit = c.max_position_embeddings
    return Sizes(c.decoder_layers, c.decoder_attention_heads, c.d_model, c.d_model, c.vocab_size, limit, limit)


def _composite_sizes(c: Any) -> Sizes:
    def positions(part: Any) -> int | None:
        # RoBERTa and its kin number their positions from the padding id on.
        offset = part.pad_token_id + 1 if "roberta" in part.model_type or part.model_type == "camembert" else 0
        limit = getattr(part, "max_position_embeddings", None)
        return limit and limit - offset

    encoder, decoder = c.encoder, c.decoder
    widths = decoder.hidden_size, encoder.hidden_size, decoder.vocab_size
    return Sizes(
        decoder.num_hidden_layers, decoder.num_attention_heads, *widths, positions(encoder), positions(decoder)
    )


_MT5 = Architecture(_t5_sizes, lean_stack="MT5Stack", learning_rate=3e-4)
_T5 = replace(_MT5, lean_stack="T5Stack", state_scale=lambda c: c.d_model**-0.5 if c.scale_decoder_outputs else 1.0)
_BART = Architecture(_bart_sizes, logit_bias=lambda backbone: backbone.final_logits_bias)

ARCHITECTURES = {
    "t5": _T5,
    "umt5": replace(_T5, beams_share_source=False, lean_stack=None),
    "mt5": _MT5,
    "bart": _BART,
    "mbart": _BART,
    "plbart": _BART,
    "pegasus": _BART,
    "marian": _BART,
    "blenderbot": _BART,
    "blenderbot-small": _BART,
    "m2m_100": Architecture(_bart_sizes, positions_skip_padding=True),
    "encoder-decoder": Architecture(
        _composite_sizes, _decode_composite, beams_share_source=False, positions_skip_padding=True
    ),
    "lstm-seq2seq": Architecture(
        lambda c: Sizes(1, 1, c.state_width, c.encoder_width, c.vocab_size),
        _decode_lstm,
        reads_extended_ids=True,
        can_take_steps_back=False,
        can_recompute_layers=False,
        has_own_beams=True,
        learning_rate=1e-3,
        defaults=(("share_unk", False), ("gate_start", 0.5), ("gate_gain", 1.0)),
    ),
}


def architecture_of(config: PreTrainedConfig) -> Architecture:
    """Look a backbone up, or say why it can't take a copy head."""
    if config.model_type in ARCHITECTURES:
        return ARCHITECTURES[config.model_type]
    if config.model_type == "pointer-generator":
        reason = "it has one already. Load it with AutoModel.from_pretrained"
    elif not config.is_encoder_decoder:
        reason = "it is not an encoder-decoder, so it has no cross-attention to point with"
    elif any(hasattr(config, key) for key in ("num_mel_bins", "input_feat_per_channel")) or any(
        word in config.model_type for word in ("speech", "vision")
    ):
        reason = "its encoder reads audio or images, so the source has no tokens to copy"
    else:
        reason = "pgn_hf can't read its decoder's cross-attention"
    raise ValueError(
        f"A {config.model_type!r} model can't take a copy head: {reason}. "
        f"The supported model types are {', '.join(ARCHITECTURES)}."
    )


def sizes_of(config: PreTrainedConfig) -> Sizes:
    return architecture_of(config).sizes(config)


def backbone_config(model: PreTrainedModel) -> PreTrainedConfig:
    """Of a model with a copy head or without."""
    return getattr(model.config, "backbone_config", model.config)


def read_backbone_config(settings: dict[str, Any]) -> PreTrainedConfig:
    # The Auto classes know our LSTM only where pgn_hf is imported, and a checkpoint's own code runs without it.
    if settings["model_type"] == LstmSeq2SeqConfig.model_type:
        return LstmSeq2SeqConfig(**settings)
    return AutoConfig.for_model(**settings)


def build_backbone(config: PreTrainedConfig) -> PreTrainedModel:
    if config.model_type == LstmSeq2SeqConfig.model_type:
        return LstmSeq2SeqForConditionalGeneration(config)
    return AutoModelForSeq2SeqLM.from_config(config, trust_remote_code=False)


def embeddable(ids: Tensor, vocab: int, unk_id: int) -> Tensor:
    """Turn the ids that a backbone has no embedding for into `<unk>`."""
    return torch.where(ids < vocab, ids, unk_id)
