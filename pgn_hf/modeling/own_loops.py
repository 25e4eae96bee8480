"""Which calls of `generate` may leave its stock loops for one of ours, and what ours have in common."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    MinLengthLogitsProcessor,
    MinNewTokensLengthLogitsProcessor,
    PreTrainedModel,
    SuppressTokensLogitsProcessor,
)
from transformers.generation import GenerationMode
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from .generation_settings import HEAD_SETTINGS, GenerationSettings

_STOCK_SETTINGS = vars(GenerationConfig()).keys()
_KNOWN = {
    *HEAD_SETTINGS,
    *("generation_config", "input_ids", "attention_mask", "encoder_outputs", "decoder_input_ids", "use_cache"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "return_dict_in_generate"),
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping"),
    # `generate` turns these into the processors and criteria that it hands to the loop.
    *("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "renormalize_logits"),
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens", "max_time", "exponential_decay_length_penalty"),
    *("repetition_penalty", "encoder_repetition_penalty", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"),
    *("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens", "remove_invalid_values"),
    *("forced_bos_token_id", "forced_eos_token_id"),
    # These act only in other modes, and stored configs are full of them.
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff", "num_beam_groups"),
    *("diversity_penalty", "num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_lookbehind"),
    *("assistant_confidence_threshold", "target_lookbehind", "transformers_version", "_from_model_config"),
}


def is_plain_search(
    model: PreTrainedModel, settings: GenerationSettings, mode: GenerationMode, also_known: Collection[str] = ()
) -> bool:
    """Whether it is a search of this `mode` that sets only what our loops know. All else is for the stock ones."""
    unknown = (settings[name] for name in {*_STOCK_SETTINGS, *settings.given} - _KNOWN - set(also_known))
    return (
        all(value is None or value is False for value in unknown)
        and settings["use_cache"] is not False
        and settings.mode == mode
        and not model.training
        # Sharded models keep their processes in step through the stock loop.
        and not (is_fsdp_managed_module(model) or is_deepspeed_zero3_enabled())
    )


def process_in_place(processors: LogitsProcessorList, input_ids: Tensor, scores: Tensor) -> Tensor:
    """The stock processors that only ban a few ids do so here in place."""
    for processor in processors:
        if type(processor) is SuppressTokensLogitsProcessor:
            banned, until = processor.suppress_tokens, math.inf
        elif type(processor) is MinLengthLogitsProcessor:
            banned, until = processor.eos_token_id, processor.min_length
        elif type(processor) is MinNewTokensLengthLogitsProcessor:
            banned, until = processor.eos_token_id, processor.prompt_length_to_skip + processor.min_new_tokens
        else:
            scores = processor(input_ids, scores)
            continue
        if input_ids.shape[1] < until:
            # An id outside the vocabulary bans nothing, and a mask of the others would be read from the device.
            ids = banned.to(scores.device).long()
            inside = ids.clamp(0, scores.shape[1] - 1)
            scores.index_add_(1, inside, torch.where(ids == inside, -math.inf, 0.0).to(scores).expand(len(scores), -1))
    return scores
