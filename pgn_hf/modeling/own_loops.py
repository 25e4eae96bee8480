"""Which calls of `generate` may leave its stock loops for one of ours."""

import copy
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel
from transformers.generation import GenerationMode

_FOR_THE_STOCK_LOOP = (
    *("assistant_model", "custom_generate", "synced_gpus", "stop_strings", "token_healing", "penalty_alpha"),
    *("cache", "past_key_values", "cache_implementation", "prefill_chunk_size", "decoder_attention_mask"),
    *("output_attentions", "output_hidden_states", "is_assistant"),
)


def ordinary_settings(
    model: PreTrainedModel, options: dict[str, Any], mode: GenerationMode, unsupported: tuple[str, ...] = ()
) -> GenerationConfig | None:
    """The settings of a call with these `options`, if it is a plain search of this `mode`."""
    settings = copy.copy(model.generation_config)
    for given in vars(options.get("generation_config") or settings), options:
        vars(settings).update({name: value for name, value in given.items() if value is not None})
    special = (vars(settings).get(name) for name in _FOR_THE_STOCK_LOOP + unsupported)
    if (
        settings.use_cache is False
        or any(value is not None and value is not False for value in special)
        or settings.get_generation_mode() != mode
        or model.training
        # Sharded models keep their processes in step through the stock loop.
        or (torch.distributed.is_available() and torch.distributed.is_initialized())
    ):
        return None
    return settings
