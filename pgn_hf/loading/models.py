"""Loads whatever a user names as a model: a checkpoint of ours, a stock one, or one trained with `--no-copy`."""

import os
import warnings
from typing import Any

from transformers import AutoModelForSeq2SeqLM, PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.configuration_pointer_generator import PointerGeneratorConfig
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from .damage import check_generation_config, folder_of, load_tokenizer, naming_damage
from .wrap import add_copy_head, load_backbone, load_config, set_default_length, source_limit

Pair = tuple[PreTrainedModel, PointerGeneratorTokenizer]
_TEXT_SETTINGS = ("prefix", "max_source_length", "max_target_length")


def load(name: str | os.PathLike[str], *, no_copy: bool = False, **settings: Any) -> Pair:
    """`settings` override the config's. With `no_copy`, the model is the bare backbone."""
    if not has_head(load_config(name)):
        backbone = load_backbone(name)
        tokenizer = load_tokenizer(name, trust_remote_code=False)
        if getattr(backbone.config, "no_copy", False):
            _warn_if_decoding_is_missing(name)
        return prepare(backbone, tokenizer, no_copy=no_copy, **settings)
    if no_copy:
        raise ValueError(f"{name} has a copy head, which can't be taken off. Use its stock backbone with `no_copy`.")
    of_tokenizer = {key: settings[key] for key in ("max_oovs", "split_oovs") if key in settings}
    settings.pop("split_oovs", None)
    with naming_damage(name):
        model = AutoModelForSeq2SeqLM.from_pretrained(name, weights_only=True, trust_remote_code=False, **settings)
    _warn_if_decoding_is_missing(name)
    return prepare(model, load_tokenizer(name, PointerGeneratorTokenizer, **of_tokenizer))


def _warn_if_decoding_is_missing(name: str | os.PathLike[str]) -> None:
    """A stock model may have no such file, but each of ours is saved with one."""
    if (folder := folder_of(name)) and not (path := folder / "generation_config.json").exists():
        warnings.warn(f"{path} is missing, so the model decodes without its own settings. Restore it.", stacklevel=3)


def prepare(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, no_copy: bool = False, **settings: Any) -> Pair:
    """Wrap a stock model, unless it is to stay bare, and check any other against its tokenizer."""
    check_generation_config(model.name_or_path)
    if has_head(model.config):
        check_pair(model.config, tokenizer)
        return model, tokenizer
    stays_bare = no_copy or getattr(model.config, "no_copy", False)
    return (without_copy_head if stays_bare else add_copy_head)(model, tokenizer, **settings)


def without_copy_head(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **settings: Any) -> Pair:
    """Mark a backbone as one to leave bare, and give it a tokenizer with no slots."""
    model.config.no_copy = True
    plain = getattr(tokenizer, "backbone_tokenizer", tokenizer)
    defaults = {"prefix": "", "max_source_length": source_limit(model, plain)}
    for key in _TEXT_SETTINGS:
        setattr(model.config, key, settings.get(key, getattr(model.config, key, None) or defaults.get(key)))
    set_default_length(model)
    width = max(model.config.get_text_config(decoder=True).vocab_size, len(plain))
    return model, PointerGeneratorTokenizer(plain, width, max_oovs=0, split_oovs=settings.get("split_oovs", False))


def has_head(config: Any) -> bool:
    # Not isinstance: with trust_remote_code, the class may be the checkpoint's own copy.
    return config.model_type == PointerGeneratorConfig.model_type


def check_pair(config: PointerGeneratorConfig, tokenizer: PreTrainedTokenizerBase) -> None:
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
