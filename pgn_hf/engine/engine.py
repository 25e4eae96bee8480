"""One batch, from its ids to its outputs' ids.

The stock `generate` checks the settings and makes their processors, and then calls our search in place of its own.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache, GenerationConfig, LogitsProcessorList, PreTrainedModel
from transformers.generation import GenerationMode
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

from ..constraints.processor import ConstraintProcessor, MovingConstraints
from ..modeling.generation_settings import HEAD_SETTINGS, GenerationSettings
from ..modeling.source_encoder import SourceEncoder, SourceEncoding
from . import turns
from .decoders import fit_decoder
from .drafts import DRAFT_TOKENS, Drafter, drafters_for
from .families import FAMILIES
from .packing import FEW_ROWS, Copies, Matmuls, WeightsState, is_stock
from .rows import AttentionRecord, Follower, LiveRows, Steps
from .scheduler import Scheduler
from .search import SearchLoop
from .stacks import FastEncoder
from .steps import FastSteps, StockSteps, fits_fast_stacks

_STOCK_SETTINGS = vars(GenerationConfig()).keys()
_KNOWN = {
    *HEAD_SETTINGS,
    *("generation_config", "input_ids", "attention_mask", "encoder_outputs", "use_cache", "return_dict_in_generate"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping"),
    # `generate` turns these into the processors that it hands to the search.
    *("max_length", "max_new_tokens", "min_length", "min_new_tokens", "exponential_decay_length_penalty"),
    *("repetition_penalty", "no_repeat_ngram_size", "forced_bos_token_id", "forced_eos_token_id", "renormalize_logits"),
    *("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens", "remove_invalid_values"),
    # These act only in other modes, and stored configs are full of them.
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff", "num_beam_groups"),
    *("diversity_penalty", "num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_lookbehind"),
    *("assistant_confidence_threshold", "target_lookbehind", "transformers_version", "_from_model_config"),
}
_FOR_ONE_SOURCE = (
    *("logits_processor", "prefix_allowed_tokens_fn", "streamer"),
    *("encoder_repetition_penalty", "encoder_no_repeat_ngram_size"),
)
"""These count on a batch's sources staying where they are, and the search drops those that have finished."""


class Found(NamedTuple):
    """Each source's outputs in a run, from the decoder's start on. `generate` pads those that end early."""

    sequences: list[list[int]]
    encoder_states: Tensor
    attention: list[np.ndarray] | None = None
    """The mean cross-attention of the heads that were asked for, where the search has it for nothing."""


class Engine:
    """Keeps the packed or quantised copies of a model's weights between batches. The model stays as it was."""

    def __init__(self) -> None:
        self.copies: Copies = {}
        self._schedulers: dict[bool, tuple[object, Scheduler | None]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, because packed tensors can't be pickled."""
        return Engine, ()

    def scheduler(self, model: PreTrainedModel, int8: bool = False) -> Scheduler | None:
        """For a decoder-only model as it is now, or None if only the stock `generate` can run it."""
        if not _can_run(model) or torch.is_autocast_enabled(model.device.type):
            return None
        with self._lock, torch.inference_mode():
            is_plain = is_stock(model.backbone)
            now = is_plain, WeightsState(model.backbone.parameters())
            then, scheduler = self._schedulers.get(int8, (None, None))
            if now != then:
                fit = fit_decoder(model, Matmuls(model, {}).for_one_pass(), is_plain)
                scheduler = fit and Scheduler(model, fit, int8, remembers=is_plain)
                self._schedulers[int8] = now, scheduler
            return scheduler

    def stock_layers(self, model: PreTrainedModel, int8: bool) -> AbstractContextManager[Any]:
        """A context in which a decoder-only model's own `generate` gets the engine's matrix multiplications."""
        return Matmuls(model, self.copies, int8).for_one_pass().for_stock_layers()

    @torch.no_grad()
    def search(
        self,
        model: PreTrainedModel,
        source_ids: Tensor,
        mask: Tensor,
        settings: GenerationSettings,
        constraints: ConstraintProcessor | None = None,
        int8: bool = False,
        heads: Sequence[Sequence[int]] = (),
        saves_memory: bool = False,
    ) -> Found:
        """`heads` are pairs of a decoder layer and one of its heads."""
        beams = settings["num_beams"] or 1
        matmuls = Matmuls(model, self.copies, int8)
        if saves_memory and len(source_ids) * beams >= FEW_ROWS and not matmuls.converts:
            matmuls = matmuls.for_one_pass()
        if not search_supports(model, settings):
            with matmuls.for_stock_layers():
                return stock_search(model, source_ids, mask, settings, constraints)

        is_fast = fits_fast_stacks(model, beams)
        if settings["num_draft_tokens"] is None and (is_fast or matmuls.redirects):  # Elsewhere it may not pay.
            settings = settings.overridden({"num_draft_tokens": DRAFT_TOKENS})
        moving = [] if constraints is None else [MovingConstraints(constraints)]
        options = _options(settings, moving) | {"input_ids": source_ids, "attention_mask": mask}
        run = partial(_run, settings.end_ids, drafters_for(model, source_ids, settings))

        if not is_fast:
            with matmuls.for_one_pass().for_stock_layers():
                encoded = model.get_encoder()(source_ids, mask)
            options["custom_generate"] = partial(run, partial(StockSteps, matmuls.for_stock_layers), moving)
            return Found(model.generate(**options, encoder_outputs=encoded), encoded.last_hidden_state)
        with torch.inference_mode():
            family = FAMILIES[model.backbone.config.model_type]
            encoder = FastEncoder(model.backbone.get_encoder(), family, matmuls.for_one_pass())
            encoded = SourceEncoder(model, encoder)(source_ids, mask)
            records = [AttentionRecord(heads, beams)] if heads else []
            steps = partial(FastSteps, matmuls, encoded, mask, beams)
            # `generate` would repeat the states for each beam, and copy the config three times to make a cache.
            options["encoder_outputs"] = SourceEncoding(mask[..., None], source_ids=encoded.source_ids)
            options["cache"] = EncoderDecoderCache(DynamicCache(), DynamicCache())
            sequences = model.generate(**options, custom_generate=partial(run, steps, [*moving, *records]))
        attention = records[0].of(sequences, len(mask)) if records else None
        return Found(sequences, encoded.last_hidden_state.to(model.dtype), attention)


def search_supports(model: PreTrainedModel, settings: GenerationSettings, also_known: Collection[str] = ()) -> bool:
    """Whether our search knows all that is asked of it. All else is for the stock loops."""
    unknown = (settings[name] for name in {*_STOCK_SETTINGS, *settings.given} - _KNOWN - set(also_known))
    return (
        all(value is None or value is False for value in unknown)
        and settings["use_cache"] is not False
        and settings.mode in (GenerationMode.GREEDY_SEARCH, GenerationMode.SAMPLE, GenerationMode.BEAM_SEARCH)
        and _can_run(model)
    )


def _can_run(model: PreTrainedModel) -> bool:
    """Sharded models keep their processes in step through the stock loop."""
    return not (model.training or is_fsdp_managed_module(model) or is_deepspeed_zero3_enabled())


@torch.no_grad()
def stock_search(
    model: PreTrainedModel,
    source_ids: Tensor,
    mask: Tensor,
    settings: GenerationSettings,
    constraints: ConstraintProcessor | None = None,
) -> Found:
    """The same through the model's own `generate`."""
    encoded = model.get_encoder()(source_ids, mask)
    options = _options(settings, [] if constraints is None else [constraints])
    options["stopping_criteria"] = [*(settings["stopping_criteria"] or []), turns.Pausing()]
    output = model.generate(input_ids=source_ids, attention_mask=mask, encoder_outputs=encoded, **options)
    return Found(getattr(output, "sequences", output).tolist(), encoded.last_hidden_state)


def search_for_generate(
    model: PreTrainedModel, source_ids: Tensor, settings: GenerationSettings
) -> Callable[..., Tensor] | None:
    """Our search as the `custom_generate` of a user's own call, where it is much faster than the stock one.

    That is with drafts, and with the LSTM's beams: copying a step's scores, as the stock loop does about six times,
    takes longer than the LSTM does to compute them.
    """
    drafters, streamer = drafters_for(model, source_ids, settings), settings["streamer"]
    has_beams = settings.mode == GenerationMode.BEAM_SEARCH
    is_faster = drafters or (has_beams and model.architecture.is_recurrent and source_ids.is_cpu)
    if not is_faster or settings["return_dict_in_generate"] or source_ids.device != model.device:
        return None
    if not search_supports(model, settings, _FOR_ONE_SOURCE if len(source_ids) == 1 else ()):
        return None
    # Like the stock beam search, this takes a padding id of 0 for none.
    fillers = [settings["pad_token_id"] or None if has_beams else settings["pad_token_id"], *settings.end_ids, 0]
    filler = next(id_ for id_ in fillers if id_ is not None)

    def run(*args: Any, **inputs: Any) -> Tensor:
        followers = [] if streamer is None else [_Streaming(streamer)]
        found = _run(settings.end_ids, drafters, partial(StockSteps, nullcontext), followers, *args, **inputs)
        if streamer is not None:  # No row goes on with the last token.
            streamer.put(torch.tensor(found[0][-1:]))
            streamer.end()
        return pad_sequence([source_ids.new_tensor(ids) for ids in found], batch_first=True, padding_value=filler)

    return run


class _Streaming:
    def __init__(self, streamer: Any) -> None:
        self.streamer = streamer

    def start(self, ids: list[list[int]]) -> None:
        """`generate` has handed these over."""

    def advance(self, parents_and_ids: Sequence[tuple[int, int]]) -> None:
        self.streamer.put(torch.tensor([id_ for _, id_ in parents_and_ids]))


def _options(settings: GenerationSettings, constraints: Sequence[Any]) -> dict[str, Any]:
    """Constraints do the n-gram blocking themselves."""
    ours = {"logits_processor": [*(settings["logits_processor"] or []), *constraints], "no_repeat_ngram_size": 0}
    return {**settings.given, **(ours if constraints else {})}


def _run(
    ends: list[int],
    drafters: list[Drafter],
    steps_of: Callable[[PreTrainedModel, dict[str, Any]], Steps],
    followers: Sequence[Follower],
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: Any,
    generation_config: GenerationConfig,
    **inputs: Any,
) -> list[list[int]]:
    """From `model` on, the arguments are `generate`'s."""
    steps = steps_of(model, inputs)
    rows = LiveRows(steps, input_ids, logits_processor, inputs["decoding_state"], followers)
    search = SearchLoop(rows, ends, generation_config, drafters)
    while rows.sources:
        turns.pause()
        search.take(steps(input_ids.new_tensor(search.next_ids())))
    return search.results()
