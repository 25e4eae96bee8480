"""What one call of `generate` needs besides the model: its state, and the logits processors that read it."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from transformers import LogitsProcessor

from .bans import Bans
from .copy_math import excess_coverage


@dataclass
class DecodingState:
    """Belongs to one call, so that calls on the same model can't disturb each other.

    `forward` leaves each step's `source_ids` (rows, source) and `pointer` (rows, steps, source) here. The head
    keeps in `memo` what it works out once for all steps.
    """

    sources: int
    force_p_gen: float | None = None
    bans: Bans | None = None
    keeps_logits: bool = False
    """Whether the backbone's logits pass unnormalised, which only a gate that is fixed at 1 allows."""
    memo: dict[str, Tensor] = field(default_factory=dict)
    source_ids: Tensor = field(init=False)
    pointer: Tensor = field(init=False)
    covered: tuple[Tensor, Tensor] | None = field(init=False, default=None)
    """The last step's ids and their coverage, under a coverage penalty."""

    def keep(self, rows: Tensor, sources: list[int]) -> None:
        """Go on with these sources alone, and these rows of theirs."""
        if (by_position := self.memo.get("by_position")) is not None:
            self.memo["by_position"] = by_position.unflatten(0, (self.sources, -1))[sources].flatten(0, 1)
        self.sources = len(sources)
        if self.covered is not None:
            self.covered = self.covered[0][rows], self.covered[1][rows]


def check_target_length(length: int, limit: int | None) -> None:
    if limit is not None and length > limit:
        raise ValueError(
            f"The target has reached {length} tokens, and this backbone writes at most {limit}. "
            f"Truncate targets to {limit} tokens, and keep max_new_tokens below that."
        )


class DeadSlotLogitsProcessor(LogitsProcessor):
    """Rules out the ids past the backbone's own that a row's source lacks. Sampling could reach their floor."""

    def __init__(self, state: DecodingState, vocab: int) -> None:
        self.state, self.vocab = state, vocab

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        # The first column takes all of the backbone's own ids.
        columns = (self.state.source_ids.to(scores.device) - self.vocab + 1).clamp_(min=0)
        dead = torch.ones_like(scores[:, self.vocab - 1 :], dtype=torch.bool).scatter_(1, columns, False)
        scores[:, self.vocab :].masked_fill_(dead[:, 1:], -math.inf)
        return scores


class SlotLoopLogitsProcessor(LogitsProcessor):
    """Keeps an untrained head from writing a slot in a loop.

    A stock backbone sometimes loops on `<unk>`, and sharing would spell that out. So a slot may be written once more
    than the source has it, and not straight after itself. A trained head has learnt from its data what to repeat.
    """

    def __init__(self, state: DecodingState, first_oov_id: int) -> None:
        self.state, self.first_oov_id = state, first_oov_id

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        slots = scores[:, self.first_oov_id :]

        def count(ids: Tensor) -> Tensor:
            ids = ids.to(scores.device) - self.first_oov_id
            return torch.zeros_like(slots).scatter_add_(1, ids.clamp(min=0), (ids >= 0).to(slots.dtype))

        # Two back, because a space token may stand between.
        just_written = count(input_ids[:, -2:]).clamp(max=1)
        slots.masked_fill_(count(input_ids) + just_written > count(self.state.source_ids), -math.inf)
        return scores


class CoveragePenaltyLogitsProcessor(LogitsProcessor):
    """Takes each step's growth in excess coverage off its hypothesis. In `forward`, softmax would cancel it."""

    def __init__(self, state: DecodingState, penalty: float) -> None:
        if not penalty >= 0:
            raise ValueError(f"coverage_penalty is {penalty}, but must be 0 or more.")
        self.state, self.penalty = state, penalty

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        pointer = self.state.pointer.to(scores.device)
        if self.state.covered is None or pointer.shape[1] == input_ids.shape[1]:
            before = pointer[:, :-1].sum(1)
        else:
            last_ids, last_coverage = self.state.covered
            before = last_coverage[self._parents(input_ids, last_ids)]
        after = before + pointer[:, -1]
        self.state.covered = input_ids.clone(), after
        return scores - self.penalty * (excess_coverage(after) - excess_coverage(before))[:, None]

    def _parents(self, input_ids: Tensor, last_ids: Tensor) -> Tensor:
        """The row that each row continues. Rows of one source with the same ids have the same coverage."""
        sources, length = self.state.sources, last_ids.shape[1]
        same = (input_ids[:, :-1].reshape(sources, -1, 1, length) == last_ids.view(sources, 1, -1, length)).all(-1)
        first_rows = torch.arange(0, len(input_ids), same.shape[1], device=same.device)
        return (same.int().argmax(-1) + first_rows[:, None]).flatten()
