"""Beam search for the LSTM on a CPU, with the results of the stock one.

The stock loop copies each step's scores about six times, which takes longer than the LSTM does to compute them.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    MinLengthLogitsProcessor,
    MinNewTokensLengthLogitsProcessor,
    PreTrainedModel,
    StoppingCriteriaList,
    SuppressTokensLogitsProcessor,
)
from transformers.generation import GenerateBeamEncoderDecoderOutput, GenerationMode

from .generation_settings import GenerationSettings
from .own_loops import is_plain_search

_DEAD = -1e9


class _Hypothesis(NamedTuple):
    score: float
    ids: Tensor
    rows: Tensor
    """The row that wrote each token."""


def beam_options(model: PreTrainedModel, settings: GenerationSettings) -> dict[str, Any]:
    """What to add to a call of `generate` with these settings so that it uses this search. Nothing, if it can't."""
    fits = model.architecture.has_own_beams and model.device.type == "cpu"
    has_ids = settings.end_ids and settings["pad_token_id"] is not None
    is_plain = fits and has_ids and is_plain_search(model, settings, GenerationMode.BEAM_SEARCH)
    return {"custom_generate": _search} if is_plain else {}


def _search(
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    **inputs: Any,
) -> Tensor | GenerateBeamEncoderDecoderOutput:
    config, cache = generation_config, inputs.pop("cache", None)
    beams, prompt, ends = config.num_beams, input_ids.shape[1], torch.tensor(config.eos_token_id).flatten()
    sources = len(input_ids) // beams
    # Enough that `beams` of them go on, even if every beam's best tokens are the end tokens.
    candidates = (1 + len(ends)) * beams
    totals = torch.full((sources, beams), _DEAD).index_fill_(1, torch.tensor(0), 0.0)
    history = input_ids.new_empty(len(input_ids), 0)
    finished: list[list[_Hypothesis]] = [[] for _ in range(sources)]
    is_open, fed = [True] * sources, input_ids

    while any(is_open):
        output = model(decoder_input_ids=fed, cache=cache, **inputs, return_dict=True)
        scores, cache = _process(logits_processor, input_ids, output.logits[:, -1]), output.cache
        best, tokens = scores.topk(min(candidates, scores.shape[1]))
        del output, scores
        sums, places = (best + totals.view(-1, 1)).view(sources, -1).topk(candidates)
        rows = (places // best.shape[1] + beams * torch.arange(sources)[:, None]).flatten()
        input_ids = torch.cat([input_ids[rows], tokens.view(sources, -1).gather(1, places).view(-1, 1)], dim=1)
        history = torch.cat([history[rows], rows[:, None]], dim=1)
        stops, length = stopping_criteria(input_ids, None).view(sources, -1), history.shape[1]

        for source, rank in stops[:, :beams].nonzero().tolist():
            score, row = float(sums[source, rank] / length**config.length_penalty), source * candidates + rank
            if is_open[source] and score > _DEAD:
                found = [*finished[source], _Hypothesis(score, input_ids[row], history[row])]
                finished[source] = sorted(found, key=lambda hypothesis: -hypothesis.score)[:beams]
        if stops.all():
            break

        totals, ranks = (sums + stops * _DEAD).topk(beams)
        kept = (ranks + candidates * torch.arange(sources)[:, None]).flatten()
        input_ids, history = input_ids[kept], history[kept]
        fed = input_ids[:, -1:]
        cache.reorder_cache(history[:, -1])
        if config.early_stopping == "never" and config.length_penalty > 0:
            length = config.max_length - prompt
        for source, hope in enumerate((totals[:, 0] / length**config.length_penalty).tolist()):
            is_full = len(finished[source]) == beams
            to_beat = finished[source][-1].score if is_full else _DEAD
            is_open[source] &= hope > to_beat and not (is_full and config.early_stopping is True)

    chosen = []
    for found, start in zip(finished, input_ids.view(sources, -1, input_ids.shape[1])[:, 0, :prompt], strict=True):
        chosen += [*found, *[_Hypothesis(_DEAD, start, start[:0])] * beams][: config.num_return_sequences]
    pad = torch.nn.utils.rnn.pad_sequence
    # The stock loop takes a padding id of 0 for none.
    sequences = pad([each.ids for each in chosen], batch_first=True, padding_value=config.pad_token_id or int(ends[0]))
    if not config.return_dict_in_generate:
        return sequences
    beam_indices = pad([each.rows for each in chosen], batch_first=True, padding_value=-1).int()
    return GenerateBeamEncoderDecoderOutput(sequences=sequences, beam_indices=beam_indices, cache=cache)


def _process(processors: LogitsProcessorList, input_ids: Tensor, scores: Tensor) -> Tensor:
    """The stock processors that only ban a few ids do so here in place. `scores` are log-probabilities already."""
    for processor in processors:
        if type(processor) is SuppressTokensLogitsProcessor:
            banned, until = processor.suppress_tokens, math.inf
        elif type(processor) is MinLengthLogitsProcessor:
            banned, until = processor.eos_token_id, processor.min_length
        elif type(processor) is MinNewTokensLengthLogitsProcessor:
            banned, until = processor.eos_token_id, processor.prompt_length_to_skip + processor.min_new_tokens
        else:
            scores = processor(input_ids, scores)
            continue
        if input_ids.shape[1] < until:
            scores[:, banned[(banned >= 0) & (banned < scores.shape[1])].long()] = -math.inf
    return scores
