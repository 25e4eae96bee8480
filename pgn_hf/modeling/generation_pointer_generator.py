"""Sets the stock `generate` up for the extended vocabulary."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, LogitNormalization, LogitsProcessorList, PreTrainedConfig
from transformers.masking_utils import create_masks_for_generate

from .bans import bans_of
from .decoding import CoveragePenaltyLogitsProcessor, DeadSlotLogitsProcessor, DecodingState, SlotLoopLogitsProcessor
from .generation_settings import HEAD_SETTINGS, GenerationSettings, settings_of

_POSITIONAL = list(inspect.signature(GenerationMixin.generate).parameters)[4:-1]
"""The stock arguments after `logits_processor`."""


class PointerGenerationMixin(GenerationMixin):
    faster_search: ClassVar[Callable[..., Any] | None] = None
    """From the model, the source's ids and the settings to a `custom_generate`, or None. pgn_hf registers its own."""

    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        logits_processor: LogitsProcessorList | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Transformers' `generate`, on extended ids. These settings may also stand in the generation config.

        Args:
            force_p_gen: Replaces the gate. At 1 only `<unk>`'s share is copied; at 0 only the source is written.
            coverage_penalty: In beam search, a hypothesis loses this much for each unit of coverage past 1.
            limit_slot_repeats: Write a slot at most once more than the source has it. By default, until the gate's
                weights have been trained.
            num_draft_tokens: In greedy decoding, guess up to this many tokens from the source and check them in one
                pass. The output is the same. Where that can't be done, as without pgn_hf, the setting is ignored.
        """
        kwargs |= dict(zip(_POSITIONAL, args, strict=False))
        for unread in ("source_oovs", "token_type_ids", "labels"):
            kwargs.pop(unread, None)
        settings = settings_of(self, kwargs | {"generation_config": generation_config})
        for name in "assistant_model", "assistant_early_exit":
            if settings[name] is not None:
                raise ValueError(f"A copy head can't take {name}. To draft from the source, pass num_draft_tokens.")
        for name in ("force_p_gen", "coverage_penalty", "limit_slot_repeats") if self.config.no_copy else ():
            if settings[name] is not None:
                raise ValueError(f"This model has no copy head. Leave out `{name}`.")
        # The caller's config speaks for itself, but can't switch a stored length off.
        passed = (name for name, value in settings.given.items() if name in kwargs or value is None)
        kwargs = {name: settings[name] for name in passed if name not in ("generation_config", *HEAD_SETTINGS)}

        source_ids = kwargs.get("input_ids", inputs)
        if kwargs.get("encoder_outputs") is not None:
            # `generate` would repeat the caller's tensors in place.
            kwargs["encoder_outputs"] = copy.copy(kwargs["encoder_outputs"])
            source_ids = kwargs["encoder_outputs"].get("source_ids")
        if source_ids is None:
            raise ValueError("Copying needs the source's ids. Pass input_ids, or the output of model.get_encoder().")

        if self.config.no_copy:  # Outside beam search, a bare backbone's `repetition_penalty` scales its raw logits.
            state = DecodingState(len(source_ids), keeps_logits=(settings["num_beams"] or 1) == 1)
        else:
            bans = bans_of(settings, self.sizes.vocab, self.config.unk_token_id)
            state = DecodingState(len(source_ids), settings["force_p_gen"], bans)
        processors = LogitsProcessorList([DeadSlotLogitsProcessor(state, self.sizes.vocab)])
        if (source_ids >= self.config.first_oov_id).any() and self.limits_slot_repeats(settings):
            processors.append(SlotLoopLogitsProcessor(state, self.config.first_oov_id))
        processors.extend(logits_processor or [])
        if penalty := settings["coverage_penalty"]:
            if settings["renormalize_logits"]:  # `generate` would do it last, and so take the penalty off again.
                processors.append(LogitNormalization())
                kwargs["renormalize_logits"] = False
            processors.append(CoveragePenaltyLogitsProcessor(state, penalty))
        if settings["custom_generate"] is None and (search_for := type(self).faster_search):
            asked = settings.overridden({"logits_processor": logits_processor or None})
            kwargs["custom_generate"] = search_for(self, source_ids, asked)
        return super().generate(inputs, generation_config, processors, decoding_state=state, **kwargs)

    def create_masks_for_generate(self, config: PreTrainedConfig, **inputs: Any) -> Any:
        """A static cache's masks, in the form that the backbone's attention takes."""
        return create_masks_for_generate(getattr(self.get_decoder(), "config", config), **inputs)

    def limits_slot_repeats(self, settings: GenerationSettings) -> bool:
        if settings["limit_slot_repeats"] is not None:
            return settings["limit_slot_repeats"]
        return self.config.share_unk and settings["force_p_gen"] != 0 and self.head_is_untrained
