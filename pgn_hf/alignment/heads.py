"""Chooses the attention heads that align, with no labels and no text.

The model reads random tokens, and is made to write them in another order. A head that aligns looks, once a token is
written, at that token's twin in the source. The same heads find a word's translation.
"""

import hashlib
from random import Random

import torch
from transformers import PreTrainedModel

from ..loading.languages import any_target_language
from ..modeling.backbones import backbone_of, sizes_of
from ..modeling.placement import values_of
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..output import Output
from ..text.prompt import Prompt
from .attention import cross_attention, start_id

Heads = list[list[int]]
"""Pairs of a decoder layer and a head."""

_MOST_HEADS = 8
_LEAST_SHARE_OF_BEST = 1 / 3
_PROBES, _PROBE_TOKENS = 2, 32
_chosen: dict[str, Heads] = {}


def alignment_heads(model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer) -> Heads:
    """The heads for the model's weights as they are now. A model with a copy head keeps them in its config."""
    config, weights = model.config, _weights_hash(backbone_of(model))
    stored = getattr(config, "alignment_heads", None)
    if stored and getattr(config, "alignment_weights_hash", None) in (None, weights):
        sizes = sizes_of(model)
        known = [[layer, head] for layer in range(sizes.layers) for head in range(sizes.heads)]
        if not all(isinstance(pair, list | tuple) and list(pair) in known for pair in stored):
            raise ValueError(f"alignment_heads is {stored}, but must list [layer, head] pairs up to {known[-1]}.")
        return stored
    if weights not in _chosen:
        _chosen[weights] = _choose(model, tokenizer)
    if hasattr(config, "alignment_heads"):
        config.alignment_heads, config.alignment_weights_hash = _chosen[weights], weights
    return _chosen[weights]


def _choose(model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer) -> Heads:
    sizes, random = sizes_of(model), Random(0)
    ordinary = sorted(set(range(min(len(tokenizer), sizes.vocab))) - tokenizer.added_tokens_decoder.keys())
    length = min(_PROBE_TOKENS, len(ordinary), *(n // 2 for n in (sizes.source_positions, sizes.target_positions) if n))
    with any_target_language(tokenizer):
        (before, after), (opening, closing) = tokenizer.frame(target=False), tokenizer.frame(target=True)
    rows = []
    for _ in range(_PROBES):
        ids = random.sample(ordinary, length)
        written = opening + random.sample(ids, length)
        rows.append(
            Output(
                Prompt(""),
                ids=[start_id(model, tokenizer, written + closing), *written],
                source_ids=before + ids + after,
            )
        )

    by_layer = cross_attention(model, tokenizer, rows, range(sizes.layers)).values()
    attention = torch.stack([weights.cpu() for weights in by_layer])
    twins = torch.tensor([[[id_ == read for read in row.source_ids] for id_ in row.ids[-length:]] for row in rows])
    scores = torch.einsum("lbhts,bts->lh", attention[..., -length:, :].float(), twins.float()).flatten()
    best = scores.argsort(descending=True, stable=True)[:_MOST_HEADS].tolist()
    return sorted([*divmod(at, sizes.heads)] for at in best if scores[at] >= _LEAST_SHARE_OF_BEST * scores.max())


@torch.no_grad()
def _weights_hash(backbone: PreTrainedModel) -> str:
    """A few numbers of each tensor are enough to notice training, an adapter's too."""
    weights = (values_of(backbone, *each) for each in backbone.named_parameters())
    samples = [weight.flatten()[:: weight.numel() // 8 + 1].float().cpu() for weight in weights]
    return hashlib.sha256(torch.cat(samples).numpy().tobytes()).hexdigest()[:16]
