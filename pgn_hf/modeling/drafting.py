"""Greedy decoding that guesses its next tokens from the source, and checks a whole guess in one decoder pass."""

from collections import defaultdict
from functools import partial
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from transformers import (
    DynamicCache,
    EncoderDecoderCache,
    GenerationConfig,
    LogitsProcessorList,
    PreTrainedModel,
    StoppingCriteriaList,
)
from transformers.generation import GenerateEncoderDecoderOutput, GenerationMode

from .backbones import architecture_of, backbone_config
from .decoding import DecodingState
from .generation_settings import GenerationSettings
from .own_loops import is_plain_search

_LONGEST_MATCH = 4
_FREE_MISSES = 2
_SHORTEST_DRAFT = 2
_ALSO_KNOWN = ("output_scores", "output_logits", "streamer")


def drafting_options(model: PreTrainedModel, source_ids: Tensor, settings: GenerationSettings) -> dict[str, Any]:
    """What to add to a call of `generate` with these settings so that it drafts. Nothing, if it can't."""
    if (drafters := drafters_for(model, source_ids, settings)) is None:
        return {}
    # `generate` would make the same cache, after copying the config three times.
    cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
    return {"custom_generate": partial(_decode, drafters, settings["streamer"]), "cache": cache}


def drafters_for(model: PreTrainedModel, source_ids: Tensor, settings: GenerationSettings) -> "list[Drafter] | None":
    """One for each source, if the settings ask for drafts and the model and the search can take them."""
    num_draft_tokens: int | None = settings["num_draft_tokens"]
    if num_draft_tokens is None:
        return None
    if not isinstance(num_draft_tokens, Integral) or num_draft_tokens < 0:
        raise ValueError(f"num_draft_tokens is {num_draft_tokens!r}, but must be a whole number, 0 or more.")
    config = backbone_config(model)
    architecture = architecture_of(config)
    if not (num_draft_tokens and architecture.can_take_steps_back):
        return None
    if not is_plain_search(model, settings, GenerationMode.GREEDY_SEARCH, _ALSO_KNOWN):
        return None
    pad = settings["pad_token_id"]
    if architecture.positions_skip_padding:
        # Such a decoder would number a draft wrongly after padding in its prompt.
        prompts = settings["decoder_input_ids"], settings["decoder_start_token_id"]
        if any(ids is not None and (torch.as_tensor(ids) == pad).any() for ids in prompts if pad is not None):
            return None
    sizes = architecture.sizes(config)
    vocab = sizes.vocab if config is model.config else model.config.vocab_size
    sources = ([id_ for id_ in row if id_ < vocab] for row in source_ids.tolist())
    return [Drafter(source, pad, num_draft_tokens, sizes.target_positions) for source in sources]


class Drafter:
    """Guesses how one row goes on: as the source does, after its best match with the last tokens written."""

    def __init__(self, source: list[int], pad: int | None, length: int, positions: int | None = None) -> None:
        self.source, self.pad, self.length, self.positions = source, pad, length, positions
        self.misses = 0
        self.places = defaultdict(list)
        for place, token in enumerate(source[:-1]):
            self.places[token].append(place)

    def __call__(self, written: list[int], pointer: list[float] | None, first: bool) -> list[int]:
        """`pointer` (source,) is the one that the last token was written with. It decides between equal matches."""
        if first:
            return self._from(0, self.length)
        if written[-1] == self.pad:
            return []
        # Where the output doesn't follow the source, as in a translation, long drafts would only cost time.
        wary = min(self.length, max(_SHORTEST_DRAFT, self.length >> max(0, self.misses - _FREE_MISSES)))
        places = self.places.get(written[-1])
        if not places:
            # The token may stand for the one pointed at, as a word does for the same word with a capital.
            return [] if pointer is None else self._from(pointer.index(max(pointer)) + 1, min(wary, self.length // 2))
        weights = pointer or [0.0] * len(self.source)
        best = max(places, key=lambda place: (self._match(written, place), weights[place]))
        return self._from(best + 1, self.length if self._match(written, best) > 1 else wary)

    def room(self, written: int, max_length: int) -> int:
        """How long a draft may be after so many ids."""
        return max(0, min(max_length - 1, self.positions or max_length) - written)

    def _match(self, written: list[int], place: int) -> int:
        most = min(_LONGEST_MATCH, len(written), place + 1)
        return next((n for n in range(1, most) if self.source[place - n] != written[-1 - n]), most)

    def _from(self, start: int, length: int) -> list[int]:
        # Some decoders leave padding out when they number a pass's positions, so no draft holds or follows it.
        draft = self.source[start : start + length]
        return draft[: draft.index(self.pad)] if self.pad in draft else draft


def _decode(
    drafters: list[Drafter],
    streamer: Any,
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    **inputs: Any,
) -> Tensor | GenerateEncoderDecoderOutput:
    """Processors, criteria and the streamer get the calls that the stock loop makes: one a token, none for a guess."""
    config, pad = generation_config, generation_config.pad_token_id
    pads_finished_rows = any(hasattr(criterion, "eos_token_id") for criterion in stopping_criteria)
    if pad is None and pads_finished_rows:
        pad = int(torch.tensor(config.eos_token_id).flatten()[0])
    scores: Any = () if config.return_dict_in_generate and config.output_scores else None
    raw_logits: Any = () if config.return_dict_in_generate and config.output_logits else None
    state: DecodingState | None = inputs.get("decoding_state")
    cache, device = inputs.pop("cache"), model.device
    inputs = {name: value.to(device) if isinstance(value, Tensor) else value for name, value in inputs.items()}
    finished = torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)
    done, first = [False] * len(input_ids), True

    while not all(done):
        pointers = [None] * len(done) if first or state is None else state.pointer[:, -1].tolist()
        rows = zip(drafters, input_ids[:, -_LONGEST_MATCH:].tolist(), pointers, done, strict=True)
        drafts = [None if is_done else drafter(written, pointer, first) for drafter, written, pointer, is_done in rows]
        room = drafters[0].room(input_ids.shape[1], config.max_length)
        length = min(room, *(len(draft) for draft in drafts if draft is not None))
        draft = input_ids.new_tensor([[pad or 0] * length if row is None else row[:length] for row in drafts])
        fed = torch.cat([input_ids if first else input_ids[:, -1:], draft], dim=1)
        output = model(decoder_input_ids=fed.to(device), cache=cache, **inputs, return_dict=True)
        cache, pointer, first = output.cache, output.get("pointer"), False

        # Rows move together, so a pass is used up once any of them has left its draft.
        for rest, guess in zip(range(length, -1, -1), [*draft.T.tolist(), None], strict=True):
            end = fed.shape[1] - rest
            if state is not None:
                state.pointer = pointer[:, :end] if rest == length else pointer[:, end - 1 : end]
            logits = output.logits[:, end - 1].to(input_ids.device, torch.float32, copy=True)
            step_scores = logits_processor(input_ids, logits)
            scores = None if scores is None else (*scores, step_scores)
            raw_logits = None if raw_logits is None else (*raw_logits, logits)
            tokens = step_scores.argmax(-1)
            if pads_finished_rows and any(done):
                tokens = tokens.masked_fill(finished, pad)
            input_ids = torch.cat([input_ids, tokens[:, None]], dim=1)
            finished = finished | stopping_criteria(input_ids, scores)
            if streamer is not None:
                streamer.put(tokens.cpu())
            done = finished.tolist()
            if all(done) or tokens.tolist() != guess:
                cache.crop(-rest)
                for drafter in drafters:
                    drafter.misses = drafter.misses + 1 if rest == length else 0
                break

    if streamer is not None:
        streamer.end()
    if not config.return_dict_in_generate:
        return input_ids
    return GenerateEncoderDecoderOutput(sequences=input_ids, scores=scores, logits=raw_logits, cache=cache)
