"""The bookkeeping of one source's beam search, as the stock one does it."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from transformers import GenerationConfig

_DEAD = -1e9
Hypothesis = TypeVar("Hypothesis")


class Beams(Generic[Hypothesis]):
    """`ends` counts the end tokens, and `prompt` the ids before the first written. `empty` stands for no result."""

    def __init__(self, config: GenerationConfig, ends: int, prompt: int, empty: Hypothesis) -> None:
        self.config, self.prompt, self.empty = config, prompt, empty
        self.candidates = max(2, 1 + ends) * config.num_beams
        """Enough that a full beam goes on, even if every row's best tokens are the end tokens."""
        self.totals = [0.0] + [_DEAD] * (config.num_beams - 1)
        self.finished: list[tuple[float, Hypothesis]] = []
        self.is_open = True

    def advance(
        self, sums: Sequence[float], stops: Sequence[bool], length: int, hypothesis: Callable[[int], Hypothesis]
    ) -> list[int]:
        """Take the candidates of `length` written tokens, best first, and return the ranks of those that go on."""
        config, beams = self.config, self.config.num_beams
        for rank in range(beams):
            if stops[rank] and self.is_open and (score := sums[rank] / length**config.length_penalty) > _DEAD:
                found = [*self.finished, (score, hypothesis(rank))]
                self.finished = sorted(found, key=lambda each: -each[0])[:beams]

        totals = [total + _DEAD * stop for total, stop in zip(sums, stops, strict=True)]
        ranks = sorted(range(len(totals)), key=totals.__getitem__, reverse=True)[:beams]
        self.totals = [totals[rank] for rank in ranks]

        if config.early_stopping == "never" and config.length_penalty > 0:
            length = config.max_length - self.prompt
        is_full = len(self.finished) == beams
        has_hope = self.totals[0] / length**config.length_penalty > (self.finished[-1][0] if is_full else _DEAD)
        self.is_open &= has_hope and not all(stops) and not (is_full and config.early_stopping is True)
        return ranks

    def results(self) -> list[Hypothesis]:
        found = [hypothesis for _, hypothesis in self.finished] + [self.empty] * self.config.num_beams
        return found[: self.config.num_return_sequences]
