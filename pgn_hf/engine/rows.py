"""The hypotheses that a search is still writing, with all that follows them around."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from ..constraints.processor import MovingConstraints
from ..modeling.decoding import DecodingState
from ..modeling.own_loops import process_in_place
from .looks import Looks


class Steps(Protocol):
    attentions: Sequence[Tensor]
    """The last pass's cross-attention, if these steps have it: (rows, steps, heads, source) for each layer."""

    def __call__(self, ids: Tensor) -> Tensor:
        """Read more ids (rows, steps), and score what may follow each: (rows, steps, width), in float32."""

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        """Go on with these rows. If any source has left, `sources` has the places of the rest, in their new order."""

    def forget(self, steps: int) -> None: ...


class Rows:
    """Each live source has `beams` rows, in a run. `ids` (rows, length) is what they have, from the decoder's start."""

    def __init__(
        self,
        steps: Steps,
        ids: Tensor,
        beams: int,
        processors: LogitsProcessorList,
        state: DecodingState | None,
        constraints: MovingConstraints | None,
        looks: Looks | None,
    ) -> None:
        self.steps, self.ids, self.beams = steps, ids, beams
        self.processors, self.state, self.looks = processors, state, looks
        self.followers = [each for each in (constraints, looks) if each is not None]
        self.sources = list(range(len(ids) // beams))
        """Each live source's number in the batch."""
        for follower in self.followers:
            follower.start(ids.tolist())

    def read(self, draft: Sequence[int] = ()) -> Tensor:
        """Score what may follow the last ids, and each token of a lone row's draft."""
        fed = self.ids[:, -1:]
        scores = self.steps(torch.cat([fed, fed.new_tensor([draft])], dim=1) if draft else fed)
        self.pointers = None if self.state is None else self.state.pointer
        return scores

    def process(self, scores: Tensor, step: int = 0) -> Tensor:
        """Apply the settings to the scores (rows, width) of that pass's step. The rows must have come that far."""
        if self.state is not None and self.pointers is not None:
            self.state.pointer = self.pointers[:, step : step + 1]
        if self.looks is not None:
            self.looks.read(self.steps.attentions, step)
        return process_in_place(self.processors, self.ids, scores)

    def advance(self, choices: list[list[tuple[int, int]]]) -> None:
        """Take each live source's parent rows and next tokens. One with none leaves, and the last fills its gap."""
        places = list(range(len(choices)))
        for place in reversed(range(len(choices))):
            if not choices[place]:
                places[place] = places[-1]
                places.pop()
        left = places if len(places) < len(choices) else None
        self.sources = [self.sources[place] for place in places]
        if not places:
            return
        pairs = [pair for place in places for pair in choices[place]]
        parents, tokens = self.ids.new_tensor(pairs).T
        self.ids = torch.cat([self.ids[parents], tokens[:, None]], dim=1)
        for follower in self.followers:
            follower.advance(pairs)
        if left or self.beams > 1:
            self.steps.keep(parents, left)
        if left and self.state is not None:
            self.state.keep(parents, left)
