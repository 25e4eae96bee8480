"""What the scheduler does for one prompt: search for its replies, or score a given one."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel

from ..constraints.processor import MovingConstraints
from ..modeling.copy_math import forced_gate
from ..modeling.decoding import DecodingState
from ..modeling.modeling_causal import ALIGNING_HEADS, mixed_scores
from ..output import Output
from .drafts import ReplyDrafter
from .passes import BLOCK, Feed, PromptCache
from .rows import AttentionRecord, LiveRows
from .search import SearchLoop

_STEPS_AT_ONCE = 64


class Scored(NamedTuple):
    """For the steps that predict each token of a reply. The attention has one more, empty, for the start token."""

    log_probs: Tensor  # (tokens,)
    attention: np.ndarray  # (1 + tokens, prompt)
    logits: Tensor  # (tokens, vocab) as log-probabilities, or just the last step's
    p_gen: Tensor  # (tokens, 1)
    pointer: Tensor  # (tokens, prompt)


class RowRequest:
    """The model never reads a reply's start token: the prompt's last token stands in its place."""

    is_done = needs_pointer = False

    def __init__(self, model: PreTrainedModel, prompt: Output, gate: float | None, beams: int, expected: int) -> None:
        self.model, self.gate, self.cache = model, gate, PromptCache(prompt.source_ids, beams)
        self.in_source = torch.tensor(prompt.in_source, device=model.device)
        self.size = len(prompt.source_ids) + beams * expected
        """The tokens that its cache is likely to hold."""
        self.origin: PromptCache | None = prompt.prefill and prompt.prefill[1]
        """A cache that has this very prompt."""

    @property
    def demand(self) -> int:
        return max(len(self.cache.prompt) - len(self.cache.ids), self.cache.beams)

    def feed(self, room: int, boldness: float) -> Feed:
        """The next part of the prompt, and with its last part the first tokens of the reply."""
        unread = self.cache.prompt[len(self.cache.ids) :]
        if len(unread) > (fitting := room + -(len(self.cache.ids) + room) % BLOCK):
            return Feed(self.cache, unread[:fitting], 0)
        rows = self._next_ids(boldness)
        ids = [unread.pop(), *rows[0][1:]] if unread else [id_ for row in rows for id_ in row]
        return Feed(self.cache, unread + ids, len(ids))

    def take(self, states: Tensor, logits: Tensor, heads: tuple[Tensor, Tensor]) -> None:
        weights, seen = heads
        weights = weights * self.in_source
        weights[..., 0] = 0  # It soaks up idle attention.
        attention, scores = weights[:ALIGNING_HEADS].mean(0), logits.float()
        p_gen, pointer = attention[:, :1], attention
        if self.gate != 1 or self.needs_pointer:
            p_gen, pointer = self.model.copy_head(states[None], weights[None], (seen & self.in_source)[None])
            p_gen = forced_gate(p_gen, self.gate).where(pointer.any(-1, keepdim=True), 1)
            ids = torch.tensor([self.cache.prompt], device=scores.device)
            scores = mixed_scores(scores[None], p_gen, pointer, ids, self.gate, keeps_scale=True)[0]
            p_gen, pointer = p_gen[0], pointer[0]
        self._take(scores, attention, p_gen, pointer)

    def _next_ids(self, boldness: float) -> list[list[int]]:
        raise NotImplementedError

    def _take(self, scores: Tensor, attention: Tensor, p_gen: Tensor, pointer: Tensor) -> None:
        raise NotImplementedError


class Scoring(RowRequest):
    """`ids` begin with the start token. Only with `whole` are all steps' logits kept."""

    needs_pointer = True

    def __init__(self, model: PreTrainedModel, prompt: Output, ids: list[int], gate: float | None, whole: bool) -> None:
        super().__init__(model, prompt, gate, 1, len(ids))
        self.ids, self.whole, self.done = ids, whole, 0
        self.parts: list[tuple[Tensor, ...]] = []

    def _next_ids(self, boldness: float) -> list[list[int]]:
        return [self.ids[self.done : -1][:_STEPS_AT_ONCE]]

    def _take(self, scores: Tensor, attention: Tensor, p_gen: Tensor, pointer: Tensor) -> None:
        scores, targets = scores.log_softmax(-1), self.ids[self.done + 1 :][: len(scores)]
        self.done += len(scores)
        self.is_done = self.done >= len(self.ids) - 1
        kept = scores if self.whole else scores[len(scores) - self.is_done :].clone()
        self.parts.append((scores[range(len(targets)), targets], attention, kept, p_gen, pointer))

    def result(self) -> Scored:
        log_probs, attention, *others = map(torch.cat, zip(*self.parts, strict=True))
        return Scored(log_probs, np.pad(attention.cpu().numpy(), ((1, 0), (0, 0))), *others)


class Rules(NamedTuple):
    """What `generate` has made of the settings, for one prompt."""

    config: GenerationConfig
    ends: list[int]
    processors: LogitsProcessorList
    criteria: list[object]
    constraints: MovingConstraints | None
    drafter: ReplyDrafter | None


class Writing(RowRequest):
    def __init__(
        self, model: PreTrainedModel, prompt: Output, gate: float | None, start_id: int, rules: Rules, expected: int
    ) -> None:
        beams = rules.config.num_beams or 1
        super().__init__(model, prompt, gate, beams, expected)
        self.record, self.drafter = AttentionRecord([(0, 0)], beams), rules.drafter
        followers: list[Any] = [self.record, *filter(None, [rules.constraints])]
        start = torch.full((beams, 1), start_id, device=model.device)
        self.rows = LiveRows(self.cache, start, rules.processors, DecodingState(1), followers)
        drafters = [rules.drafter] if rules.drafter else []
        self.search = SearchLoop(self.rows, rules.ends, rules.config, drafters, rules.criteria)
        self.log_probs: list[float] = []
        """Of each token, before any processor. Beams have none."""

    def _next_ids(self, boldness: float) -> list[list[int]]:
        if self.drafter:
            self.drafter.boldness = boldness
        return self.search.next_ids()

    def _take(self, scores: Tensor, attention: Tensor, p_gen: Tensor, pointer: Tensor) -> None:
        if (beams := self.cache.beams) > 1:
            scores, attention = ((each.expand(beams, -1)[:, None]) for each in (scores.log_softmax(-1), attention))
            fed = scores.contiguous()
        else:
            fed, attention = scores[None].clone(), attention[None]  # A processor may change them in place.
        self.cache.attentions, self.rows.state.pointer = [attention[:, :, None]], attention
        before = len(self.rows.written[0])
        self.search.take(fed)
        self.is_done = not self.rows.sources
        if beams == 1:
            new = (self.search.results() if self.is_done else self.rows.written)[0][before:]
            self.log_probs += scores[: len(new)].log_softmax(-1)[range(len(new)), new].tolist()

    def replies(self) -> list[tuple[list[int], np.ndarray]]:
        """Each with its attention, as `Scored` has it."""
        found = self.search.results()
        weights = (np.pad(each, ((1, 0), (0, 0))) for each in self.record.of(found, 1))
        return list(zip(found, weights, strict=True))
