"""One batch's search."""

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..loading.models import has_head
from ..modeling.drafting import drafting_options
from ..modeling.generation_settings import GenerationSettings

DRAFT_TOKENS = 11
"""With the token before them they make 12 rows, which oneDNN works through in blocks of 6."""


@torch.no_grad()
def search(
    model: PreTrainedModel, source_ids: Tensor, attention_mask: Tensor, settings: GenerationSettings, is_twin: bool
) -> tuple[Tensor, Tensor]:
    """The outputs' ids from the decoder's start on (batch * sequences, target), and the encoder's states."""
    # Unasked, only a twin drafts, and for one source: elsewhere it may not pay.
    if settings["num_draft_tokens"] is None and is_twin and len(source_ids) == 1:
        settings = settings.overridden({"num_draft_tokens": DRAFT_TOKENS})
    options = {**settings.given, "return_dict_in_generate": True}
    if not has_head(model.config):
        options.pop("num_draft_tokens", None)
        options |= drafting_options(model, source_ids, settings)
    inputs = {"input_ids": source_ids, "attention_mask": attention_mask}
    encoded = model.get_encoder()(**inputs)
    states = encoded.last_hidden_state  # `generate` puts a copy for each beam in their place.
    return model.generate(**inputs, encoder_outputs=encoded, **options).sequences, states
