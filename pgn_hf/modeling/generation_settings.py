"""Which generation setting wins: an argument, over the `generation_config` beside it, over the model's own."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel
from transformers.generation import GenerationMode

HEAD_SETTINGS = ("force_p_gen", "coverage_penalty", "limit_slot_repeats", "num_draft_tokens")
"""What our `generate` takes beyond the stock one's arguments."""

_TWO_SPELLINGS = (("max_length", "max_new_tokens"), ("min_length", "min_new_tokens"))


@dataclass(frozen=True)
class GenerationSettings:
    """`settings[name]` is the value that holds, or None. `given` has the arguments that make `generate` agree."""

    stored: GenerationConfig
    given: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, getattr(self.stored, name, None))

    def overridden(self, options: Mapping[str, Any]) -> "GenerationSettings":
        """As in `generate`, an argument of None switches a setting off, and a None in a config says nothing."""
        return self._with(stated(options.get("generation_config")))._with(options)

    def _with(self, options: Mapping[str, Any]) -> "GenerationSettings":
        changes = dict(options)
        for names in _TWO_SPELLINGS:
            # A length replaces the one before it, whichever way each is spelled. No length leaves it.
            lengths = {name: length for name in names if (length := changes.pop(name, None)) is not None}
            if lengths:
                changes |= {name: None for name in names if self[name] is not None} | lengths
        return GenerationSettings(self.stored, {**self.given, **changes})

    @property
    def mode(self) -> GenerationMode:
        config = copy.copy(self.stored)
        vars(config).update(self.given)
        return config.get_generation_mode(self["assistant_model"])

    @property
    def longest_output(self) -> int | None:
        """In tokens, without the decoder's start."""
        return self["max_new_tokens"] or (self["max_length"] and self["max_length"] - 1)

    @property
    def end_ids(self) -> list[int]:
        ends = self["eos_token_id"]
        return [] if ends is None else torch.as_tensor(ends).flatten().tolist()


def settings_of(model: PreTrainedModel, options: Mapping[str, Any]) -> GenerationSettings:
    """The settings of `model.generate(**options)`."""
    return GenerationSettings(model.generation_config, {}).overridden(options)


def stated(config: GenerationConfig | None) -> dict[str, Any]:
    entries = vars(config).items() if config is not None else ()
    return {
        name: value
        for name, value in entries
        if value is not None and not name.startswith("_") and name != "transformers_version"
    }


def keep_savable(config: GenerationConfig) -> GenerationConfig:
    """Call this after changing a model's generation config.

    Transformers saves one with idle settings, such as a `temperature` without sampling, only while it is as it was
    loaded. Dropping them would be wrong: they count again once a call asks for sampling or beams.
    """
    config._original_object_hash = hash(config)
    return config
