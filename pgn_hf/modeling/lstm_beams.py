"""Beam search for the LSTM on a CPU, with the results of the stock one.

The stock loop copies each step's scores about six times, which takes longer than the LSTM does to compute them.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel, StoppingCriteriaList
from transformers.generation import GenerateBeamEncoderDecoderOutput, GenerationMode

from .beams import Beams
from .generation_settings import GenerationSettings
from .own_loops import is_plain_search, process_in_place


class _Hypothesis(NamedTuple):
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
    searches = [Beams(config, len(ends), prompt, _Hypothesis(start, start[:0])) for start in input_ids[::beams]]
    sources, candidates = len(searches), searches[0].candidates
    history, fed = input_ids.new_empty(len(input_ids), 0), input_ids

    def hypothesis(first: int, rank: int) -> _Hypothesis:
        return _Hypothesis(input_ids[first + rank], history[first + rank])

    while any(search.is_open for search in searches):
        output = model(decoder_input_ids=fed, cache=cache, **inputs, return_dict=True)
        scores, cache = process_in_place(logits_processor, input_ids, output.logits[:, -1]), output.cache
        best, tokens = scores.topk(min(candidates, scores.shape[1]))
        del output, scores
        totals = best.new_tensor([search.totals for search in searches])
        sums, places = (best + totals.view(-1, 1)).view(sources, -1).topk(candidates)
        rows = (places // best.shape[1] + beams * torch.arange(sources)[:, None]).flatten()
        input_ids = torch.cat([input_ids[rows], tokens.view(sources, -1).gather(1, places).view(-1, 1)], dim=1)
        history = torch.cat([history[rows], rows[:, None]], dim=1)
        stops, kept = stopping_criteria(input_ids, None).view(sources, -1).tolist(), []
        for source, (search, of_source) in enumerate(zip(searches, sums.tolist(), strict=True)):
            first = source * candidates
            ranks = search.advance(of_source, stops[source], history.shape[1], partial(hypothesis, first))
            kept += [first + rank for rank in ranks]
        input_ids, history = input_ids[kept], history[kept]
        fed = input_ids[:, -1:]
        cache.reorder_cache(history[:, -1])

    chosen = [each for search in searches for each in search.results()]
    pad = torch.nn.utils.rnn.pad_sequence
    # The stock loop takes a padding id of 0 for none.
    sequences = pad([each.ids for each in chosen], batch_first=True, padding_value=config.pad_token_id or int(ends[0]))
    if not config.return_dict_in_generate:
        return sequences
    beam_indices = pad([each.rows for each in chosen], batch_first=True, padding_value=-1).int()
    return GenerateBeamEncoderDecoderOutput(sequences=sequences, beam_indices=beam_indices, cache=cache)
