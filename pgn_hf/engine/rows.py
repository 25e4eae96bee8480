"""The hypotheses that a search is still writing, with all that follows them around."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import (
    LogitsProcessorList,
    MinLengthLogitsProcessor,
    MinNewTokensLengthLogitsProcessor,
    SuppressTokensLogitsProcessor,
)

from ..modeling.decoding import DecodingState

Choices = list[list[tuple[int, int]]]
"""For each live source, the parent row and the next token of each of its rows. One with none has finished."""


class RowCache(Protocol):
    """What a model keeps for the rows."""

    attentions: Sequence[Tensor]
    """The last pass's attention to the source, if it is at hand: (rows, steps, heads, source) for each layer."""

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        """Go on with these rows. If any source has left, `sources` has the places of the rest."""

    def forget(self, steps: int) -> None: ...


class Steps(RowCache, Protocol):
    def __call__(self, ids: Tensor) -> Tensor:
        """Read more ids (rows, steps), and score what may follow each: (rows, steps, width), in float32."""


class Follower(Protocol):
    """What keeps a state for each row, and so is told how the rows go on."""

    def start(self, ids: list[list[int]]) -> None: ...

    def advance(self, parents_and_ids: Sequence[tuple[int, int]]) -> None: ...


class LiveRows:
    """Each live source has `beams` rows, in a run. `ids` (rows, length) is what they have, from the decoder's start."""

    pointers: Tensor
    """Of all steps of the last pass."""

    def __init__(
        self,
        cache: RowCache,
        ids: Tensor,
        processors: LogitsProcessorList,
        state: DecodingState,
        followers: Sequence[Follower],
    ) -> None:
        self.cache, self.ids, self.processors, self.state, self.followers = cache, ids, processors, state, followers
        self.beams = len(ids) // state.sources
        self.written: list[list[int]] = ids.tolist()
        """The same ids, on the host."""
        self.sources = list(range(state.sources))
        """Each live source's number in the batch."""
        for follower in followers:
            follower.start(self.written)

    def process(self, scores: Tensor, step: int = 0) -> Tensor:
        """Apply the settings to the scores (rows, width) of that pass's step. The rows must have come that far."""
        self.state.pointer = self.pointers[:, step : step + 1]
        for follower in self.followers:
            if isinstance(follower, AttentionRecord):
                follower.read(self.cache.attentions, step)
        return _process_in_place(self.processors, self.ids, scores)

    def advance(self, choices: Choices) -> None:
        """A source that has finished leaves."""
        places = [place for place, pairs in enumerate(choices) if pairs]
        left = places if len(places) < len(choices) else None
        self.sources = [self.sources[place] for place in places]
        if not places:
            return
        pairs = [pair for place in places for pair in choices[place]]
        parents, tokens = self.ids.new_tensor(pairs).T
        self.ids = torch.cat([self.ids[parents], tokens[:, None]], dim=1)
        self.written = [[*self.written[parent], token] for parent, token in pairs]
        for follower in self.followers:
            follower.advance(pairs)
        if left or self.beams > 1:
            self.cache.keep(parents, left)
        if left:
            self.state.keep(parents, left)


class AttentionRecord:
    """Some heads' mean attention weights for each token that a search reads, which spares alignment a pass.

    It is a tree. A node is a row of the weights, and is found by its parent and its token.
    """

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


def _process_in_place(processors: LogitsProcessorList, input_ids: Tensor, scores: Tensor) -> Tensor:
    """The stock processors that only ban a few ids do so here in place."""
    for processor in processors:
        if type(processor) is SuppressTokensLogitsProcessor:
            banned, until = processor.suppress_tokens, math.inf
        elif type(processor) is MinLengthLogitsProcessor:
            banned, until = processor.eos_token_id, processor.min_length
        elif type(processor) is MinNewTokensLengthLogitsProcessor:
            banned, until = processor.eos_token_id, processor.prompt_length_to_skip + processor.min_new_tokens
        else:
            scores = processor(input_ids, scores)
            continue
        if input_ids.shape[1] < until:
            # An id outside the vocabulary bans nothing, and a mask of the others would be read from the device.
            ids = banned.to(scores.device).long()
            inside = ids.clamp(0, scores.shape[1] - 1)
            scores.index_add_(1, inside, torch.where(ids == inside, -math.inf, 0.0).to(scores).expand(len(scores), -1))
    return scores
