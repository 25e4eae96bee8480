"""Chooses the heads of a decoder-only model that copy, with no labels.

The model reads a text, and is made to write some of its facts in another order. A head that copies looks at the
source's twin of the token that is about to be written.
"""

from collections import defaultdict
from weakref import WeakKeyDictionary

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..modeling.backbones import sizes_of
from ..modeling.placement import input_device
from ..modeling.self_attention import HeadTap, set_tapped_attention
from ..text.prompt import Prompt
from .chat import encode_prompt

HEADS = 8
_PROBES = {
    "The ferry to Varnholm leaves the north pier at seven. Its captain, Ines Okoro, grew up on a lighthouse. Bicycles "
    "travel free in winter. The crossing takes fifty minutes, and the cafe on board sells herring and plum cake.": (
        "Passengers can buy plum cake or herring. It sails for fifty minutes, starting at seven from the north pier. A "
        "lighthouse was the childhood home of Okoro. In winter, nobody pays for bicycles."
    ),
    "Brandt Optics opened a factory in Tampere in 1987. It grinds lenses for telescopes and employs 340 people. A "
    "flood closed the warehouse last April. The founder's daughter, Mirela, is in charge and plans to sell to Chile.": (
        "Exports to Chile are planned by Mirela, whose father was the founder. In April there was a flood. Some 340 "
        "workers make lenses in Tampere, where the company has had a factory since 1987."
    ),
}


_chosen: WeakKeyDictionary[PreTrainedModel, list[list[int]]] = WeakKeyDictionary()


def pointer_heads(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[list[int]]:
    """Pairs of a layer and a head, best first."""
    if backbone not in _chosen:
        # Transformers would only log that it can't switch the attention.
        _chosen[backbone] = _choose(backbone, tokenizer) if backbone._can_set_attn_implementation() else []
    if not _chosen[backbone]:
        raise ValueError(
            f"A {backbone.config.model_type!r} model can't take a copy head: none of its layers runs attention through "
            "Transformers' AttentionInterface, so there is nothing to point with."
        )
    return _chosen[backbone]


@torch.no_grad()
def _choose(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[list[int]]:
    set_tapped_attention(backbone)
    scores = defaultdict[tuple[int, int], float](float)
    room = (sizes_of(backbone).source_positions or 1024) // 2
    for source, reply in _PROBES.items():
        read, spans = encode_prompt(tokenizer, Prompt(source, after="\n\nSummarize this."))
        read, spans = read[-room:], spans[-room:]
        written = tokenizer(reply, add_special_tokens=False)["input_ids"][:room]
        ids = torch.tensor([read + written], device=input_device(backbone))
        tap = HeadTap(None, torch.arange(len(read) - 1, ids.shape[1] - 1, device=ids.device)[None], ids.shape[1])
        backbone(input_ids=ids, use_cache=False, logits_to_keep=1, head_tap=tap)
        in_source = ids.new_tensor([start < end for start, end in spans] + [False] * len(written)).bool()
        in_source[0] = False  # It soaks up idle attention.
        twins = (ids[0, len(read) :, None] == ids) & in_source
        twins &= twins.sum(1, keepdim=True) == 1  # Any head finds a `the`.
        for pair in tap.kept:
            scores[pair] += float((tap.of_head(pair)[0] * twins).sum())
    return [list(pair) for pair in sorted(scores, key=scores.__getitem__, reverse=True)[:HEADS]]
