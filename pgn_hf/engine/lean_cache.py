"""A decoder cache that beam search and drafting change without copying keys or values."""

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import Cache

_FIRST_CAPACITY = 64


class LeanCache(Cache):
    """A source's beams write their keys side by side, and each attends to its own ancestors among them.

    So a reordering moves only `ancestors`, which names the beam that wrote each of a row's positions.
    """

    def __init__(self, cross: list[tuple[Tensor, Tensor]], cross_bias: Tensor | None, beams: int) -> None:
        super().__init__(layers=[])
        sources, heads, width, _ = cross[0][0].shape
        # For each layer, keys (sources, heads, width, source) and values (sources, heads, source, width).
        self.cross, self.cross_bias = cross, cross_bias
        self.beams, self.length = beams, 0
        self.states = [key.new_empty(2, sources, heads, _FIRST_CAPACITY, beams, width) for key, _ in cross]
        self.ancestors = torch.zeros(sources * beams, 0, dtype=torch.long)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def crop(self, tokens_to_remove: int) -> None:
        self.length -= abs(tokens_to_remove)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.ancestors = self.ancestors[beam_idx]

    def extend(self, bias: Tensor) -> Tensor:
        """Make room for a pass, and hide other beams' keys in its bias.

        (1, heads, steps, length) -> (sources or 1, heads, beams * steps, length * beams)
        """
        (_, heads, steps, length), beams = bias.shape, self.beams
        if length > self.states[0].shape[3]:
            self.states = [F.pad(layer, (0, 0, 0, 0, 0, length)) for layer in self.states]
        past, self.length = self.length, length
        if beams == 1:
            return bias
        own = (torch.arange(len(self.ancestors)) % beams)[:, None].expand(-1, steps)
        self.ancestors = torch.cat([self.ancestors[:, :past], own], dim=1)
        hidden = torch.where(self.ancestors[..., None] == torch.arange(beams), 0.0, -torch.inf)
        bias = bias.repeat_interleave(beams, dim=-1)[:, :, None] + hidden.view(-1, 1, beams, 1, length * beams)
        return bias.view(-1, heads, beams * steps, length * beams)

    def write(self, layer: int, new: Tensor) -> Tensor:
        """Store a pass's keys and values (2, sources, heads, beams, steps, width), and return all so far."""
        states = self.states[layer][:, :, :, : self.length]
        states[:, :, :, -new.shape[4] :] = new.transpose(3, 4)
        return states.flatten(3, 4)
