"""The copy maths, as pure functions.

Axes are `batch`, `source`, `target` and `vocab`. `source_ids` is (batch, source) and holds extended ids,
`pointer` is (batch, target, source), and `p_gen` is (batch, target, 1).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

P_GEN_MARGIN = 0.001
"""The gate stays this far from 0 and 1, so that both routes always get a gradient."""

FLOOR = 1e-30
"""The probability of what cannot be written. Label smoothing averages over it, so its logarithm must be finite."""

_COPY_WEIGHT = 0.3
"""Of the copied part's own log-probability, in `taught_log_probs`."""


class Sharing(NamedTuple):
    """Hand `<unk>`'s probability to the slots, wherever the pointer gives them more than `threshold` together."""

    unk_id: int
    first_oov_id: int
    threshold: float


class Routes(NamedTuple):
    """A label's probability is `gate · P_vocab(token) + copied`. Each is (batch, target). A slot's token is `<unk>`."""

    token: Tensor
    log_gate: Tensor
    log_copied: Tensor


def final_distribution(source_ids: Tensor, p_gen: Tensor, p_vocab: Tensor, attention: Tensor, num_oovs: int) -> Tensor:
    """One step of the plain formula, on probabilities. It clamps `p_gen` and masks nothing.

    `source_ids` and `attention` are (batch, source), `p_gen` is (batch, 1) and `p_vocab` is (batch, vocab).
    The result is (batch, vocab + num_oovs).
    """
    width = p_vocab.shape[-1] + num_oovs
    if source_ids.numel() and (largest := int(source_ids.max())) >= width:
        raise ValueError(
            f"source_ids holds {largest}, but {p_vocab.shape[-1]} tokens and {num_oovs} OOVs give ids below {width}. "
            f"Pass num_oovs={largest + 1 - p_vocab.shape[-1]} or more."
        )
    p_gen = p_gen.clamp(P_GEN_MARGIN, 1 - P_GEN_MARGIN)
    return F.pad(p_gen * p_vocab, (0, num_oovs)).scatter_add(-1, source_ids, (1 - p_gen) * attention)


def forced_gate(p_gen: Tensor, force_p_gen: float | None) -> Tensor:
    if force_p_gen is None:
        return p_gen
    if not 0 <= force_p_gen <= 1:
        raise ValueError(f"force_p_gen is {force_p_gen}, but must be from 0 to 1.")
    return torch.full_like(p_gen, force_p_gen)


def log_mixture(
    log_vocab: Tensor,
    p_gen: Tensor,
    pointer: Tensor,
    source_ids: Tensor,
    width: int,
    sharing: Sharing | None = None,
    exact: bool = False,
    log_kept: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Log-probabilities over the extended vocabulary: (batch, target, vocab) -> (batch, target, width).

    What neither route can write gets `FLOOR`, or with `exact` no probability at all. `log_kept` (batch, target, 1) is
    what bans will leave of `P_vocab`. The gate opens so far that, after them, the routes still weigh as `p_gen` says.
    Without gradients, the result may be written to `out`.
    """
    vocab = log_vocab.shape[-1]
    nothing = -math.inf if exact else math.log(FLOOR)
    log_gate, ids = p_gen.log(), source_ids[:, None].expand_as(pointer)
    if log_kept is not None:
        log_total = torch.logaddexp(log_gate, (-p_gen).log1p() + log_kept)
        log_gate = log_gate - log_total
    # Only the source's own ids differ from the generated part, so all but one pass is as narrow as the source.
    in_place = not (torch.is_grad_enabled() or torch.compiler.is_compiling())
    if in_place:
        mixture = log_vocab.new_empty(*log_vocab.shape[:2], width) if out is None else out
        weight = mixture.scatter_(-1, ids, 0).scatter_add_(-1, ids, pointer).gather(-1, ids)
        torch.add(log_vocab, log_gate, out=mixture[..., :vocab])
        mixture[..., vocab:] = nothing
    else:
        mixture = F.pad(log_vocab, (0, width - vocab), value=nothing)
        mixture[..., :vocab] += log_gate
        group, is_first = _group_equal_ids(source_ids)
        group = group[:, None].expand_as(pointer)
        weight = torch.zeros_like(pointer).scatter_add(-1, group, pointer).gather(-1, group)
    generated = log_vocab.gather(-1, ids.clamp(max=vocab - 1)).masked_fill(ids >= vocab, -math.inf)
    if sharing is not None:
        log_unk = log_vocab[..., sharing.unk_id, None]
        shared, log_share = _share(pointer, source_ids, weight, sharing)
        generated = generated.masked_fill(shared & (ids == sharing.unk_id), -math.inf)
        generated = torch.where(shared & (ids >= sharing.first_oov_id), log_unk + log_share, generated)
        of_unk = mixture[..., sharing.unk_id, None].masked_fill_(shared, nothing)
        if log_kept is not None:  # The floor must stay below whatever the bans leave.
            of_unk += log_kept * shared
    copied = (1 - p_gen) * weight
    log_copied = copied.log() if exact else _log(copied)
    joined = torch.logaddexp(
        log_gate + generated, log_copied if log_kept is None else log_copied + log_kept - log_total
    )
    if not in_place:
        # Each occurrence of an id writes the same value, and only one of them may take its gradient.
        joined = torch.where(is_first[:, None], joined, joined.detach())
    return mixture.scatter_(-1, ids, joined)


def gold_routes(
    p_gen: Tensor,
    pointer: Tensor,
    source_ids: Tensor,
    labels: Tensor,
    vocab: int,
    unk_id: int,
    sharing: Sharing | None = None,
) -> Routes:
    """All that the mixture's probability of each label depends on, apart from the vocabulary's softmax.

    A label that is `<unk>` stands for a piece that the source lacks, so it scores the generated part before sharing.
    """
    labels = labels.clamp(min=0)[..., None]
    weight = (pointer * ((source_ids[:, None] == labels) & (labels != unk_id))).sum(-1, keepdim=True)
    log_gate = p_gen.log().masked_fill(labels >= vocab, -math.inf)
    if sharing is not None:
        shared, log_share = _share(pointer, source_ids, weight, sharing)
        log_gate = torch.where(shared & (labels >= sharing.first_oov_id), p_gen.log() + log_share, log_gate)
    return Routes(labels.where(labels < vocab, unk_id)[..., 0], log_gate[..., 0], _log((1 - p_gen) * weight)[..., 0])


def gold_log_probs(log_vocab: Tensor, routes: Routes) -> Tensor:
    """The mixture's log-probability of each label, without a tensor as wide as the extended vocabulary."""
    return torch.logaddexp(routes.log_gate + log_vocab.gather(-1, routes.token[..., None])[..., 0], routes.log_copied)


def taught_log_probs(log_vocab: Tensor, routes: Routes, is_copy: Tensor) -> Tensor:
    """The values of `gold_log_probs`, with gradients that teach each route by itself.

    In a plain mixture, a little weight on the pointer spares the backbone from learning a rare token, and yet is too
    little for a search to choose that token. So the backbone gets the gradient that it would with no head, and where
    `is_copy` (batch, target) holds, the gate and the pointer are also drawn to the label's place in the source.
    """
    generated = log_vocab.gather(-1, routes.token[..., None])[..., 0]
    apart = generated + _COPY_WEIGHT * routes.log_copied * is_copy
    return torch.logaddexp(routes.log_gate + generated.detach(), routes.log_copied) + (apart - apart.detach())


def coverage_loss(pointer: Tensor) -> Tensor:
    """How much each step points where earlier steps already have: (batch, target)."""
    coverage = F.pad(pointer[:, :-1].cumsum(1), (0, 0, 1, 0))
    return torch.minimum(pointer, coverage).sum(-1)


def excess_coverage(coverage: Tensor) -> Tensor:
    """The weight past 1 that the source's positions have had in all: (batch, source) -> (batch,)."""
    return (coverage - 1).clamp(min=0).sum(-1)


def _log(probability: Tensor) -> Tensor:
    return probability.clamp(min=FLOOR).log()


def _share(pointer: Tensor, source_ids: Tensor, weight: Tensor, sharing: Sharing) -> tuple[Tensor, Tensor]:
    """Whether each step shares `<unk>` out, and the log of the part that goes to a slot with this `weight`."""
    on_slots = (pointer * (source_ids >= sharing.first_oov_id)[:, None]).sum(-1, keepdim=True)
    return on_slots > sharing.threshold, _log(weight) - _log(on_slots)


def _group_equal_ids(source_ids: Tensor) -> tuple[Tensor, Tensor]:
    """A number below `source` that equal ids have in common, and a mask of each id's first occurrence."""
    ordered, positions = source_ids.sort(stable=True)
    group = torch.searchsorted(ordered, source_ids.contiguous())
    return group, positions.gather(-1, group) == torch.arange(source_ids.shape[-1], device=source_ids.device)
