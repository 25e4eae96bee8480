"""Tells a model which language to write, in the way that its kind expects. One that can't be told is refused."""

import re
from dataclasses import replace

from babel import Locale
from transformers import PreTrainedModel

from ...inference.settings import Settings
from ...loading.languages import forced_language, language_codes, languages, own_code, source_tags, tagged_prefix
from ...modeling.backbones import backbone_config
from ...modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ...text.languages import closest_language, language_of, parse_language
from ..prompts import is_trained_here, starts_replies, tagged

_T5_PREFIXES = {
    ("en", "de"): "translate English to German: ",
    ("en", "fr"): "translate English to French: ",
    ("en", "ro"): "translate English to Romanian: ",
}
"""T5's vocabulary can spell no other language."""
_NAMES_A_PAIR = re.compile(r"(?i)translate (?:from )?(?:([\w -]+) )?(?:in)?to ([\w -]+?)\W*$")


def with_languages(
    model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, settings: Settings, has_prefix: bool
) -> Settings:
    """The settings that translate as `settings.task` asks, with the languages that then hold in `task`.

    A language may be None, as in correcting grammar. `has_prefix` says that the caller gave one.
    """
    source, target = (settings.task.get(name) for name in ("src_lang", "tgt_lang"))
    backbone = tokenizer.backbone_tokenizer
    if starts_replies(model):
        settings = _instructed(model, settings, source, target, has_prefix)
    elif codes := language_codes(backbone):
        if target is None and settings.generation["forced_bos_token_id"] is None and backbone.tgt_lang is None:
            raise ValueError(f"Give `tgt_lang`. This model has {', '.join(codes)}.")
        with languages(tokenizer, source, target):
            forced = forced_language(tokenizer) if target else {}
        settings = replace(settings, src_lang=source, generation=settings.generation.overridden(forced))
        source, target = source or backbone.src_lang, target or settings.language
    elif tags := source_tags(backbone):
        target = target or next((tag for tag in tags if settings.prefix.startswith(tag)), None)
        if target is None and not (has_prefix or settings.prefix):
            raise ValueError(f"Give `tgt_lang`. This model has {', '.join(tags)}.")
        settings = replace(settings, prefix=tagged_prefix(tokenizer, settings.prefix, target))
    else:
        for name in filter(None, (source, target)):
            parse_language(name)
        prefixes = _prefixes(model)
        is_its_own = settings.prefix not in prefixes.values() and (settings.prefix or is_trained_here(model))
        if has_prefix or is_its_own or backbone_config(model).model_type in ("marian", "fsmt"):
            # It needs no telling, and is taken at the caller's word unless the prefix or the tokenizer says otherwise.
            pair = next((pair for pair, prefix in prefixes.items() if prefix == settings.prefix), None)
            read, written = pair or _pair_of(settings.prefix, tokenizer)
            source, target = _agreed(source, read), _agreed(target, written)
        else:
            source, written = _choose_pair(prefixes, source, target, settings.prefix)
            settings, target = replace(settings, prefix=prefixes[source, written]), target or written
    # The scripts and territories stay, for the checks and for a file's header.
    source, target = (language_of(name) and str(parse_language(name)) for name in (source, target))
    task = {**settings.task, "src_lang": source, "tgt_lang": target}
    return replace(settings, task=task, language=language_of(target) or settings.language)


def _instructed(
    model: PreTrainedModel, settings: Settings, source: str | None, target: str | None, has_prefix: bool
) -> Settings:
    """A chat model is told the languages by name. The tags keep it from obeying or answering the text."""
    read, written = (_english_name(code) if code is not None else None for code in (source, target))
    if not (has_prefix or settings.prefix):
        if written is None:
            raise ValueError("Give `tgt_lang`, such as de. For another job than translating, give `prefix`.")
        order = f"Translate from {read} to {written}." if read else f"Translate to {written}."
        settings = replace(settings, prefix=f"{order}\n\n<{read or 'text'}>{{context}}</{read or 'text'}>")
    return tagged(model, settings, written or "result", "\n")


def _english_name(code: str) -> str:
    """`Portuguese (Brazil)` for `pt_BR`."""
    language, english = parse_language(code), Locale("en")
    details = ", ".join(
        filter(None, (english.scripts.get(language.script), english.territories.get(language.territory)))
    )
    return english.languages.get(language.language, language.language) + (f" ({details})" if details else "")


def _prefixes(model: PreTrainedModel) -> dict[tuple[str, str], str]:
    """By pair. Most configs of T5 list those that it was trained on, but Flan-T5's larger ones don't."""
    config = backbone_config(model)
    tasks = getattr(config, "task_specific_params", None) or {}
    pairs = ((re.fullmatch("translation_(.+)_to_(.+)", name), task) for name, task in tasks.items())
    listed = {(pair[1], pair[2]): task["prefix"] for pair, task in pairs if pair and task.get("prefix")}
    return listed or (_T5_PREFIXES if config.model_type == "t5" else {})


def _pair_of(prefix: str, tokenizer: PointerGeneratorTokenizer) -> list[str | None]:
    """The languages that a prefix names, or else a Marian tokenizer for one pair."""
    named = _NAMES_A_PAIR.search(prefix)
    own = (getattr(tokenizer.backbone_tokenizer, name, None) for name in ("source_lang", "target_lang"))
    return [name if language_of(name) else None for name in (named.groups() if named else own)]


def _agreed(asked: str | None, own: str | None) -> str | None:
    if asked and own:
        own_code(asked, [own])
    return asked or own


def _choose_pair(
    prefixes: dict[tuple[str, str], str], source: str | None, target: str | None, stored: str
) -> tuple[str, str]:
    for (read, written), prefix in prefixes.items():
        is_target = prefix == stored if target is None else closest_language(target, [written])
        if is_target and (source is None or closest_language(source, [read])):
            return read, written
    if not prefixes:
        raise ValueError(
            "This model has no known way of being told a language. Give the `prefix` that it was trained to translate "
            "with, or an empty one if it needs none."
        )
    has = ", ".join(f"{read} into {written}" for read, written in prefixes)
    problem = "Give `tgt_lang`" if target is None else f"Cannot translate {f'{source} ' if source else ''}into {target}"
    raise ValueError(f"{problem}. This model translates {has}. For another job that it has learnt, give `prefix`.")
