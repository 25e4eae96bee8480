"""Tells a model which language to write, in the way that its kind expects."""

import re
from collections.abc import Collection
from dataclasses import replace

from babel.core import get_global
from transformers import PreTrainedModel

from ...documents.languages import language_parts
from ...inference.settings import Settings
from ...loading.languages import forced_language, language_codes, languages, source_tags, tagged_prefix
from ...modeling.backbones import backbone_config
from ...modeling.tokenization_pointer_generator import PointerGeneratorTokenizer


def directed(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, settings: Settings, has_prefix: bool
) -> Settings:
    """The settings that translate as `settings.task` asks, with the languages that then hold in `task`.

    A language may be None, as in correcting grammar. `has_prefix` says that the caller gave one.
    """
    source, target = (settings.task.get(name) for name in ("src_lang", "tgt_lang"))
    backbone = tokenizer.backbone_tokenizer
    prefixes = _prefixes(model)
    if codes := language_codes(backbone):
        source = source and _closest(source, codes)
        if target is None and settings.generation["forced_bos_token_id"] is None and backbone.tgt_lang is None:
            raise ValueError(f"Give `tgt_lang`. This model has {', '.join(codes)}.")
        with languages(tokenizer, source, target and _closest(target, codes)):
            forced = forced_language(tokenizer) if target else {}
        settings = replace(settings, src_lang=source, generation=settings.generation.overridden(forced))
        source, target = source or backbone.src_lang, target or settings.language
    elif (tags := [tag.strip("<>") for tag in source_tags(backbone)]) and not has_prefix:
        target = target or next((tag for tag in tags if settings.prefix.startswith(f">>{tag}<<")), None)
        if target is None and not settings.prefix:
            raise ValueError(f"Give `tgt_lang`. This model has {', '.join(tags)}.")
        settings = replace(
            settings, prefix=tagged_prefix(tokenizer, settings.prefix, target and _closest(target, tags))
        )
    elif has_prefix or (settings.prefix and settings.prefix not in prefixes.values()):
        # It says what to do, and we know the languages only if it is one of the model's own.
        named = next((pair for pair, prefix in prefixes.items() if prefix == settings.prefix), (None, None))
        source, target = source or named[0], target or named[1]
    elif prefixes:
        source, target = _pair(prefixes, source, target, settings.prefix)
        settings = replace(settings, prefix=prefixes[source, _closest(target, [into for _, into in prefixes])])
    else:
        # A Marian model for one pair names it. Any other model is taken at the caller's word.
        own = [_language(getattr(backbone, name, None)) for name in ("source_lang", "target_lang")]
        for asked, has in zip((source, target), own, strict=True):
            if asked and has:
                _closest(asked, [has])
        source, target = source or own[0], target or own[1]
    task = {**settings.task, "src_lang": _language(source), "tgt_lang": target and "_".join(language_parts(target))}
    return replace(settings, task=task, language=_language(target) or settings.language)


def is_latin(language: str | None) -> bool:
    return "Latn" in get_global("likely_subtags").get((language or "").partition("_")[0], "")


def _prefixes(model: PreTrainedModel) -> dict[tuple[str, str], str]:
    """T5's config lists the pairs that it was trained on."""
    tasks = getattr(backbone_config(model), "task_specific_params", None) or {}
    pairs = ((re.fullmatch("translation_(.+)_to_(.+)", name), task) for name, task in tasks.items())
    return {(pair[1], pair[2]): task["prefix"] for pair, task in pairs if pair and task.get("prefix")}


def _pair(prefixes: dict[tuple[str, str], str], source: str | None, target: str | None, stored: str) -> tuple[str, str]:
    for (read, written), prefix in prefixes.items():
        is_target = prefix == stored if target is None else language_parts(target)[0] == written
        if is_target and (source is None or language_parts(source)[0] == read):
            return read, target or written
    has = ", ".join(f"{read} into {written}" for read, written in prefixes)
    problem = "Give `tgt_lang`" if target is None else f"Cannot translate {f'{source} ' if source else ''}into {target}"
    raise ValueError(f"{problem}. This model translates {has}. For another job that it has learnt, give `prefix`.")


def _closest(asked: str, codes: Collection[str]) -> str:
    """The model's own code for a language: `de_DE` or `deu_Latn` for `de`, and `zho_Hant` for `zh-TW`."""
    if spelt := next((code for code in codes if code.strip("_") == asked.strip("_<>")), None):
        return spelt
    parts = language_parts(asked)
    likely = get_global("likely_subtags")
    wanted = {*parts, *(likely.get("_".join(parts)) or likely.get(parts[0], "")).split("_")}
    if not (same := [code for code in codes if _language(code) == parts[0]]):
        raise ValueError(f"This model has no language {asked!r}. Its codes are {', '.join(codes)}.")
    return max(same, key=lambda code: (len(set(parts) & set(code.split("_"))), len(wanted & set(code.split("_")))))


def _language(code: str | None) -> str | None:
    """`de` for `de_DE`, and None for what is no language, such as Marian's group `ROMANCE`."""
    try:
        language = language_parts(code or "")[0]
    except ValueError:
        return None
    return language if language in get_global("likely_subtags") else None
