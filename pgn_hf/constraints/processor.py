"""Makes constraints a logits processor for the stock `generate`, or for the engine."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor, NoRepeatNGramLogitsProcessor, PreTrainedTokenizerBase

from .protocol import Constraint


@dataclass(eq=False)
class _Place:
    """Where a row stands: a state of each of its source's constraints. `known` has all of that source's places."""

    constraints: Sequence[Constraint[Any]]
    states: tuple[Hashable, ...]
    known: dict[tuple[Hashable, ...], "_Place"] = field(default_factory=dict)
    ways: dict[int, "_Place"] = field(default_factory=dict)

    def after(self, id_: int) -> "_Place":
        if id_ not in self.ways:
            states = tuple(each.step(state, id_) for each, state in zip(self.constraints, self.states, strict=True))
            self.ways[id_] = self.known.setdefault(states, _Place(self.constraints, states, self.known))
        return self.ways[id_]

    @cached_property
    def continuing(self) -> list[int]:
        pairs = zip(self.constraints, self.states, strict=True)
        return [id_ for constraint, state in pairs for id_ in constraint.choices(state).continuing]

    def restrict(self, allowed: np.ndarray) -> list[int]:
        """Clear what may not follow in `allowed`, and return the ids that go on with something begun."""
        continuing: list[int] = []
        for constraint, state in zip(self.constraints, self.states, strict=True):
            mask, going_on = constraint.choices(state)
            allowed[: len(mask)] &= mask[: len(allowed)]
            allowed[len(mask) :] &= mask[-1]
            continuing += going_on
        return [id_ for id_ in continuing if id_ < len(allowed) and allowed[id_]]


class ConstraintProcessor(LogitsProcessor):
    """Holds each source's rows to its constraints, and always leaves a row a token to choose.

    With `no_repeat_ngram_size` it blocks n-grams too, except inside what has been begun. Give `generate` 0.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        by_source: Sequence[Sequence[Constraint[Any]]],
        no_repeat_ngram_size: int | None = None,
    ) -> None:
        self._starts = [_Place(each, tuple(constraint.start for constraint in each)) for each in by_source]
        self._end_id = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        self._special_ids = tokenizer.all_special_ids
        self._blocking = NoRepeatNGramLogitsProcessor(no_repeat_ngram_size) if no_repeat_ngram_size else None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return self.restrict(self.follow(input_ids.tolist()), input_ids, scores)

    def follow(self, rows: list[list[int]]) -> list[_Place]:
        """`generate` doesn't say which beam a row continues, so each row is followed from its start, by look-ups."""
        return [reduce(_Place.after, ids, start) for ids, start in zip(rows, self._starts_of(len(rows)), strict=True)]

    def restrict(self, places: Sequence[_Place], input_ids: Tensor, scores: Tensor) -> Tensor:
        allowed = np.ones(scores.shape, dtype=bool)
        continuing = [place.restrict(mask) for place, mask in zip(places, allowed, strict=True)]

        # A ceiling of plus or minus infinity. On a CPU, `where` and `masked_fill` take several times as long.
        ceiling = torch.from_numpy(allowed.view(np.uint8)).to(scores.device).to(scores.dtype).sub_(0.5).mul_(math.inf)
        guarded = torch.minimum(scores, ceiling, out=ceiling)
        if self._blocking is not None:
            guarded = self._blocking(input_ids, guarded)
            spared = [row for row, ids in enumerate(continuing) for _ in ids], [i for ids in continuing for i in ids]
            guarded[spared] = scores[spared]
        is_stuck = guarded.amax(1) <= torch.finfo(scores.dtype).min
        if not scores.is_cpu:  # To ask which rows are stuck would be to wait for the device.
            return self._ways_out(scores, continuing, allowed).where(is_stuck[:, None], guarded)
        if stuck := is_stuck.nonzero().flatten().tolist():
            guarded[stuck] = self._ways_out(scores[stuck], [continuing[row] for row in stuck], allowed[stuck])
        return guarded

    def constraints_of(self, rows: int) -> list[Sequence[Constraint[Any]]]:
        return [start.constraints for start in self._starts_of(rows)]

    def _ways_out(self, scores: Tensor, continuing: list[list[int]], allowed: np.ndarray) -> Tensor:
        """Scores for rows whose allowed tokens have all been ruled out by other settings."""
        lowest, end = torch.finfo(scores.dtype).min, self._end_id
        top, top_id = scores.max(1, keepdim=True)
        left = (scores > lowest).sum(1, keepdim=True)
        # Each goes on with what it has begun, or ends, or else takes the best that its constraints allow.
        exits = allowed.copy()
        for mask, going_on in zip(exits, continuing, strict=True):
            if going_on or end is None or mask[end] or not mask.any():
                mask[:] = False
                mask[going_on[:1] or ([] if end is None else [end])] = True
        is_exit = torch.from_numpy(exits).to(scores.device)
        chosen = scores.clamp(min=lowest).where(is_exit, -math.inf).argmax(1, keepdim=True)
        ways_out = torch.full_like(scores, -math.inf).scatter_(1, chosen, top.where(left > 0, 0.0))
        # The end token is forced at the length limit.
        is_forced = (left == 1) & (top_id == top_id.new_tensor(self._special_ids)).any(1, keepdim=True)
        return scores.where(is_forced | ~is_exit.any(1, keepdim=True), ways_out)

    def _starts_of(self, rows: int) -> list[_Place]:
        if rows % len(self._starts):
            raise ValueError(
                f"The guard has {len(self._starts)} sources, and got {rows} rows. Make a guard for each batch."
            )
        return [start for start in self._starts for _ in range(rows // len(self._starts))]


class MovingConstraints(LogitsProcessor):
    """The same for a search that says which row each row continues, and so may drop and move them."""

    def __init__(self, processor: ConstraintProcessor) -> None:
        self._processor = processor
        self._places: list[_Place] = []

    def start(self, ids: list[list[int]]) -> None:
        self._places = self._processor.follow(ids)

    def advance(self, parents_and_ids: Sequence[tuple[int, int]]) -> None:
        self._places = [self._places[parent].after(id_) for parent, id_ in parents_and_ids]

    def forced(self, most: int) -> list[int]:
        """The first row's next ids, as far as there is just one way to go on with something begun."""
        place, ids = self._places[0], list[int]()
        while len(ids) < most and len(ways := place.continuing) == 1:
            ids.append(ways[0])
            place = place.after(ways[0])
        return ids

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return self._processor.restrict(self._places, input_ids, scores)
