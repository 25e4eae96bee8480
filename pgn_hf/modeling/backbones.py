"""Which models can take a copy head, and the table of those that are not read in the general way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedConfig,
    PreTrainedModel,
)

from .architecture import Architecture, Decoded, Sizes, TappedArchitecture, usual_sizes
from .configuration_lstm import LstmSeq2SeqConfig
from .modeling_lstm import LstmSeq2SeqForConditionalGeneration
from .placement import values_of
from .self_attention import set_tapped_attention


class _CompositeArchitecture(TappedArchitecture):
    """`EncoderDecoderModel`'s decoder is a whole language model, with an output layer of its own kind."""

    def decode(self, backbone: PreTrainedModel, layers: Sequence[int], **inputs: Any) -> Decoded:
        if hasattr(backbone, "enc_to_dec_proj"):
            inputs["encoder_hidden_states"] = backbone.enc_to_dec_proj(inputs["encoder_hidden_states"])
        decoded = super().decode(backbone, layers, **inputs | {"output_hidden_states": True})
        return decoded._replace(states=decoded.output.hidden_states[-1], logits=decoded.output.logits)


class _LstmArchitecture(TappedArchitecture):
    is_recurrent = True
    head_defaults = (("share_unk", False), ("gate_start", 0.5), ("gate_gain", 1.0))

    def set_attention(self, backbone: PreTrainedModel) -> None:
        """It has one kind, which returns its weights."""

    def decode(self, backbone: PreTrainedModel, layers: Sequence[int], **inputs: Any) -> Decoded:
        output = backbone.get_decoder()(**inputs)
        return Decoded(output.last_hidden_state, list(output.cross_attentions), output)


class _DecoderOnlyArchitecture(Architecture):
    is_decoder_only = True
    auto_class = AutoModelForCausalLM
    head_defaults = (("share_unk", False), ("gate_start", 0.99), ("gate_gain", 10.0))

    def set_attention(self, backbone: PreTrainedModel) -> None:
        set_tapped_attention(backbone)


def _read_prophetnet(output: Any) -> tuple[Tensor, list[Tensor]]:
    """Its second stream writes the next token, and its attentions are scores from before the softmax."""
    target = output.logits.shape[1]
    weights = [scores[:, :, target : 2 * target].float().softmax(-1) for scores in output.cross_attentions]
    return output.decoder_ngram_hidden_states[-1][:, :target], weights


def _t5_sizes(c: Any) -> Sizes:
    return Sizes(c.num_decoder_layers, c.num_heads, c.d_model, c.d_model, c.vocab_size)


def _composite_sizes(c: Any) -> Sizes:
    def positions(part: Any) -> int | None:
        # RoBERTa and its kin number their positions from the padding id on.
        offset = part.pad_token_id + 1 if "roberta" in part.model_type or part.model_type == "camembert" else 0
        limit = getattr(part, "max_position_embeddings", None)
        return limit and limit - offset

    return usual_sizes(c)._replace(source_positions=positions(c.encoder), target_positions=positions(c.decoder))


def _prophetnet_sizes(c: Any) -> Sizes:
    """It numbers its positions from the padding id on, and its decoder reads one ahead."""
    limit = c.max_position_embeddings - c.pad_token_id - 1
    return usual_sizes(c)._replace(source_positions=limit, target_positions=limit - 1)


# T5 and its relatives have large weights, and need larger steps.
_LIKE_T5 = Architecture(_t5_sizes, learning_rate=3e-4)
_MT5 = TappedArchitecture(_t5_sizes, learning_rate=3e-4)
_T5 = replace(_MT5, state_scale=lambda c: c.d_model**-0.5 if c.scale_decoder_outputs else 1.0)
_BART = TappedArchitecture(
    logit_bias=lambda backbone: values_of(backbone, "final_logits_bias", backbone.final_logits_bias)
)
_M2M = TappedArchitecture(positions_skip_padding=True)
_GENERAL = Architecture()
_DECODER_ONLY = _DecoderOnlyArchitecture(learning_rate=1e-4)

ARCHITECTURES: dict[str, Architecture] = {
    "t5": _T5,
    "umt5": replace(_T5, beams_share_source=False),
    "mt5": _MT5,
    "longt5": _LIKE_T5,
    "switch_transformers": _LIKE_T5,
    "bart": _BART,
    "mbart": _BART,
    "plbart": _BART,
    "pegasus": _BART,
    "marian": _BART,
    "blenderbot": _BART,
    "blenderbot-small": _BART,
    "m2m_100": _M2M,
    "seamless_m4t": _M2M,
    "seamless_m4t_v2": _M2M,
    "prophetnet": Architecture(_prophetnet_sizes, _read_prophetnet),
    "encoder-decoder": _CompositeArchitecture(_composite_sizes, beams_share_source=False, positions_skip_padding=True),
    "lstm-seq2seq": _LstmArchitecture(
        lambda c: Sizes(1, 1, c.state_width, c.encoder_width, c.vocab_size), learning_rate=1e-3
    ),
}
REGISTERED: dict[str, Architecture] = {}


def register_backbone(model_type: str, architecture: Architecture) -> None:
    """Say how a copy head reads a type of your own. A process that loads a checkpoint of it has to say so too."""
    if not (isinstance(model_type, str) and isinstance(architecture, Architecture)):
        raise TypeError(
            f"register_backbone got a {type(model_type).__name__} and a {type(architecture).__name__}. "
            "Pass the config's model_type, and a pgn_hf.Architecture(...)."
        )
    if model_type in ARCHITECTURES:
        raise ValueError(f"pgn_hf reads {model_type!r} models already. Give your config a model_type of its own.")
    REGISTERED[model_type] = architecture


def architecture_of(config: PreTrainedConfig) -> Architecture:
    """Look a backbone up, or say why it can't take a copy head."""
    if (known := ARCHITECTURES.get(config.model_type) or REGISTERED.get(config.model_type)) is not None:
        return known
    if config.model_type.startswith("pointer-generator"):
        reason = "it has one already. Load it with AutoModel.from_pretrained"
    elif not config.is_encoder_decoder and _writes_text(config):
        if getattr(config.get_text_config(), "num_attention_heads", None):
            return _DECODER_ONLY
        reason = "it has no attention, so there is nothing to point with"
    elif any(hasattr(config, key) for key in ("num_mel_bins", "input_feat_per_channel", "audio_config")) or any(
        word in config.model_type for word in ("speech", "vision")
    ):
        reason = "its encoder reads audio or images, so the source has no tokens to copy"
    elif not config.is_encoder_decoder:
        reason = "it is not an encoder-decoder, nor a decoder-only model of text such as a chat model"
    elif hasattr(config, "src_vocab_size"):
        reason = "it has one vocabulary for sources and another for targets, and copying needs a shared one"
    elif config.model_type == "pointer-network" or type(config) not in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        reason = "it is not one of AutoModelForSeq2SeqLM's text models. If it is your own, register it there"
    else:
        return _GENERAL
    raise ValueError(f"A {config.model_type!r} model can't take a copy head: {reason}.")


def _writes_text(config: PreTrainedConfig) -> bool:
    """BERT and its kin have a causal class too, but only a checkpoint that says so was trained as one."""
    is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    transcribes = type(config) in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    return type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and not (is_encoder or transcribes)


def sizes_of(model: PreTrainedModel) -> Sizes:
    config = backbone_config(model)
    return architecture_of(config).sizes(config)


def backbone_of(model: PreTrainedModel) -> PreTrainedModel:
    """Of a model with a copy head or without."""
    return getattr(model, "backbone", model)


def backbone_config(model: PreTrainedModel) -> PreTrainedConfig:
    return getattr(model.config, "backbone_config", model.config)


def read_backbone_config(settings: dict[str, Any]) -> PreTrainedConfig:
    # The Auto classes know our LSTM only where pgn_hf is imported, and a checkpoint's own code runs without it.
    if settings["model_type"] == LstmSeq2SeqConfig.model_type:
        return LstmSeq2SeqConfig(**settings)
    if settings["model_type"] not in CONFIG_MAPPING:
        raise ValueError(
            f"This checkpoint's backbone is a {settings['model_type']!r} model, which Transformers doesn't know here. "
            "First import the code that registers it with the Auto classes, or upgrade Transformers."
        )
    return AutoConfig.for_model(**settings)


def build_backbone(config: PreTrainedConfig) -> PreTrainedModel:
    if config.model_type == LstmSeq2SeqConfig.model_type:
        return LstmSeq2SeqForConditionalGeneration(config)
    return architecture_of(config).auto_class.from_config(config, trust_remote_code=False)


def embeddable(ids: Tensor, vocab: int, unk_id: int) -> Tensor:
    """Turn the ids that a backbone has no embedding for into `<unk>`."""
    return torch.where(ids < vocab, ids, unk_id)
