"""A decoder-only model's replies, and its scores for given ones.

A reply's ids begin with a silent start token, as an encoder-decoder's do, so the same search and constraints serve.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count
from typing import Any, NamedTuple

import torch
from transformers import (
    ForcedEOSTokenLogitsProcessor,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedModel,
    StopStringCriteria,
)

from ..constraints.processor import ConstraintProcessor, MovingConstraints
from ..modeling.generation_settings import GenerationSettings
from ..output import Output
from . import turns
from .batches import expected_length
from .drafts import REPLY_DRAFT_TOKENS, ReplyDrafter, draft_length
from .engine import search_supports
from .packing import FEW_ROWS
from .requests import Rules, Scored, Scoring, Writing
from .scheduler import Scheduler
from .stock_replies import Prefill, own_processors, reply_options

_FOR_EACH_ROW = ("do_sample", "logits_processor", "prompt_lookup_num_tokens", "tokenizer", "cache_implementation")
_LARGE_BATCH = 16
"""The scheduler attends a prompt at a time. On an accelerator, that many launches cost more than padding does."""


class ReplyJob(NamedTuple):
    """A prompt, with what holds for it alone."""

    prompt: Output
    constraints: ConstraintProcessor | None
    processors: Sequence[LogitsProcessor] = ()
    criteria: Sequence[Any] = ()


def can_schedule(model: PreTrainedModel, settings: GenerationSettings, prompts: int) -> bool:
    stops = () if (settings["num_beams"] or 1) > 1 else ("stop_strings",)
    is_large = model.device.type != "cpu" and prompts > _LARGE_BATCH
    return not is_large and search_supports(model, settings, (*_FOR_EACH_ROW, *stops))


def write_replies(
    scheduler: Scheduler, jobs: Iterator[ReplyJob], start_id: int, settings: GenerationSettings, most: int | None
) -> Iterator[dict[int, list[Writing]]]:
    """As they finish: by a job's number, its requests. Each sample is one, and beams are one together."""
    model, place = scheduler.model, LogitsProcessor()
    samples = (settings["num_return_sequences"] or 1) if settings["do_sample"] else 1
    config, stock = _prepared(model, start_id, reply_options(settings, math.inf, place))
    criteria = [StopStringCriteria(settings["tokenizer"], settings["stop_strings"])] if settings["stop_strings"] else []
    before, after = stock[: stock.index(place)], stock[stock.index(place) + 1 :]
    gate = model.fixed_gate(settings["force_p_gen"])
    drafted = REPLY_DRAFT_TOKENS if (length := draft_length(settings)) is None else length

    def request(job: ReplyJob) -> Writing:
        turns.pause()
        ids, limited = job.prompt.source_ids, copy.copy(config)
        limited.max_length = min(config.max_length, (model.sizes.target_positions or math.inf) - len(ids) + 1)
        first = [_ending_at(limited.max_length, each) for each in before]
        moving = job.constraints and MovingConstraints(job.constraints)
        processors = LogitsProcessorList([*first, *own_processors(settings, moving, job.processors), *after])
        drafter = None
        if drafted and config.num_beams == 1:
            source_start = next(compress(count(), job.prompt.in_source), len(ids))
            drafter = ReplyDrafter(ids, source_start, drafted, moving and moving.forced)
        rules = Rules(limited, settings.end_ids, processors, [*criteria, *job.criteria], moving, drafter)
        return Writing(model, job.prompt, gate, start_id, rules, expected_length(len(ids), settings))

    numbers: dict[Any, int] = {}
    open_jobs: dict[int, list[Writing]] = {}
    for number, job in enumerate(jobs):
        open_jobs[number] = [request(job) for _ in range(samples)]
        numbers |= dict.fromkeys(open_jobs[number], number)
    if most is None and len(numbers) < FEW_ROWS:  # A user sets `most` to save memory.
        scheduler.pack()
    for finished in scheduler.run(numbers, most):
        touched = dict.fromkeys(numbers.pop(each) for each in finished)
        done = [number for number in touched if not any(each in numbers for each in open_jobs[number])]
        yield {number: open_jobs.pop(number) for number in done}


def _ending_at(max_length: int, processor: Any) -> Any:
    """A reply's limit depends on the room that its prompt leaves."""
    if isinstance(processor, ForcedEOSTokenLogitsProcessor):
        return ForcedEOSTokenLogitsProcessor(max_length, processor.eos_token_id, processor.eos_token_id.device)
    return processor


def _prepared(model: PreTrainedModel, start_id: int, options: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The stock `generate` checks the settings, and makes the config and the processors."""

    def hand_back(_model: Any, _ids: Any, logits_processor: Any, **inputs: Any) -> Any:
        return inputs["generation_config"], list(logits_processor)

    start, options = torch.tensor([[start_id]], device=model.device), options | {"stop_strings": None}
    return model.generate(start, attention_mask=torch.ones_like(start), custom_generate=hand_back, **options)


def score_replies(
    model: PreTrainedModel,
    outputs: Sequence[Output],
    targets: Sequence[Sequence[int]],
    force_p_gen: float | None = None,
    whole: bool = False,
) -> Iterator[Scored]:
    """For one target after each output's prompt, in the way that the prompts were read. `whole` keeps all logits."""
    if outputs and isinstance(scheduler := (outputs[0].prefill or [None])[0], Scheduler):
        gate = model.fixed_gate(force_p_gen)
        pairs = zip(outputs, map(list, targets), strict=True)
        numbers: dict[Any, Any] = {Scoring(model, *pair, gate, whole): number for number, pair in enumerate(pairs)}
        # A request holds its prompt's keys, so each is dropped as it finishes.
        finished: Iterator[Any] = chain.from_iterable(scheduler.run(numbers))
        scored = {numbers.pop(each): each.result() for each in finished}
        return (scored[number] for number in sorted(scored))
    places = (output.prefill or (Prefill(model, [output]), 0) for output in outputs)
    return (prefill.scored(row, ids, force_p_gen) for (prefill, row), ids in zip(places, targets, strict=True))
