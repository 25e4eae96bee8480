"""The backbone's encoder, with what the pointer needs of the source."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput


@dataclass
class SourceEncoding(BaseModelOutput):
    """The encoder's output, with what the pointer needs of the source. `generate` repeats these for its beams."""

    source_ids: Tensor | None = None
    pointer_mask: Tensor | None = None
    router_logits: tuple[Tensor, ...] | None = None


class SourceEncoder(nn.Module):
    """The backbone's encoder, or one that stands in for it, for extended ids."""

    main_input_name = "input_ids"

    def __init__(self, model: PreTrainedModel, encoder: Callable[..., BaseModelOutput] | None = None) -> None:
        super().__init__()
        self.encoder, self.config = encoder or model.backbone.get_encoder(), model.config
        self.backbone_ids, self.limit = model.backbone_ids, model.sizes.source_positions

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool = True,
        global_attention_mask: Tensor | None = None,
        output_router_logits: bool | None = None,
    ) -> SourceEncoding:
        if not 0 < input_ids.shape[1] <= (self.limit or math.inf):
            raise ValueError(
                f"The source has {input_ids.shape[1]} tokens, and this backbone reads at most {self.limit}. "
                f"Tokenize with truncation=True, max_length={self.limit}."
                if input_ids.shape[1]
                else "The source has no tokens. Tokenize with add_special_tokens=True, or leave empty texts out."
            )
        rare = {"global_attention_mask": global_attention_mask, "output_router_logits": output_router_logits}
        output = self.encoder(
            input_ids=self.backbone_ids(input_ids),
            attention_mask=attention_mask,
            output_attentions=output_attentions,
            output_hidden_states=output_hidden_states,
            **{name: value for name, value in rare.items() if value is not None},
        )
        present = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        mask = present & ~torch.isin(input_ids, input_ids.new_tensor(self.config.unpointable_ids))
        # The pointer has to sum to 1, even over a source with nothing in it.
        mask = mask | ~mask.any(-1, keepdim=True)
        return SourceEncoding(
            last_hidden_state=output.last_hidden_state,
            hidden_states=output.get("hidden_states"),
            attentions=output.get("attentions"),
            source_ids=input_ids.masked_fill(~present, self.config.unk_token_id),
            pointer_mask=mask,
            router_logits=output.get("router_logits") or None,
        )
