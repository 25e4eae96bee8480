"""Loads whatever a user names as a model: a checkpoint of ours, a stock one, or one trained with `--no-copy`."""

import os
from typing import Any

from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.configuration_pointer_generator import BARE_SETTINGS, PointerGeneratorConfig
from ..modeling.modeling_causal import PointerGeneratorForCausalLM
from ..modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration
from ..modeling.modeling_pointer_generator import PointerGeneratorForConditionalGeneration
from ..modeling.shipping import check_decoding
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from .chat import ChatTokenizer
from .damage import load_tokenizer, naming_damage
from .wrap import add_copy_head, load_backbone, load_config

Pair = tuple[PreTrainedModel, PointerGeneratorTokenizer]
_CLASSES: dict[str, Any] = {
    "pointer-generator": PointerGeneratorForConditionalGeneration,
    "pointer-generator-causal": PointerGeneratorForCausalLM,
    "lstm-seq2seq": LstmSeq2SeqForConditionalGeneration,
}


def load(name: str | os.PathLike[str], *, no_copy: bool = False, dtype: str = "auto", **settings: Any) -> Pair:
    """`settings` override the config's. With `no_copy`, the model's gate is fixed at 1."""
    if not has_head(config := load_config(name)):
        backbone = load_backbone(name, dtype)
        tokenizer = load_tokenizer(name, trust_remote_code=False)
        if getattr(backbone.config, "no_copy", False):  # A stock model may have no generation config.
            check_decoding(name)
        return prepare(backbone, tokenizer, no_copy=no_copy, **settings)
    if no_copy:
        raise ValueError(f"{name} has a copy head, which can't be taken off. Use its stock backbone with `no_copy`.")
    of_tokenizer = {key: settings[key] for key in ("max_oovs", "split_oovs") if key in settings}
    settings.pop("split_oovs", None)
    with naming_damage(name):
        model = AutoModel.from_pretrained(name, dtype=dtype, weights_only=True, trust_remote_code=False, **settings)
    if not config.is_encoder_decoder:
        return prepare(model, load_tokenizer(name, trust_remote_code=False))
    return prepare(model, load_tokenizer(name, PointerGeneratorTokenizer, **of_tokenizer))


def prepare(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, no_copy: bool = False, **settings: Any) -> Pair:
    """Give a model without a head one, and check any other against its tokenizer."""
    model = _with_our_classes(model)
    if not has_head(model.config):
        stays_bare = no_copy or getattr(model.config, "no_copy", False)
        model, tokenizer = (without_copy_head if stays_bare else add_copy_head)(model, tokenizer, **settings)
    if not model.config.is_encoder_decoder and not isinstance(tokenizer, ChatTokenizer):
        tokenizer = ChatTokenizer(tokenizer, model.sizes.vocab)
    check_pair(model.config, tokenizer)
    return model, tokenizer


def without_copy_head(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **settings: Any) -> Pair:
    """Wrap a backbone so that it writes just what it would by itself: no slots, and a gate that is fixed at 1."""
    stored = {name: value for name in BARE_SETTINGS if (value := getattr(model.config, name, None)) is not None}
    settings = stored | settings | {"no_copy": True, "max_oovs": 0, "share_unk": False}
    return add_copy_head(model, tokenizer, **settings)


def _with_our_classes(model: PreTrainedModel) -> PreTrainedModel:
    """A model that was loaded before pgn_hf was imported runs its checkpoint's code, which may be any release's."""
    ours = _CLASSES.get(model.config.model_type)
    if ours is None or isinstance(model.config, ours.config_class):
        return model
    config, weights = ours.config_class.from_dict(model.config.to_dict()), model.state_dict()
    rebuilt = ours.from_pretrained(None, config=config, state_dict=weights, generation_config=model.generation_config)
    return rebuilt.to(model.device, model.dtype)


def has_head(config: Any) -> bool:
    # Not isinstance: with trust_remote_code, the class may be the checkpoint's own copy.
    return config.model_type.startswith(PointerGeneratorConfig.model_type)


def check_pair(config: Any, tokenizer: PreTrainedTokenizerBase) -> None:
    """Only a model with slots records its tokenizer."""
    if not (has_head(config) and config.is_encoder_decoder):
        return
    fix = "Use the tokenizer that was saved with this model."
    if not hasattr(tokenizer, "first_oov_id"):
        raise ValueError(f"This model needs a PointerGeneratorTokenizer, and got a {type(tokenizer).__name__}. {fix}")
    for key in ("first_oov_id", "max_oovs", "unk_token_id"):
        if getattr(tokenizer, key) != getattr(config, key):
            raise ValueError(
                f"The tokenizer's {key} is {getattr(tokenizer, key)}, and the model's {getattr(config, key)}. {fix}"
            )
    if config.vocabulary_hash not in (None, tokenizer.vocabulary_hash()):
        raise ValueError(f"The tokenizer has another vocabulary than the model. {fix}")
