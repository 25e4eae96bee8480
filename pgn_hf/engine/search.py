"""The one search loop: greedy decoding, sampling, their drafts and beams, with stock `generate`'s results.

A step reads from the device once. An export's runner has a loop of its own, since it runs without torch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from .drafts import Drafter
from .rows import Choices, LiveRows

_BLOCK = 128
_DEAD = -1e9


class SearchLoop:
    """Whoever runs the model asks for `next_ids`, and hands their scores to `take`, until no source is left.

    A row that is alone, from the start or as the last of its batch, drafts. `criteria` are for a single row too.
    """

    def __init__(
        self,
        rows: LiveRows,
        ends: list[int],
        config: GenerationConfig,
        drafters: Sequence[Drafter],
        criteria: Sequence[Any] = (),
    ) -> None:
        self.rows, self.drafters, self.max_length = rows, drafters, config.max_length
        self.strategy = (
            BeamStrategy(rows, ends, config) if rows.beams > 1 else GreedyStrategy(rows, ends, config, criteria)
        )

    def next_ids(self) -> list[list[int]]:
        """Each row's last id, and after it a lone row's draft."""
        rows = self.rows
        self.drafter = self.drafters[rows.sources[0]] if self.drafters and len(rows.sources) == 1 else None
        self.draft = self.drafter.draft(rows.written[0], self.max_length) if self.drafter else []
        return [[ids[-1], *self.draft] for ids in rows.written]

    def take(self, scores: Tensor) -> None:
        """`scores` (rows, steps, width) are of what may follow each of those ids."""
        rows, drafter = self.rows, self.drafter
        rows.pointers = rows.state.pointer
        for step, guess in enumerate([*self.draft, None]):
            choices = self.strategy.choose(rows.process(scores[:, step], step), drafter)
            rows.advance(choices)
            if choices[0] != [(0, guess)]:
                break
        if drafter:
            drafter.learn(len(self.draft), step)
            rows.cache.forget(len(self.draft) - step)

    def results(self) -> list[list[int]]:
        """Each source's outputs, in a run."""
        return self.strategy.results()


class GreedyStrategy:
    """It samples if the config says so, from a generator of its own: then no other row or draft changes its draws."""

    def __init__(self, rows: LiveRows, ends: list[int], config: GenerationConfig, criteria: Sequence[Any]) -> None:
        self.rows, self.ends, self.max_length, self.criteria = rows, ends, config.max_length, criteria
        self.finished: dict[int, list[int]] = {}
        self.random = None
        if config.do_sample:  # The seed comes from the device's generator, which is the one that a server seeds.
            device = rows.ids.device
            self.random = torch.Generator(device).manual_seed(int(torch.randint(2**62, (), device=device)))

    def choose(self, scores: Tensor, drafter: Drafter | None) -> Choices:
        """A drafter is told where the pointer was, in the same read from the device."""
        rows = self.rows
        tokens = best(scores, 1)[1] if self.random is None else scores.softmax(-1).multinomial(1, generator=self.random)
        stops = any(criterion(torch.cat([rows.ids, tokens], dim=1), scores) for criterion in self.criteria)
        if drafter:
            tokens = torch.cat([tokens.float(), rows.state.pointer[:, 0].to(tokens.device)], dim=1)
        choices: Choices = []
        for row, (source, (token, *pointer)) in enumerate(zip(rows.sources, tokens.tolist(), strict=True)):
            if drafter:
                token, drafter.pointer = int(token), pointer
            if stops or token in self.ends or len(rows.written[row]) + 1 >= self.max_length:
                self.finished[source] = [*rows.written[row], token]
            choices.append([] if source in self.finished else [(row, token)])
        return choices

    def results(self) -> list[list[int]]:
        return [ids for _, ids in sorted(self.finished.items())]


class BeamStrategy:
    def __init__(self, rows: LiveRows, ends: list[int], config: GenerationConfig) -> None:
        self.rows, self.ends, self.max_length = rows, ends, config.max_length
        self.of_source = [_Beams(config, [*start, *ends[:1]]) for start in rows.written[:: rows.beams]]
        self.candidates = max(2, 1 + len(ends)) * rows.beams
        """Enough that a full beam goes on, even if every row's best tokens are the end tokens."""

    def choose(self, scores: Tensor, drafter: Drafter | None) -> Choices:
        rows, live = self.rows, [self.of_source[source] for source in self.rows.sources]
        scores, tokens = best(scores, self.candidates)
        totals = scores.new_tensor([beams.totals for beams in live])
        sums, places = (scores + totals.view(-1, 1)).view(len(live), -1).topk(self.candidates)
        tokens = tokens.view(len(live), -1).gather(1, places)
        # One copy from the device, with the bits of the floats among the integers.
        read = torch.stack([sums.view(torch.int32), (places // scores.shape[1]).int(), tokens.int()]).cpu().numpy()
        found = zip(live, read[0].view("float32").tolist(), read[1].tolist(), read[2].tolist(), strict=True)

        length, choices = rows.ids.shape[1], []
        for place, (beams, of_sums, of_beams, of_tokens) in enumerate(found):
            pairs = [(place * rows.beams + beam, token) for beam, token in zip(of_beams, of_tokens, strict=True)]
            stops = [token in self.ends or length + 1 >= self.max_length for token in of_tokens]
            ranks = beams.advance(of_sums, stops, length, partial(self._extended, pairs))
            choices.append([pairs[rank] for rank in ranks])
        return choices

    def results(self) -> list[list[int]]:
        return [ids for beams in self.of_source for ids in beams.results()]

    def _extended(self, pairs: list[tuple[int, int]], rank: int) -> list[int]:
        row, token = pairs[rank]
        return [*self.rows.written[row], token]


class _Beams:
    """The bookkeeping of one source's beams, as the stock search does it. `empty` stands for no result."""

    def __init__(self, config: GenerationConfig, empty: list[int]) -> None:
        self.config, self.empty = config, empty
        self.totals = [0.0] + [_DEAD] * (config.num_beams - 1)
        self.finished: list[tuple[float, list[int]]] = []

    def advance(self, sums: list[float], stops: list[bool], length: int, ids: Callable[[int], list[int]]) -> list[int]:
        """Take the candidates of `length` written tokens, best first, and return the ranks of any that go on."""
        config, beams = self.config, self.config.num_beams
        for rank in range(beams):
            if stops[rank] and (score := sums[rank] / length**config.length_penalty) > _DEAD:
                self.finished = sorted([*self.finished, (score, ids(rank))], key=lambda each: -each[0])[:beams]

        totals = [total + _DEAD * stop for total, stop in zip(sums, stops, strict=True)]
        ranks = sorted(range(len(totals)), key=totals.__getitem__, reverse=True)[:beams]
        self.totals = [totals[rank] for rank in ranks]

        if config.early_stopping == "never" and config.length_penalty > 0:
            length = config.max_length - 1
        is_full = len(self.finished) == beams
        has_hope = self.totals[0] / length**config.length_penalty > (self.finished[-1][0] if is_full else _DEAD)
        return ranks if has_hope and not all(stops) and not (is_full and config.early_stopping is True) else []

    def results(self) -> list[list[int]]:
        found = [ids for _, ids in self.finished] + [self.empty] * self.config.num_beams
        return found[: self.config.num_return_sequences]


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` over (rows, width). A CPU finds a maximum ten times as fast as its place, so blocks come first."""
    rows, width = scores.shape
    blocks = width // _BLOCK
    if not scores.is_cpu or blocks < 4 * count:
        return _top(scores, min(count, width))
    _, chosen = _top(scores[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2), count)
    inside = torch.arange(_BLOCK, device="cpu").add(chosen[..., None], alpha=_BLOCK).flatten(1)
    ids = torch.cat([inside, torch.arange(blocks * _BLOCK, width, device="cpu").expand(rows, -1)], dim=1)
    values, places = _top(scores.gather(1, ids), count)
    return values, ids.gather(1, places)


def _top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    # Of equal scores `max` takes the first, as stock greedy decoding does.
    return scores.max(1, keepdim=True) if count == 1 else scores.topk(count)
