"""A decoder's keys and values, laid out so that beams, drafts and finished sources move as little as can be."""

import torch
from torch import Tensor

_SPARE_POSITIONS = 16


class LeanCache:
    """A source's beams write their keys side by side, and each attends to its own ancestors among them.

    So a reordering moves only `ancestors`, which names the beam that wrote each of a row's positions.
    The live sources are the first `sources` of each tensor.
    """

    def __init__(self, cross: Tensor, padding: Tensor, beams: int, capacity: int) -> None:
        self.cross = cross  # (layers, key or value, sources, heads, source, width)
        self.padding = padding  # (sources, 1, 1, source), to add to the cross-attention
        self.sources, self.beams, self.length = cross.shape[2], beams, 0
        self.own = cross.new_empty(*cross.shape[:4], capacity, beams, cross.shape[5])
        self.ancestors = torch.zeros(self.sources * beams, 0, dtype=torch.long, device=cross.device)

    def extend(self, steps: int, bias: Tensor | None) -> Tensor | None:
        """Make room for a pass, and hide later steps' and other beams' keys in its bias.

        (1, heads, steps, length) -> (sources or 1, heads or 1, beams * steps, length * beams)
        """
        past, length, beams, device = self.length, self.length + steps, self.beams, self.own.device
        if length > self.own.shape[4]:
            written = self.own[:, :, : self.sources, :, :past]
            capacity = length + max(_SPARE_POSITIONS, length // 2)
            self.own = written.new_empty(*written.shape[:4], capacity, *written.shape[5:])
            self.own[:, :, :, :, :past] = written
        self.length = length
        if steps > 1:
            later = torch.full((1, 1, steps, length), -torch.inf, device=device).triu(past + 1)
            bias = later if bias is None else bias + later
        if beams == 1:
            return bias
        numbers = torch.arange(beams, device=device)
        own = numbers.repeat(self.sources)[:, None].expand(-1, steps)
        self.ancestors = torch.cat([self.ancestors[:, :past], own], dim=1)
        hidden = torch.where(self.ancestors[..., None] == numbers, 0.0, -torch.inf).view(self.sources, 1, beams, 1, -1)
        return (hidden if bias is None else hidden + bias.repeat_interleave(beams, dim=-1)[:, :, None]).flatten(2, 3)

    def write(self, layer: int, new: Tensor) -> Tensor:
        """Store a pass's keys and values (2, sources, heads, steps, beams, width), and return all so far."""
        states = self.own[layer, :, : self.sources, :, : self.length]
        states[:, :, :, -new.shape[3] :] = new
        return states.flatten(3, 4)

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        """Go on with these rows. `sources` are theirs, if some have left: each stays, or moves to a place left free."""
        if self.beams > 1:
            self.ancestors = self.ancestors[rows]
        if sources is None:
            return
        for place, source in enumerate(sources):
            if place != source:
                self.own[:, :, place, :, : self.length] = self.own[:, :, source, :, : self.length]
                self.cross[:, :, place], self.padding[place] = self.cross[:, :, source], self.padding[source]
        self.sources = len(sources)
