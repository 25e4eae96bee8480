"""A decoder-only model's replies through the stock `generate`: the reference, and for what the engine lacks."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    Cache,
    DynamicCache,
    LogitsProcessor,
    LogitsProcessorList,
    NoRepeatNGramLogitsProcessor,
    PreTrainedModel,
    RepetitionPenaltyLogitsProcessor,
)

from ..constraints.processor import ConstraintProcessor
from ..modeling.generation_settings import GenerationSettings
from ..modeling.modeling_causal import ReplyState
from ..output import Output
from . import turns
from .requests import Scored


class Prefill:
    """A batch of prompts, padded on the left and read once, however many beams and scores then go on from them."""

    @torch.no_grad()
    def __init__(self, model: PreTrainedModel, prompts: Sequence[Output]) -> None:
        def padded(rows: Sequence[Sequence[int]]) -> Tensor:
            return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_side="left").to(model.device)

        self.model, self.ids = model, padded([prompt.source_ids for prompt in prompts])
        self.mask = padded([[1] * len(prompt.source_ids) for prompt in prompts])
        self.source_mask = padded([prompt.in_source for prompt in prompts])
        self.cache = DynamicCache(config=model.backbone.config)
        # The last token is left for the step that predicts the reply's first.
        if self.ids.shape[1] > 1:
            mask = self.mask[:, :-1]
            model(**_inputs(self.ids[:, :-1], mask, self.cache), logits_to_keep=1)

    def cache_of(self, rows: Tensor) -> Cache:
        """A cache of their own for these rows, which may repeat."""
        tensors = (getattr(layer, name, None) for layer in self.cache.layers for name in ("keys", "values"))
        cache = copy.deepcopy(self.cache, {id(tensor): tensor for tensor in tensors})  # Selecting rows copies those.
        cache.reorder_cache(rows)
        return cache

    @torch.no_grad()
    def scored(self, row: int, target: Sequence[int], force_p_gen: float | None) -> Scored:
        """`target` begins with the start token."""
        ids = torch.cat([self.ids[row, -1:], self.ids.new_tensor(target[1:-1])])[None]
        mask, state = F.pad(self.mask[row, None], (0, ids.shape[1] - 1), value=1), ReplyState()
        inputs = _inputs(ids, mask, self.cache_of(self.ids.new_tensor([row])))
        step = self.model(**inputs, source_mask=self.source_mask[row, None], reply_state=state, force_p_gen=force_p_gen)
        logits, written = step.logits[0].log_softmax(-1), list(target[1:])
        attention = self.on_prompt(row, state.attention[0, : len(written)])
        pointer = step.pointer[0, :, self.mask[row].nonzero()[:, 0]]
        return Scored(logits[range(len(written)), written], attention, logits, step.p_gen[0], pointer)

    def on_prompt(self, row: int, attention: Tensor) -> np.ndarray:
        present = self.mask[row].bool().to(attention.device)
        return F.pad(attention[:, : len(present)][:, present], (0, 0, 1, 0)).cpu().numpy()


def reply_options(settings: GenerationSettings, room: float, processor: object) -> dict[str, Any]:
    """For `generate`, with `processor` in the place of all that `own_processors` gives."""
    shortest = settings["min_new_tokens"] or max((settings["min_length"] or 0) - 1, 0)
    lengths = {"max_new_tokens": min(settings.longest_output or room, room), "min_new_tokens": shortest}
    options = {
        **settings.overridden(lengths).given,
        "logits_processor": [processor],
        "repetition_penalty": None,
        "no_repeat_ngram_size": None,
        "forced_bos_token_id": None,
        "cache_implementation": None,
        "use_cache": True,
        "return_dict_in_generate": False,
        "generation_config": None,  # Its values are among those given.
        "prompt_lookup_num_tokens": None,  # Drafts change only the speed, and the engine has its own.
    }
    options.pop("num_draft_tokens", None)
    return options


def own_processors(
    settings: GenerationSettings, constraints: LogitsProcessor | None, more: Sequence[LogitsProcessor] = ()
) -> LogitsProcessorList:
    """They see the reply alone, after its start token. If they saw the prompt, they would forbid copying."""
    processors = LogitsProcessorList([*(settings["logits_processor"] or []), *more])
    if settings["repetition_penalty"] not in (None, 1):
        processors.append(RepetitionPenaltyLogitsProcessor(float(settings["repetition_penalty"]), 1))
    if constraints is not None:  # They do the n-gram blocking themselves.
        processors.append(constraints)
    elif settings["no_repeat_ngram_size"]:
        processors.append(NoRepeatNGramLogitsProcessor(settings["no_repeat_ngram_size"]))
    return processors


def stock_replies(
    prefill: Prefill, start_id: int, settings: GenerationSettings, constraints: ConstraintProcessor | None
) -> tuple[list[list[int]], list[np.ndarray]]:
    """Each prompt's replies in a run, and for each the attention as `Scored` has it."""
    model, (prompts, length) = prefill.model, prefill.ids.shape
    rows = max(settings["num_beams"] or 1, settings["num_return_sequences"] or 1)
    replies = _Replies(own_processors(settings, constraints), length, start_id, rows)
    options = reply_options(settings, (model.sizes.target_positions or np.inf) - length, replies)
    options["cache"] = prefill.cache_of(torch.arange(prompts).repeat_interleave(rows))
    options["stopping_criteria"] = [*(settings["stopping_criteria"] or []), turns.Pausing()]
    found = model.generate(
        prefill.ids, attention_mask=prefill.mask, source_mask=prefill.source_mask, reply_state=replies.state, **options
    )[:, length:].tolist()
    of_prompts = [number * prompts // len(found) for number in range(len(found))]
    attention = [
        prefill.on_prompt(row, replies.attention_of(row, ids)) for row, ids in zip(of_prompts, found, strict=True)
    ]
    return [[start_id, *ids] for ids in found], attention


class _Replies(LogitsProcessor):
    """Shows `processors` the replies alone, and keeps each step's attention by what had been written before it."""

    def __init__(self, processors: LogitsProcessorList, length: int, start_id: int, rows_a_prompt: int) -> None:
        self.processors, self.length, self.start_id, self.rows_a_prompt = processors, length, start_id, rows_a_prompt
        self.state = ReplyState()
        self.attention: dict[tuple[int, ...], Tensor] = {}

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        written = input_ids[:, self.length :]
        for row, (ids, weights) in enumerate(zip(written.tolist(), self.state.attention[:, -1], strict=True)):
            self.attention[row // self.rows_a_prompt, *ids] = weights[: self.length]
        return self.processors(F.pad(written, (1, 0), value=self.start_id), scores)

    def attention_of(self, prompt: int, ids: Sequence[int]) -> Tensor:
        """No step predicted the padding after a beam's end."""
        steps = (self.attention.get((prompt, *ids[:step])) for step in range(len(ids)))
        return torch.stack([weights for weights in steps if weights is not None])


def _inputs(ids: Tensor, mask: Tensor, cache: Cache) -> dict[str, Any]:
    """By name, since an adapter's wrapper has another order of arguments. `mask` covers the cache too."""
    positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
    return {"input_ids": ids, "attention_mask": mask, "position_ids": positions, "cache": cache, "use_cache": True}
