"""Tries a backbone of a type that pgn_hf has never seen, so that a wrong reading of it fails at once."""

import torch
from transformers import PreTrainedModel

from ..modeling.backbones import architecture_of
from ..modeling.placement import input_device

_SOURCE, _TARGET = 5, 3


@torch.no_grad()
def check_reading(backbone: PreTrainedModel, token_id: int) -> None:
    """The backbone is in eval mode, with the attention that the head has set."""
    config, architecture = backbone.config, architecture_of(backbone.config)
    sizes = architecture.sizes(config)
    source = torch.full((1, _SOURCE), token_id, device=input_device(backbone))
    encoded = backbone.get_encoder()(input_ids=source).last_hidden_state
    decoded = architecture.decode(
        backbone,
        range(sizes.layers),
        input_ids=source[:, :_TARGET],
        source_ids=source,
        encoder_hidden_states=encoded,
        encoder_attention_mask=torch.ones_like(source),
        cache=None,
        use_cache=False,
    )
    fix = f"Give its `sizes` or `read` in pgn_hf.register_backbone({config.model_type!r}, pgn_hf.Architecture(...))."
    parts = [
        ("encoder's states", encoded, (1, _SOURCE, sizes.encoder_width)),
        ("decoder's states", decoded.states, (1, _TARGET, sizes.state_width)),
        ("logits", architecture.logits(backbone, decoded), (1, _TARGET, sizes.vocab)),
        *(
            (f"cross-attention weights of layer {layer}", weights, (1, sizes.heads, _TARGET, _SOURCE))
            for layer, weights in enumerate(decoded.attentions)
        ),
    ]
    for name, tensor, expected in parts:
        if (shape := None if tensor is None else tuple(tensor.shape)) != expected:
            raise ValueError(f"This {config.model_type!r} model's {name} have the shape {shape}, not {expected}. {fix}")
    # A part of the attention may rest on other things than the source, and half precision rounds.
    if any(each is not None and (each.min() < 0 or each.sum(-1).max() > 1.05) for each in decoded.attentions):
        raise ValueError(f"This {config.model_type!r} model's cross-attention weights are no probabilities. {fix}")
