"""Where the tokens just written stand in the source. It all follows from ids, so no step waits for the one before."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# Odd and above any id, so that n-grams get different numbers; past three tokens, all but surely.
_HASH_BASE = 2**21 - 9


class Matches(NamedTuple):
    """For each step and source position: (batch, beams, target, source)."""

    length: Tensor
    """How many of the last tokens written equal the source's up to and including this position, at most the limit."""
    written: Tensor
    """Whether this position's token has been written."""


def find_matches(written_ids: Tensor, source_ids: Tensor, mask: Tensor, limit: int, past: Matches | None) -> Matches:
    """written_ids (batch, beams, target), source_ids and mask (batch, source). `past` is the step before these."""
    equal = (written_ids[..., None] == source_ids[:, None, None]) & mask[:, None, None]
    if past is None:
        past = Matches(torch.zeros_like(equal[:, :, :1], dtype=torch.int32), torch.zeros_like(equal[:, :, :1]))
    length = equal.int()
    # A match extends the one that ended a step and a position earlier. Each round finds those a token longer.
    for _ in range(min(limit, equal.shape[2])):
        earlier = torch.cat([past.length, length[:, :, :-1]], dim=2)
        length = (_next_position(earlier) + 1).clamp_(max=limit) * equal
    return Matches(length, (equal.cumsum(2, dtype=torch.int32) > 0) | past.written)


def match_scores(matches: Matches, weights: Tensor) -> Tensor:
    """The terms that the attention's scores gain. weights (batch, beams, target, 1 + limit).

    Weight 0 goes to positions whose token has been written, and weight n to those that follow n matching tokens.
    """
    by_length = functional.pad(weights[..., 1:].cumsum(-1), (1, 0))
    return by_length.gather(-1, _next_position(matches.length).long()) + weights[..., :1] * matches.written


def matched_states(matches: Matches, states: Tensor) -> Tensor:
    """The mean of `states` (batch, source, width) where a match ends, weighted by the square of its length."""
    weights = matches.length.flatten(1, 2).float().square()
    weights = weights / weights.sum(-1, keepdim=True).clamp(min=1)
    return (weights.to(states.dtype) @ states).unflatten(1, matches.length.shape[1:3])


def count_repeats(source_ids: Tensor, mask: Tensor, limit: int) -> Tensor:
    """How often the 1 to `limit` tokens that end at a position stand earlier in the source, and how often later.

    (batch, source) -> (batch, source, 2 * limit). Sorting finds them without comparing every pair of positions.
    """
    ids = (source_ids + 1) * mask
    hashes = [ids]
    for _ in range(limit - 1):
        hashes.append(_next_position(hashes[-1]) * _HASH_BASE + ids)
    grams = torch.stack(hashes, dim=1)
    in_order, order = grams.sort(stable=True)
    rank = order.argsort()
    earlier = rank - torch.searchsorted(in_order, grams)
    later = torch.searchsorted(in_order, grams, right=True) - 1 - rank
    return torch.cat([earlier, later], dim=1).mT


def _next_position(values: Tensor) -> Tensor:
    return functional.pad(values[..., :-1], (1, 0))
