"""The hypotheses that a search is still writing, with all that follows them around."""

from typing import Protocol

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from ..constraints.processor import MovingConstraints
from ..modeling.decoding import DecodingState
from ..modeling.own_loops import process_in_place


class Steps(Protocol):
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
    ) -> None:
        self.steps, self.ids, self.beams = steps, ids, beams
        self.processors, self.state, self.constraints = processors, state, constraints
        self.sources = list(range(len(ids) // beams))
        """Each live source's number in the batch."""
        if constraints is not None:
            constraints.start(ids.tolist())

    def process(self, scores: Tensor) -> Tensor:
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
        if self.constraints is not None:
            self.constraints.advance(pairs)
        if left or self.beams > 1:
            self.steps.keep(parents, left)
        if left and self.state is not None:
            self.state.keep(parents, left)
