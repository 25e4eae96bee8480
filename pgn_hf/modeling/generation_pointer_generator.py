"""Sets the stock `generate` up for the extended vocabulary."""

import copy
from typing import Any

from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, LogitsProcessorList

from .decoding import CoveragePenaltyLogitsProcessor, DeadSlotLogitsProcessor, DecodingState, SlotLoopLogitsProcessor
from .drafting import drafting_options
from .lstm_beams import beam_options


class PointerGenerationMixin(GenerationMixin):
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
            num_draft_tokens: In greedy decoding, guess up to this many tokens from the source and check them in one
                pass. The output is the same. Where that can't be done, the setting is ignored.
        """

        def setting(name: str) -> Any:
            stored = (getattr(config, name, None) for config in (generation_config, self.generation_config))
            return kwargs.pop(name, next((value for value in stored if value is not None), None))

        force_p_gen, coverage_penalty = setting("force_p_gen"), setting("coverage_penalty")
        if coverage_penalty is not None and not coverage_penalty >= 0:
            raise ValueError(f"coverage_penalty is {coverage_penalty}, but must be 0 or more.")
        for unread in ("source_oovs", "token_type_ids", "labels"):
            kwargs.pop(unread, None)
        if kwargs.get("max_length") or getattr(generation_config, "max_length", None):
            # The stored default would otherwise win over the limit that the caller has just set.
            kwargs.setdefault("max_new_tokens", getattr(generation_config, "max_new_tokens", None))

        source_ids = kwargs.get("input_ids", inputs)
        if kwargs.get("encoder_outputs") is not None:
            # `generate` would repeat the caller's tensors in place.
            kwargs["encoder_outputs"] = copy.copy(kwargs["encoder_outputs"])
            source_ids = kwargs["encoder_outputs"].get("source_ids")
        if source_ids is None:
            raise ValueError("Copying needs the source's ids. Pass input_ids, or the output of model.get_encoder().")

        state = DecodingState(len(source_ids), force_p_gen)
        processors = LogitsProcessorList([DeadSlotLogitsProcessor(state, self.sizes.vocab)])
        has_slots = (source_ids >= self.config.first_oov_id).any()
        if self.config.share_unk and has_slots and force_p_gen != 0 and self._head_is_untrained():
            processors.append(SlotLoopLogitsProcessor(state, self.config.first_oov_id))
        processors.extend(logits_processor or [])
        if coverage_penalty:
            processors.append(CoveragePenaltyLogitsProcessor(state, coverage_penalty))
        draft_tokens = setting("num_draft_tokens")
        if len(args) <= 2:  # After the stopping criteria and `prefix_allowed_tokens_fn` come those that need a look.
            options = kwargs | {"generation_config": generation_config}
            kwargs |= drafting_options(self, source_ids, draft_tokens, options) or beam_options(self, options)
        return super().generate(inputs, generation_config, processors, *args, decoding_state=state, **kwargs)

    def _head_is_untrained(self) -> bool:
        # By name, because peft keeps a trained copy of the head beside the original.
        return not any(
            weight.any() for name, weight in self.copy_head.named_parameters() if name.endswith("gate_weight")
        )


def adopt_generation_config(backbone_config: GenerationConfig) -> GenerationConfig:
    """The backbone's decoding defaults, without the mark that would make loading drop ours."""
    settings = backbone_config.to_dict()
    settings.pop("_from_model_config", None)
    return GenerationConfig(**settings)


def check_p_gen(force_p_gen: float) -> float:
    if not 0 <= force_p_gen <= 1:
        raise ValueError(f"force_p_gen is {force_p_gen}, but must be from 0 to 1.")
    return force_p_gen
