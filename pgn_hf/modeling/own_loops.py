"""Which calls of `generate` may leave its stock loops for one of ours."""

from collections.abc import Collection

import torch
from transformers import GenerationConfig, PreTrainedModel
from transformers.generation import GenerationMode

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
        and not (torch.distributed.is_available() and torch.distributed.is_initialized())
    )
