"""The best few of a row of scores as wide as a vocabulary."""

import torch
from torch import Tensor

_BLOCK = 128


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` over (rows, width). A CPU finds a maximum ten times as fast as its place, so blocks come first."""
    rows, width = scores.shape
    blocks = width // _BLOCK
    if not scores.is_cpu or blocks < 4 * count:
        return _top(scores, min(count, width))
    _, chosen = _top(scores[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2), count)
    inside = torch.arange(_BLOCK, device="cpu").add(chosen[..., None], alpha=_BLOCK).flatten(1)
    ids = torch.cat([inside, torch.arange(blocks * _BLOCK, width, device="cpu").expand(rows, -1)], dim=1)
    values, places = _top(scores.gather(1, ids), count)
    return values, ids.gather(1, places)


def _top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    # Of equal scores `max` takes the first, as stock greedy decoding does.
    return scores.max(1, keepdim=True) if count == 1 else scores.topk(count)
