"""What the runner is told about a tokenizer and a search. Whatever it can't honour is refused here."""

import sys
from functools import cache
from typing import Any

import regex
import torch
from transformers import GenerationConfig, PreTrainedModel

from ...inference.settings import Settings
from ...loading.languages import languages
from ...modeling.generation_settings import HEAD_SETTINGS, GenerationSettings
from ...modeling.lstm_jieba import JiebaTokenizer
from ...modeling.spacing import CJK
from ...modeling.tokenization_pointer_generator import PointerGeneratorTokenizer

_DEFAULTS: dict[str, Any] = {
    "num_beams": 1,
    "length_penalty": 1.0,
    "early_stopping": False,
    "coverage_penalty": 0.0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "renormalize_logits": False,
}
_ID_LISTS = ("eos_token_id", "forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens")
_HONOURED = {
    *_DEFAULTS,
    *_ID_LISTS,
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens", "bad_words_ids", "limit_slot_repeats"),
    *("decoder_start_token_id", "bos_token_id", "pad_token_id", "force_p_gen"),
}
_WITHOUT_EFFECT = {
    # These act only beside a setting that is refused.
    *("temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"),
    *("diversity_penalty", "num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_lookbehind"),
    *("assistant_confidence_threshold", "target_lookbehind", "max_matching_ngram_size"),
    # These change how `generate` works or what else it returns, but not its output.
    *("use_cache", "num_draft_tokens", "prompt_lookup_num_tokens", "compile_config", "disable_compile"),
    *("return_dict_in_generate", "output_scores", "output_logits", "output_attentions", "output_hidden_states"),
    "transformers_version",
}
_OFF_AT_ONE = ("num_return_sequences", "num_beam_groups", "encoder_repetition_penalty", "guidance_scale")


def search_settings(model: PreTrainedModel, generation: GenerationSettings) -> dict[str, Any]:
    names = {*vars(GenerationConfig()), *HEAD_SETTINGS, *generation.given} - _HONOURED - _WITHOUT_EFFECT
    for name in sorted(name for name in names if not name.startswith("_")):
        if (value := generation[name]) and not (name in _OFF_AT_ONE and value == 1):
            raise ValueError(
                f"The model decodes with {name}={value!r}, which the exported runner can't do: it has greedy decoding "
                f"and beam search. Remove {name} from the checkpoint's generation_config.json."
            )
    longest, positions = generation.longest_output, model.sizes.target_positions
    if longest is None or longest > (positions or longest):
        limit = f", of at most the backbone's {positions} positions" if positions else ""
        raise ValueError(f"The longest output is {longest} tokens. Give `max_new_tokens`{limit}.")

    search = {name: default if generation[name] is None else generation[name] for name, default in _DEFAULTS.items()}
    search |= {name: _ids(generation[name]) for name in _ID_LISTS}
    for name in "suppress_tokens", "begin_suppress_tokens":
        search[name] = [id_ for id_ in search[name] if 0 <= id_ < model.config.vocab_size]
    start, shortest = generation["decoder_start_token_id"], generation["min_new_tokens"]
    ends = [[id_] for id_ in generation.end_ids]
    return search | {
        "decoder_start_token_id": generation["bos_token_id"] if start is None else start,
        "max_new_tokens": longest,
        "min_new_tokens": (generation["min_length"] or 1) - 1 if shortest is None else shortest,
        "bad_words_ids": [word for word in generation["bad_words_ids"] or [] if word not in ends],
        "limit_slot_repeats": model.limits_slot_repeats(generation),
        "vocab_size": model.sizes.vocab,
        "first_oov_id": model.config.first_oov_id,
        "extended_size": model.config.vocab_size,
    }


def tokenizer_settings(tokenizer: PointerGeneratorTokenizer, settings: Settings) -> dict[str, Any]:
    backbone, finder = tokenizer.backbone_tokenizer, tokenizer.finder
    if isinstance(backbone, JiebaTokenizer):
        raise ValueError(
            "This model's tokenizer cuts words with jieba, which the tokenizers library can't run. "
            "To export an LSTM, train it with the segmentation char or space."
        )
    if not backbone.is_fast:
        raise ValueError(
            f"This model's tokenizer, {type(backbone).__name__}, is written in Python, and the exported folder can "
            "carry only a tokenizer.json. Deploy it with pgn-hf serve."
        )
    with languages(tokenizer, settings.src_lang, None):
        before, after = tokenizer.frame(target=False)
    return {
        "before": before,
        "after": after,
        "max_source_length": settings.max_source_length,
        "truncation_side": tokenizer.truncation_side,
        "size": len(tokenizer),
        "first_oov_id": tokenizer.first_oov_id,
        "max_oovs": tokenizer.max_oovs,
        "split_oovs": tokenizer.split_oovs,
        "split_special_tokens": backbone.split_special_tokens,
        "pad_id": tokenizer.pad_token_id,
        "unk_id": tokenizer.unk_token_id,
        "space_id": finder.space_id,
        "lost_ids": sorted(finder.control_ids),
        "special_ids": sorted(tokenizer.all_special_ids),
        "uncased": finder.key("A") == "a",
        "tokens_are_text": finder.joiner.tokens_are_text,
        "adds_spaces": finder.joiner.adds_spaces,
        "clean_up": bool(tokenizer.clean_up_tokenization_spaces and not finder.joiner.is_bpe),
        "patterns": _patterns(is_spaced=finder.joiner.adds_spaces or finder.joiner.tokens_are_text),
    }


@cache
def _patterns(is_spaced: bool) -> dict[str, str]:
    """Those of `spacing` and `PieceFinder`, for `re`. It knows no scripts, so each class is spelt out as ranges."""
    characters = "".join(map(chr, range(sys.maxunicode + 1)))

    def ranges(members: str) -> str:
        runs = regex.findall(f"(?V1)[{members}]+", characters)
        return "[" + "".join(f"{run[0]}-{run[-1]}" for run in runs) + "]"

    cjk, other = ranges(CJK), ranges(rf"[\p{{L}}\p{{N}}\p{{M}}]--[{CJK}]")
    mark, picture, flag = map(ranges, (r"\p{M}", r"\p{Extended_Pictographic}", r"\p{Regional_Indicator}"))
    extension = ranges(r"\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}")
    control = ranges(r"\p{GCB=Control}")
    grapheme = f"{control}|(?:{flag}{{2}}|{picture}(?:{extension}*\u200d{picture})*|.){extension}*"
    return {
        "cjk": cjk,
        "word": ranges(rf"\p{{L}}--[{CJK}]") + "+",
        "between_cjk": f"(?<={cjk}) (?={cjk})",
        "not_between_words": f"(?<!{other}) | (?!{other})",
        "oov_part": f"{cjk}{mark}*|(?:(?!{cjk}).)+" if is_spaced else grapheme,
    }


def _ids(ids: Any) -> list[int]:
    return [] if ids is None else torch.as_tensor(ids).flatten().tolist()
