"""An encoder-decoder with a copy head."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from transformers import Cache
from transformers.modeling_outputs import Seq2SeqLMOutput
from transformers.utils import can_return_tuple

from .copy_model import CopyModel, PointerSource
from .decoding import DecodingState, check_target_length
from .generation_pointer_generator import PointerGenerationMixin
from .source_encoder import SourceEncoder, SourceEncoding


@dataclass
class PointerGeneratorOutput(Seq2SeqLMOutput):
    """`logits` are log-probabilities over the extended vocabulary.

    `p_gen` is (batch, target, 1) and `pointer` is (batch, target, source). `coverage_loss` is not yet weighted.
    """

    p_gen: Tensor | None = None
    pointer: Tensor | None = None
    coverage_loss: Tensor | None = None


class PointerGeneratorForConditionalGeneration(CopyModel, PointerGenerationMixin):
    """Mixes what a backbone generates with what it can copy from the source. `add_copy_head` builds one."""

    def train(self, mode: bool = True) -> Self:
        # NLLB-MoE's routers keep the capacity of the last call in eval mode, which after decoding is a token or so.
        for module in self.modules() if mode and not self.training else ():
            if hasattr(module, "moe_eval_capacity_token_fraction"):
                module.expert_capacity = self.backbone.config.expert_capacity
        return super().train(mode)

    def get_encoder(self, modality: str | None = None) -> SourceEncoder:
        return SourceEncoder(self)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        return self.architecture.shift_labels(self.backbone, labels)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: SourceEncoding | None = None,
        cache: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        force_p_gen: float | None = None,
        return_logits: bool = False,
        num_items_in_batch: Tensor | int | None = None,
        decoding_state: DecodingState | None = None,
        global_attention_mask: Tensor | None = None,
        output_router_logits: bool | None = None,
        **kwargs: Any,
    ) -> PointerGeneratorOutput:
        """All ids are extended ids. In training mode with labels, `logits` is None unless `return_logits` is set.

        `force_p_gen` replaces the gate with a constant from 0 to 1. `source_oovs` and `token_type_ids` pass unread.
        LED's `global_attention_mask` and a mixture of experts' `output_router_logits` go to the backbone.
        """
        cache = kwargs.get("past_key_values", cache)
        extras: dict[str, Any] = {"output_attentions": output_attentions, "output_hidden_states": output_hidden_states}
        if encoder_outputs is None and input_ids is not None:
            of_encoder = {"global_attention_mask": global_attention_mask, "output_router_logits": output_router_logits}
            encoder_outputs = self.get_encoder()(input_ids, attention_mask, **extras, **of_encoder)
        if encoder_outputs is None or encoder_outputs.get("source_ids") is None:
            raise ValueError("Copying needs the source's ids. Pass input_ids, or the output of model.get_encoder().")
        if decoder_input_ids is None:
            if labels is None:
                raise ValueError("Pass labels or decoder_input_ids. To write an output, call model.generate.")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        past = 0 if cache is None else cache.get_seq_length()
        if (limit := self.sizes.target_positions) is not None:
            check_target_length(past + decoder_input_ids.shape[1], limit)

        source_ids, encoder_states = encoder_outputs["source_ids"], encoder_outputs["last_hidden_state"]
        lengths = torch.arange(decoder_input_ids.shape[1], device=decoder_input_ids.device) + 1 + past
        if labels is not None and (router_logits := encoder_outputs.get("router_logits")) is not None:
            extras |= {
                "router_logits": router_logits,
                "output_router_logits": True,
                "labels": self.backbone_ids(labels),
            }
        state = decoding_state or DecodingState(len(source_ids), force_p_gen)
        shares_source = self.architecture.beams_share_source and (cache is None or not cache.is_compileable)
        # `len` would fix the batch size in a trace.
        beams = source_ids.shape[0] // state.sources if shares_source and decoding_state else 1
        decoded = self.architecture.decode(
            self.backbone,
            self.config.pointer_layers,
            input_ids=self.backbone_ids(decoder_input_ids),
            attention_mask=decoder_attention_mask,
            source_ids=source_ids[::beams],
            encoder_hidden_states=encoder_states[::beams],
            encoder_attention_mask=None if attention_mask is None else attention_mask[::beams],
            cache=cache,
            use_cache=labels is None and not self.training if use_cache is None else use_cache,
            **extras,
        )
        source = PointerSource(source_ids, encoder_states[::beams], encoder_outputs["pointer_mask"])
        return PointerGeneratorOutput(
            **self.run_head(decoded, source, lengths, state, labels, return_logits, num_items_in_batch),
            cache=decoded.output.get("cache"),
            decoder_hidden_states=decoded.output.get("hidden_states") if output_hidden_states else None,
            decoder_attentions=decoded.output.get("attentions") if output_attentions else None,
            cross_attentions=decoded.output.get("cross_attentions") if output_attentions else None,
            encoder_last_hidden_state=encoder_states,
            encoder_hidden_states=encoder_outputs.get("hidden_states"),
            encoder_attentions=encoder_outputs.get("attentions"),
        )
