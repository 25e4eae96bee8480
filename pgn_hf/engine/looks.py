"""Where some heads looked while a search read its tokens. Keeping that spares alignment a pass of its own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Looks:
    """A tree of all that was read. A node is a row of the weights, and is found by its parent and its token."""

    def __init__(self, heads: Sequence[Sequence[int]], beams: int) -> None:
        self.heads, self.beams = heads, beams
        self.weights: list[Tensor] = []
        self.nodes: dict[tuple[int, int], int] = {}
        self.count = 0

    def start(self, ids: list[list[int]]) -> None:
        self.next = [(~(row // self.beams), start) for row, (start,) in enumerate(ids)]

    def read(self, attentions: Sequence[Tensor], step: int) -> None:
        """Keep one step of each layer's cross-attention (rows, steps, heads, source)."""
        self.weights.append(torch.stack([attentions[layer][:, step, head] for layer, head in self.heads]).mean(0))
        self.current = [self.nodes.setdefault(key, self.count + row) for row, key in enumerate(self.next)]
        self.count += len(self.current)

    def advance(self, parents_and_ids: Sequence[tuple[int, int]]) -> None:
        self.next = [(self.current[parent], id_) for parent, id_ in parents_and_ids]

    def of(self, outputs: Sequence[Sequence[int]], sources: int) -> list[np.ndarray]:
        """For each source's outputs, in a run: (target - 1, source), since no step reads the last token."""
        weights, found = torch.cat(self.weights).cpu().numpy(), []
        for number, ids in enumerate(outputs):
            path = [~(number * sources // len(outputs))]
            for id_ in ids[:-1]:
                path.append(self.nodes[path[-1], id_])
            found.append(weights[path[1:]])
        return found
