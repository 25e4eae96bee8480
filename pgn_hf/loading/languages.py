"""Tells a multilingual backbone which languages it reads and writes."""

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.generation_settings import keep_savable
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.languages import closest_language, language_of

_SOURCE_TAG = re.compile(r"^(?:>>\S+<<|<2\S+>) ?")


def language_codes(backbone: PreTrainedTokenizerBase) -> list[str]:
    """What `src_lang` and `tgt_lang` may be. Most tokenizers take neither."""
    if not hasattr(backbone, "src_lang"):
        return []
    return list(getattr(backbone, "lang_code_to_id", None) or language_tags(backbone))


def language_tags(backbone: PreTrainedTokenizerBase) -> list[str]:
    """The tokens that name a language: `en_XX`, `eng_Latn`, `__en__` or `>>de<<`, unlike T5's `<extra_id_0>`."""
    tags = [tag for tag in map(str, backbone.extra_special_tokens) if tag.isidentifier() and "_" in tag]
    return tags + source_tags(backbone)


def source_tags(backbone: PreTrainedTokenizerBase) -> list[str]:
    """MADLAD, and a Marian model for several languages, are told which to write by one of these before the source."""
    return getattr(backbone, "supported_language_codes", None) or _madlad_tags(backbone)


@lru_cache(maxsize=1)
def _madlad_tags(backbone: PreTrainedTokenizerBase) -> list[str]:
    """They are ordinary pieces of its vocabulary, such as `<2de>`."""
    return sorted(piece for piece in backbone.get_vocab() if piece.startswith("<2") and language_of(piece))


def own_code(asked: str, codes: Collection[str]) -> str:
    """The model's code for a language: `de_DE`, `deu_Latn` or `>>de<<` for `de`, and `zho_Hant` for `zh-TW`."""
    if (own := closest_language(str(asked), codes)) is None:
        names = ", ".join(code.strip("_") for code in codes)
        raise ValueError(f"This model has no language {asked!r}. Its codes are {names}.")
    return own


def tagged_prefix(tokenizer: PointerGeneratorTokenizer, prefix: str, tgt_lang: str | None) -> str:
    """The prefix with the tag for `tgt_lang` in place of any other, if this backbone takes such tags."""
    if tgt_lang is None or not (tags := source_tags(tokenizer.backbone_tokenizer)):
        return prefix
    return f"{own_code(tgt_lang, tags)} {_SOURCE_TAG.sub('', prefix)}"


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
    """Both settings are saved: with the tokenizer and the generation config, or in Marian's prefix."""
    for name, code in _checked(tokenizer, src_lang, tgt_lang).items():
        setattr(tokenizer, name, code)
        tokenizer.backbone_tokenizer.init_kwargs[name] = code
    if tgt_lang is not None:
        model.config.prefix = tagged_prefix(tokenizer, model.config.prefix, tgt_lang)
        model.generation_config.update(**forced_language(tokenizer))
        keep_savable(model.generation_config)


def check_target_language(model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer) -> None:
    """Before training: targets must be tagged with the language that the model will then be made to write."""
    if not (codes := language_codes(tokenizer.backbone_tokenizer)):
        return
    forced = forced_language(tokenizer)
    if not forced or any(getattr(model.generation_config, name) != id_ for name, id_ in forced.items()):
        raise ValueError(
            "This model has to be told which language it writes. Give `tgt_lang`, and `src_lang` for the sources. "
            f"Its codes are {', '.join(code.strip('_') for code in codes)}."
        )


def _checked(tokenizer: PointerGeneratorTokenizer, src_lang: str | None, tgt_lang: str | None) -> dict[str, str]:
    given = {name: code for name, code in (("src_lang", src_lang), ("tgt_lang", tgt_lang)) if code is not None}
    backbone = tokenizer.backbone_tokenizer
    if source_tags(backbone):  # They are no setting of the tokenizer's.
        given.pop("tgt_lang", None)
    codes = language_codes(backbone)
    if given and not codes:
        raise ValueError(f"{type(backbone).__name__} has no language codes. Leave out `{next(iter(given))}`.")
    return {name: own_code(code, codes) for name, code in given.items()}
