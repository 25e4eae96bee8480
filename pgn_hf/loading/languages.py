"""Tells a multilingual backbone which languages it reads and writes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.generation_settings import keep_savable
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer


def language_codes(backbone: PreTrainedTokenizerBase) -> list[str]:
    """What `src_lang` and `tgt_lang` may be. Most tokenizers take neither."""
    if not hasattr(backbone, "src_lang"):
        return []
    return list(getattr(backbone, "lang_code_to_id", None) or map(str, backbone.extra_special_tokens))


def language_tags(backbone: PreTrainedTokenizerBase) -> list[str]:
    """The tokens that name a language: `en_XX`, `eng_Latn`, `__en__` or `>>de<<`, unlike T5's `<extra_id_0>`."""
    tags = [tag for tag in map(str, backbone.extra_special_tokens) if tag.isidentifier() and "_" in tag]
    return tags + getattr(backbone, "supported_language_codes", [])


@contextmanager
def languages(tokenizer: PointerGeneratorTokenizer, src_lang: str | None, tgt_lang: str | None) -> Iterator[None]:
    """Give the tokenizer these languages for a while."""
    given = _checked(tokenizer, src_lang, tgt_lang)
    before = {name: getattr(tokenizer, name) for name in given}
    try:
        for name, code in given.items():
            setattr(tokenizer, name, code)
        yield
    finally:
        for name, code in before.items():
            setattr(tokenizer, name, code)


def any_target_language(tokenizer: PointerGeneratorTokenizer) -> AbstractContextManager[None]:
    """For reading outputs. With no `tgt_lang`, M2M100's tokenizer fails on them, and mBART-50's sets one."""
    backbone = tokenizer.backbone_tokenizer
    is_unset = hasattr(backbone, "src_lang") and backbone.tgt_lang is None
    return languages(tokenizer, None, backbone.src_lang if is_unset else None)


def forced_language(tokenizer: PointerGeneratorTokenizer) -> dict[str, int]:
    """The generation setting that makes a model write the tokenizer's `tgt_lang`, if it has one."""
    if getattr(tokenizer.backbone_tokenizer, "tgt_lang", None) is None:
        return {}
    before, after = tokenizer.frame(target=True)
    # The first mBART puts the tag after a target, and starts decoding from it.
    return {"forced_bos_token_id": before[0]} if before else {"decoder_start_token_id": after[-1]}


def set_languages(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, src_lang: str | None, tgt_lang: str | None
) -> None:
    """Both settings are saved with the tokenizer and the generation config."""
    for name, code in _checked(tokenizer, src_lang, tgt_lang).items():
        setattr(tokenizer, name, code)
        tokenizer.backbone_tokenizer.init_kwargs[name] = code
    if tgt_lang is not None:
        model.generation_config.update(**forced_language(tokenizer))
        keep_savable(model.generation_config)


def _checked(tokenizer: PointerGeneratorTokenizer, src_lang: str | None, tgt_lang: str | None) -> dict[str, str]:
    given = {name: code for name, code in (("src_lang", src_lang), ("tgt_lang", tgt_lang)) if code is not None}
    backbone = tokenizer.backbone_tokenizer
    for name, code in given.items():
        if not (codes := language_codes(backbone)):
            raise ValueError(f"{type(backbone).__name__} has no language codes. Leave out `{name}`.")
        if code not in codes:
            raise ValueError(f"This backbone has no language {code!r}. Its codes are {', '.join(codes)}.")
    return given
