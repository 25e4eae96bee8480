"""How likely a model finds given outputs, whatever search or constraint wrote them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ..modeling.source_encoder import SourceEncoder
from ..output import Output
from . import turns
from .replies import score_replies

_TOKENS_AT_ONCE = 4096
"""Of an encoder-decoder's sources."""


@torch.no_grad()
def token_log_probabilities(
    model: PreTrainedModel, outputs: Sequence[Output], targets: Sequence[Sequence[int]], ends: Sequence[int] = ()
) -> list[list[float]]:
    """Of each token of one target for each output's source, after the start token that `Output.ids` begin with."""
    if not model.config.is_encoder_decoder:
        return [
            [*each.log_probs[:-1].tolist(), float(each.logits[-1, list({ids[-1], *ends})].logsumexp(0))]
            for each, ids in zip(score_replies(model, outputs, targets), targets, strict=True)
        ]

    if len(outputs) > 1 and sum(len(each.source_ids) for each in outputs) > _TOKENS_AT_ONCE * turns.batch_share():
        halves = turns.paced([slice(len(outputs) // 2), slice(len(outputs) // 2, None)])
        return [row for half in halves for row in token_log_probabilities(model, outputs[half], targets[half])]

    def padded(rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1).to(model.device)
        return ids.clamp(min=0), ids >= 0

    source_ids, present = padded([output.source_ids for output in outputs])
    ids, _ = padded(targets)
    if outputs[0].encoder_states is None:
        encoding = model.get_encoder()(source_ids, present.long())
    else:
        states = BaseModelOutput(pad_sequence([output.encoder_states for output in outputs], batch_first=True))
        encoding = SourceEncoder(model, lambda **_inputs: states)(source_ids, present)
    inputs = {"encoder_outputs": encoding, "attention_mask": present.long(), "decoder_input_ids": ids[:, :-1]}
    logits = model(**inputs, use_cache=False).logits
    steps = logits.gather(-1, ids[:, 1:, None])[..., 0]
    return [row[: len(target) - 1] for row, target in zip(steps.tolist(), targets, strict=True)]
