"""A call's settings, resolved once: the call's, over the pipeline's, over the tokenizer's and the checkpoint's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from transformers import PreTrainedModel

from ..alignment.letters import check_language
from ..constraints import options as constraints
from ..constraints.protocol import Rule
from ..engine.closing import Listener
from ..engine.packing import check_int8
from ..loading.languages import forced_language, languages, tagged_prefix
from ..loading.wrap import DEFAULT_NEW_TOKENS
from ..modeling.generation_settings import GenerationSettings, settings_of
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.prompt import Prompt


@dataclass(frozen=True)
class Settings:
    """The fields from `prefix` to `listen` are the pipeline's arguments. `task` has those that a task adds.

    A task sets `align` to get each output's alignment, and `reply` and `closings` for a chat model's prompts.
    """

    generation: GenerationSettings
    rules: tuple[Rule, ...]
    task: Mapping[str, Any]
    prefix: str
    max_source_length: int
    batch_size: int | None = None
    src_lang: str | None = None
    tgt_lang: str | None = None
    notes: bool = False
    trace: bool = False
    tuned: bool = True
    int8: bool = False
    restore: bool = True
    language: str | None = None
    """The outputs' language, for the word list."""
    listen: Listener | None = None
    """Gets a chat model's prompt and its reply after each token, unless with beams. A true result ends the reply."""
    align: bool = False
    reply: str = ""
    closings: tuple[str, ...] = ()
    """Any but the first is no closing for a source that has it."""

    def __post_init__(self) -> None:
        for name in "batch_size", "max_source_length":
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"{name} is {value}, but must be 1 or more.")
        if self.int8 and not self.tuned:
            raise ValueError("`int8` is part of the engine, which `tuned` has switched off. Leave one of them out.")

    def prompt(self, source: str, question: str | None = None) -> Prompt:
        reply = self.reply.replace("{question}", question or "")
        closings = (*self.closings[:1], *(closing for closing in self.closings[1:] if closing not in source))
        return replace(Prompt.of(self.prefix, source, question), reply=reply, closings=closings)

    @property
    def sequences(self) -> int:
        return self.generation["num_return_sequences"] or 1


_ARGUMENTS = [field.name for field in fields(Settings)][3:-3]


def resolve(
    model: PreTrainedModel,
    tokenizer: PointerGeneratorTokenizer,
    layers: Sequence[Mapping[str, Any]],
    task_arguments: Collection[str] = (),
) -> Settings:
    """A later layer of arguments wins. Those that neither we nor a task know are `generate`'s."""
    own = {"prefix": model.config.prefix, "max_source_length": model.config.max_source_length}
    # A bare backbone is the baseline, which copies in no way unless asked. A decoder-only model can spell anything.
    own["restore"] = not model.config.no_copy and model.config.is_encoder_decoder
    others: dict[str, Any] = {}
    generation = _tokenizers_language(settings_of(model, {}), tokenizer)
    if not model.config.is_encoder_decoder:
        generation = _for_replies(generation, model, tokenizer)
    for layer in map(dict, layers):
        others |= {name: layer.pop(name) for name in (*task_arguments, *constraints.OPTIONS) if name in layer}
        given = {name: value for name in _ARGUMENTS if (value := layer.pop(name, None)) is not None}
        own |= given
        with languages(tokenizer, given.get("src_lang"), given.get("tgt_lang")):
            language = forced_language(tokenizer) if "tgt_lang" in given else {}
        generation = generation.overridden(language | layer)

    if not (isinstance(beams := generation.given.get("num_beams", 1), Integral) and int(beams) > 0):
        raise ValueError(f"num_beams is {beams!r}, but must be a whole number, 1 or more.")
    for name, least in ("max_new_tokens", 1), ("max_length", 2):
        if (length := generation.given.get(name)) is not None and length < least:
            raise ValueError(f"{name} is {length}, but must be {least} or more.")
    if generation["stop_strings"]:
        if tokenizer.find_oovs("abcdef"):  # Transformers spells this word to learn how tokens join.
            raise ValueError("stop_strings doesn't work with a vocabulary of whole words. Pass eos_token_id instead.")
        generation = generation.overridden({"tokenizer": generation["tokenizer"] or tokenizer.backbone_tokenizer})
    if not model.config.is_encoder_decoder and (positions := model.sizes.target_positions):
        own["max_source_length"] = min(own["max_source_length"], positions - 1)  # A reply needs a position.
    own["prefix"] = tagged_prefix(tokenizer, own["prefix"], own.get("tgt_lang"))
    if own.get("int8"):
        check_int8(model)
    check_language(own.get("language"))
    # Unasked, a tokenizer may take its source's language for the target's.
    read, written = (getattr(tokenizer.backbone_tokenizer, name, None) for name in ("src_lang", "tgt_lang"))
    own.setdefault("language", own.get("tgt_lang", None if written == read else written))
    task = {name: others[name] for name in task_arguments if name in others}
    return Settings(generation, constraints.rules_for(others), task, **own)


def _for_replies(
    generation: GenerationSettings, model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer
) -> GenerationSettings:
    """A reply ends with its turn, whichever end tokens the checkpoint lists."""
    ends = list(dict.fromkeys([tokenizer.eos_token_id, *generation.end_ids]))
    length = generation["max_new_tokens"] or model.config.max_target_length or DEFAULT_NEW_TOKENS
    return generation.overridden(
        {"eos_token_id": ends, "pad_token_id": tokenizer.pad_token_id, "max_new_tokens": length}
    )


def _tokenizers_language(generation: GenerationSettings, tokenizer: PointerGeneratorTokenizer) -> GenerationSettings:
    language = forced_language(tokenizer)
    # Unasked, mBART-50's tokenizer takes its source's language for the target's. That must not beat a stored one.
    if language and tokenizer.tgt_lang == tokenizer.src_lang and generation[next(iter(language))] is not None:
        return generation
    return generation.overridden(language)
