"""Makes constraints a logits processor for the stock `generate`."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor, NoRepeatNGramLogitsProcessor, PreTrainedTokenizerBase

from .protocol import Constraint


@dataclass(eq=False)
class _Node:
    """A state of each constraint, and where the ids seen so far have led from there."""

    states: tuple[Hashable, ...]
    after: dict[int, "_Node"] = field(default_factory=dict)


class _Source:
    """`generate` doesn't say which beam a row continues, so each row is followed from its start, by look-ups."""

    def __init__(self, constraints: Sequence[Constraint[Any]]) -> None:
        self.constraints = constraints
        self.start = _Node(tuple(constraint.start for constraint in constraints))
        self.nodes = {self.start.states: self.start}

    def restrict(self, ids: list[int], allowed: np.ndarray) -> list[int]:
        """Clear what may not follow `ids` in `allowed`, and return the ids that go on with something begun."""
        node = self.start
        for id_ in ids:
            node = node.after.get(id_) or self._step(node, id_)
        continuing: list[int] = []
        for constraint, state in zip(self.constraints, node.states, strict=True):
            mask, going_on = constraint.choices(state)
            allowed[: len(mask)] &= mask[: len(allowed)]
            allowed[len(mask) :] &= mask[-1]
            continuing += going_on
        return [id_ for id_ in continuing if id_ < len(allowed) and allowed[id_]]

    def _step(self, node: _Node, id_: int) -> _Node:
        states = tuple(each.step(state, id_) for each, state in zip(self.constraints, node.states, strict=True))
        node.after[id_] = self.nodes.setdefault(states, _Node(states))
        return node.after[id_]


class ConstraintProcessor(LogitsProcessor):
    """Holds each source's rows to its constraints, and always leaves a row a token to choose.

    With `no_repeat_ngram_size` it blocks n-grams too, but for the inside of what has been begun. Give `generate` 0.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        by_source: Sequence[Sequence[Constraint[Any]]],
        no_repeat_ngram_size: int | None = None,
    ) -> None:
        self._sources = [_Source(constraints) for constraints in by_source]
        self._end_id = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        self._special_ids = tokenizer.all_special_ids
        self._blocking = NoRepeatNGramLogitsProcessor(no_repeat_ngram_size) if no_repeat_ngram_size else None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        allowed = np.ones(scores.shape, dtype=bool)
        rows = zip(self._sources_of(len(input_ids)), input_ids.tolist(), allowed, strict=True)
        continuing = [source.restrict(ids, mask) for source, ids, mask in rows]

        # A ceiling of plus or minus infinity. On a CPU, `where` and `masked_fill` take several times as long.
        ceiling = torch.from_numpy(allowed.view(np.uint8)).to(scores.device).to(scores.dtype).sub_(0.5).mul_(math.inf)
        guarded = torch.minimum(scores, ceiling, out=ceiling)
        if self._blocking is not None:
            guarded = self._blocking(input_ids, guarded)
            spared = [row for row, ids in enumerate(continuing) for _ in ids], [i for ids in continuing for i in ids]
            guarded[spared] = scores[spared]
        for stuck in (guarded.amax(1) <= torch.finfo(scores.dtype).min).nonzero().flatten().tolist():
            guarded[stuck] = self._way_out(scores[stuck], continuing[stuck], allowed[stuck])
        return guarded

    def finish(self, texts: Sequence[str]) -> list[str]:
        """The decoded outputs, without what their constraints could not prevent, such as a number cut short."""
        if isinstance(texts, str):
            raise ValueError("Pass a list of outputs, as batch_decode returns it, not one string.")
        finished = list(texts)
        for row, source in enumerate(self._sources_of(len(texts))):
            for constraint in source.constraints:
                finished[row], _ = constraint.finish(finished[row])
        return finished

    def _way_out(self, scores: Tensor, continuing: list[int], allowed: np.ndarray) -> Tensor:
        """Scores for a row whose allowed tokens have all been ruled out by other settings."""
        left = (scores > torch.finfo(scores.dtype).min).nonzero().flatten().tolist()
        if len(left) == 1 and left[0] in self._special_ids:
            return scores  # The end token is forced at the length limit.
        if not continuing and self._end_id is None:
            return scores
        if not continuing and not allowed[self._end_id] and len(ids := allowed.nonzero()[0]):
            continuing = [ids[int(scores[ids].argmax())]]
        way_out = torch.full_like(scores, -math.inf)
        way_out[continuing[:1] or [self._end_id]] = scores.max() if left else 0.0
        return way_out

    def _sources_of(self, rows: int) -> list[_Source]:
        if rows % len(self._sources):
            raise ValueError(
                f"The guard has {len(self._sources)} sources, and got {rows} rows. Make a guard for each batch."
            )
        return [source for source in self._sources for _ in range(rows // len(self._sources))]
