"""Puts a copy head on a stock model."""

import logging
import os
import re
import warnings
from contextlib import AbstractContextManager
from typing import Any

import torch
from transformers import AutoConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from ..modeling.backbones import ARCHITECTURES, architecture_of, sizes_of
from ..modeling.configuration_pointer_generator import PointerGeneratorConfig
from ..modeling.generation_settings import keep_savable
from ..modeling.modeling_causal import PointerGeneratorForCausalLM
from ..modeling.modeling_pointer_generator import PointerGeneratorForConditionalGeneration
from ..modeling.placement import input_device
from ..modeling.shipping import check_weights
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from .chat import with_padding
from .damage import check_generation_config, folder_of, load_tokenizer, naming_damage
from .languages import language_tags
from .logs import filtered_log
from .pointer_heads import pointer_heads

DEFAULT_NEW_TOKENS = 256
"""For a backbone with no length of its own. Transformers' default of 20 would cut most sentences short."""
_TRIAL_SOURCE, _TRIAL_TARGET = 5, 3
_OWN_TOKENIZER = "Pass the tokenizer that this model was trained with."


def add_copy_head(
    model: str | os.PathLike[str] | PreTrainedModel,
    tokenizer: str | os.PathLike[str] | PreTrainedTokenizerBase | None = None,
    *,
    split_oovs: bool = False,
    **settings: Any,
) -> tuple[Any, Any]:
    """Wrap a stock model and its tokenizer, given by name or as objects. The model is in eval mode.

    Keyword arguments set `PointerGeneratorConfig`. A model object is shared with the result, not copied. A decoder-only
    model keeps its own tokenizer.
    """
    known = {*PointerGeneratorConfig.__annotations__, "pointer_heads"} - {
        "backbone_config",
        "format_version",
        "is_encoder_decoder",
    }
    if unknown := sorted(settings.keys() - known):
        raise ValueError(
            f"add_copy_head has no setting {unknown[0]!r}. It takes split_oovs, {', '.join(sorted(known))}."
        )
    if hasattr(model, "merge_and_unload"):
        raise ValueError("This model has a peft adapter and no copy head. Pass model.merge_and_unload().")
    backbone = model if isinstance(model, PreTrainedModel) else load_backbone(model)
    check_generation_config(backbone.name_or_path)
    is_decoder_only = architecture_of(backbone.config).is_decoder_only
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        if not (name := tokenizer or backbone.name_or_path):
            raise ValueError(
                "This model was not loaded by name, so pass its tokenizer: add_copy_head(model, tokenizer)."
            )
        tokenizer = load_tokenizer(name, trust_remote_code=False)
    plain: PreTrainedTokenizerBase = getattr(tokenizer, "backbone_tokenizer", tokenizer)
    _check_vocabulary(backbone, plain)
    settings = {"max_source_length": source_limit(backbone, plain), "dtype": backbone.dtype} | settings
    if is_decoder_only:
        return _wrap_decoder(backbone.eval(), plain, settings), with_padding(plain)
    return _wrap_encoder_decoder(backbone, plain, split_oovs, settings)


def _wrap_encoder_decoder(
    backbone: PreTrainedModel, plain: PreTrainedTokenizerBase, split_oovs: bool, settings: dict[str, Any]
) -> tuple[PointerGeneratorForConditionalGeneration, PointerGeneratorTokenizer]:
    if "pointer_heads" in settings:
        raise ValueError("pointer_heads is for decoder-only models. Give an encoder-decoder pointer_layers.")
    for name in ("unk_token", "pad_token"):
        if getattr(plain, name) is None:
            raise ValueError(f"This tokenizer has no {name}. Set one before add_copy_head.")
    if (expected := getattr(backbone.config, "pad_token_id", None)) not in (None, plain.pad_token_id):
        raise ValueError(
            f"The tokenizer pads with id {plain.pad_token_id} and the model with {expected}. {_OWN_TOKENIZER}"
        )
    slots = {"first_oov_id": max(sizes_of(backbone).vocab, len(plain)), "max_oovs": PointerGeneratorConfig.max_oovs}
    settings = slots | settings
    extended = PointerGeneratorTokenizer(plain, settings["first_oov_id"], settings["max_oovs"], split_oovs)
    defaults = {
        "unk_token_id": plain.unk_token_id,
        "unpointable_ids": _unpointable_ids(plain),
        "vocabulary_hash": extended.vocabulary_hash(),
    }
    wrapped = _wrapped(PointerGeneratorForConditionalGeneration, backbone, defaults | settings)
    set_default_length(wrapped)
    if backbone.config.model_type not in {*ARCHITECTURES, *MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES}:
        _check_reading(backbone, wrapped.config.unk_token_id)
    return wrapped, extended


def _wrap_decoder(
    backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: dict[str, Any]
) -> PointerGeneratorForCausalLM:
    if "pointer_layers" in settings:
        raise ValueError("pointer_layers is for encoder-decoders. Give a decoder-only model pointer_heads.")
    if "pointer_heads" not in settings:
        settings["pointer_heads"] = pointer_heads(backbone, tokenizer)
    return _wrapped(PointerGeneratorForCausalLM, backbone, settings)


def _wrapped(model_class: Any, backbone: PreTrainedModel, settings: dict[str, Any]) -> Any:
    kinds = backbone.config._attn_implementation, backbone.config._experts_implementation
    config = model_class.config_class(backbone_config=backbone.config, **settings)
    # A new config resets these in the config that it nests.
    backbone.config._attn_implementation, backbone.config._experts_implementation = kinds
    return model_class(config, backbone).eval()


def load_backbone(name: str | os.PathLike[str], dtype: str = "auto") -> PreTrainedModel:
    """Load a stock model, once its config has shown that it can take a head."""
    auto_class = architecture_of(load_config(name)).auto_class
    with naming_damage(name), _without_advice():
        model, info = auto_class.from_pretrained(
            name, dtype=dtype, weights_only=True, trust_remote_code=False, output_loading_info=True
        )
    # Pegasus works its positions out, and nothing reads a BERT encoder's pooler.
    check_weights(name, [key for key in info["missing_keys"] if not re.search(r"embed_positions|\.pooler\.", key)])
    return model


def _without_advice() -> AbstractContextManager[None]:
    """Transformers' warnings on tied and unused weights are for a checkpoint's author, and we check for missing ones.

    Its report of wrong shapes stays, since the error that follows refers to it.
    """

    def matters(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING or "MISMATCH" in record.getMessage()

    return filtered_log("transformers.modeling_utils", matters)


def load_config(name: str | os.PathLike[str]) -> Any:
    try:
        with naming_damage(name):
            return AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        if (folder := folder_of(name)) and (folder / "config.json").is_file():
            raise
        raise OSError(
            f"Found no model at {os.fspath(name)!r}. Give a folder that holds a config.json, or the name of a model "
            f"on the Hugging Face Hub that you can reach, such as google-t5/t5-small. ({str(error).splitlines()[0]})"
        ) from error


def source_limit(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int:
    """The most tokens that a backbone reads, or 1,024 where neither it nor its tokenizer says."""
    positions = sizes_of(backbone).source_positions
    # A tokenizer with no limit gives a huge number.
    stated = tokenizer.model_max_length if tokenizer.model_max_length < 1_000_000 else None
    limit = min(filter(None, (positions, stated)), default=1024)
    # A decoder-only model's reply takes positions too.
    return limit - min(DEFAULT_NEW_TOKENS, limit // 4) if architecture_of(backbone.config).is_decoder_only else limit


def set_default_length(model: PreTrainedModel) -> None:
    """A decoder-only model keeps the stock default in its own `generate`, where a prompt may leave little room."""
    generation = model.generation_config
    if generation.max_new_tokens is None and generation.max_length is None and model.config.is_encoder_decoder:
        positions = sizes_of(model).target_positions
        length = getattr(model.config, "max_target_length", None) or DEFAULT_NEW_TOKENS
        # The decoder's start token takes a position.
        generation.max_new_tokens = min(length, positions - 1) if positions else length
        keep_savable(generation)


def _check_vocabulary(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    vocab = sizes_of(backbone).vocab
    beyond = set(range(vocab, len(tokenizer)))
    if beyond - tokenizer.added_tokens_decoder.keys():
        raise ValueError(f"The tokenizer has {len(tokenizer)} tokens and the model only {vocab}. {_OWN_TOKENIZER}")
    if added := beyond - set(tokenizer.all_special_ids):
        warnings.warn(
            f"The model has no embedding for {len(added)} added tokens: it reads them as unknown, and can only copy "
            "them. Call resize_token_embeddings(len(tokenizer)) on it before add_copy_head.",
            stacklevel=3,
        )


def _unpointable_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """Padding, start tokens and language tags. An end token stays, even where it doubles as one of these."""
    skipped = {tokenizer.pad_token_id, tokenizer.bos_token_id, tokenizer.cls_token_id}
    skipped |= set(tokenizer.convert_tokens_to_ids(language_tags(tokenizer)))
    return sorted(skipped - {None, tokenizer.eos_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id})


@torch.no_grad()
def _check_reading(backbone: PreTrainedModel, token_id: int) -> None:
    """Try a backbone of a type that pgn_hf has never seen, so that a wrong reading of it fails at once."""
    config, architecture = backbone.config, architecture_of(backbone.config)
    sizes = architecture.sizes(config)
    source = torch.full((1, _TRIAL_SOURCE), token_id, device=input_device(backbone))
    encoded = backbone.get_encoder()(input_ids=source).last_hidden_state
    decoded = architecture.decode(
        backbone,
        range(sizes.layers),
        input_ids=source[:, :_TRIAL_TARGET],
        source_ids=source,
        encoder_hidden_states=encoded,
        encoder_attention_mask=torch.ones_like(source),
        cache=None,
        use_cache=False,
    )
    fix = f"Give its `sizes` or `read` in pgn_hf.register_backbone({config.model_type!r}, pgn_hf.Architecture(...))."
    parts = [
        ("encoder's states", encoded, (1, _TRIAL_SOURCE, sizes.encoder_width)),
        ("decoder's states", decoded.states, (1, _TRIAL_TARGET, sizes.state_width)),
        ("logits", architecture.logits(backbone, decoded), (1, _TRIAL_TARGET, sizes.vocab)),
        *(
            (f"cross-attention weights of layer {layer}", weights, (1, sizes.heads, _TRIAL_TARGET, _TRIAL_SOURCE))
            for layer, weights in enumerate(decoded.attentions)
        ),
    ]
    for name, tensor, expected in parts:
        if (shape := None if tensor is None else tuple(tensor.shape)) != expected:
            raise ValueError(f"This {config.model_type!r} model's {name} have the shape {shape}, not {expected}. {fix}")
    # A part of the attention may rest on other things than the source, and half precision rounds.
    if any(each is not None and (each.min() < 0 or each.sum(-1).max() > 1.05) for each in decoded.attentions):
        raise ValueError(f"This {config.model_type!r} model's cross-attention weights are no probabilities. {fix}")
