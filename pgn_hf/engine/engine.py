"""One batch, from its ids to its outputs' ids.

The stock `generate` checks the settings and makes their processors, and then calls our search in place of its own.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache, GenerationConfig, LogitsProcessorList, PreTrainedModel
from transformers.generation import GenerationMode

from ..constraints.processor import ConstraintProcessor, MovingConstraints
from ..loading.models import has_head
from ..modeling.backbones import backbone_config
from ..modeling.configuration_pointer_generator import PointerGeneratorConfig
from ..modeling.drafting import Drafter, drafters_for, drafting_options
from ..modeling.generation_settings import GenerationSettings
from ..modeling.own_loops import is_plain_search
from ..modeling.source_encoder import SourceEncoder
from .families import FAMILIES
from .lean_stacks import LeanEncoder
from .lean_steps import LeanSteps, can_be_lean
from .looks import Looks
from .products import Copies, Products
from .rows import Rows, Steps
from .search import beam_search, greedy
from .stock_steps import StockSteps

DRAFT_TOKENS = 11
"""With the token before them they make 12 rows, which oneDNN works through in blocks of 6."""
_FOR_ALL_ROWS = (
    *("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "decoder_input_ids", "max_time"),
    *("encoder_repetition_penalty", "encoder_no_repeat_ngram_size"),
)
"""What `is_plain_search` allows, but may count on a batch's rows staying where they are."""


class Found(NamedTuple):
    """Each source's outputs in a run, from the decoder's start on. `generate` pads those that end early."""

    sequences: list[list[int]]
    encoder_states: Tensor
    looks: list[np.ndarray] | None = None
    """The mean cross-attention of the heads that were asked for, where the search has it for nothing."""


class Engine:
    """Keeps the packed or quantised copies of a model's weights between batches. The model stays as it was."""

    def __init__(self) -> None:
        self.copies: Copies = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, because packed tensors can't be pickled."""
        return Engine, ()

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
    ) -> Found:
        """`heads` are pairs of a decoder layer and one of its heads."""
        beams = settings["num_beams"] or 1
        products = Products(model, self.copies, int8)
        if not takes(model, settings):
            with products.for_stock_layers():
                return stock_search(model, source_ids, mask, settings, constraints)

        is_lean = can_be_lean(model, beams)
        if settings["num_draft_tokens"] is None and (is_lean or products.redirects):  # Elsewhere it may not pay.
            settings = settings.overridden({"num_draft_tokens": DRAFT_TOKENS})
        drafters = drafters_for(model, source_ids, settings)
        moving = None if constraints is None else MovingConstraints(constraints)
        options = _options(model, settings.overridden({"num_draft_tokens": 0}), moving)
        options |= {"input_ids": source_ids, "attention_mask": mask}
        loop = partial(_loop, settings.end_ids, drafters, moving)

        if not is_lean:
            with products.for_one_pass().for_stock_layers():
                encoded = model.get_encoder()(input_ids=source_ids, attention_mask=mask)
            options["encoder_outputs"] = copy.copy(encoded)
            own_layers = partial(loop, lambda inner, inputs: StockSteps(inner, products, inputs), None)
            return Found(model.generate(**options, custom_generate=own_layers), encoded.last_hidden_state)
        with torch.inference_mode():
            encoded = _lean_encoder(model, products.for_one_pass())(source_ids, mask)

            def lean(inner: PreTrainedModel, inputs: dict[str, Any]) -> Steps:
                return LeanSteps(inner, products, encoded, mask, beams, inputs.get("decoding_state"))

            # `generate` would repeat the states for each beam, and copy the config three times to make a cache.
            options["encoder_outputs"] = type(encoded)(**{**encoded, "last_hidden_state": mask[..., None]})
            options["cache"] = EncoderDecoderCache(DynamicCache(), DynamicCache())
            looks = Looks(heads, beams) if heads else None
            sequences = model.generate(**options, custom_generate=partial(loop, lean, looks))
        return Found(sequences, encoded.last_hidden_state, None if looks is None else looks.of(sequences, len(mask)))


def takes(model: PreTrainedModel, settings: GenerationSettings) -> bool:
    """Whether our search knows all that is asked of it. A checkpoint's own copy of the code may be any release's."""
    return (
        (isinstance(model.config, PointerGeneratorConfig) or not has_head(model.config))
        and settings.mode in (GenerationMode.GREEDY_SEARCH, GenerationMode.BEAM_SEARCH)
        and is_plain_search(model, settings, settings.mode)
        and all(settings[name] is None for name in _FOR_ALL_ROWS)
    )


@torch.no_grad()
def stock_search(
    model: PreTrainedModel,
    source_ids: Tensor,
    mask: Tensor,
    settings: GenerationSettings,
    constraints: ConstraintProcessor | None = None,
) -> Found:
    """The same through the model's own `generate`."""
    options = _options(model, settings, constraints) | {"return_dict_in_generate": True}
    if not has_head(model.config):
        options |= drafting_options(model, source_ids, settings)
    inputs = {"input_ids": source_ids, "attention_mask": mask}
    encoded = model.get_encoder()(**inputs)
    states = encoded.last_hidden_state  # `generate` puts a copy for each beam in their place.
    return Found(model.generate(**inputs, encoder_outputs=encoded, **options).sequences.tolist(), states)


def _options(model: PreTrainedModel, settings: GenerationSettings, constraints: Any) -> dict[str, Any]:
    options = dict(settings.given)
    if constraints is not None:
        options |= {"logits_processor": [*(settings["logits_processor"] or []), constraints], "no_repeat_ngram_size": 0}
    if not has_head(model.config):
        options.pop("num_draft_tokens", None)
    return options


def _lean_encoder(model: PreTrainedModel, products: Products) -> Callable[[Tensor, Tensor], Any]:
    backbone = model.backbone if has_head(model.config) else model
    encoder = LeanEncoder(backbone.get_encoder(), FAMILIES[backbone_config(model).model_type], products)
    return SourceEncoder(model, encoder) if has_head(model.config) else encoder


def _loop(
    ends: list[int],
    drafters: list[Drafter] | None,
    constraints: MovingConstraints | None,
    steps_of: Callable[[PreTrainedModel, dict[str, Any]], Steps],
    looks: Looks | None,
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: Any,
    generation_config: GenerationConfig,
    **inputs: Any,
) -> list[list[int]]:
    config, state = generation_config, inputs.get("decoding_state")
    rows = Rows(steps_of(model, inputs), input_ids, config.num_beams, logits_processor, state, constraints, looks)
    return beam_search(rows, ends, config) if config.num_beams > 1 else greedy(rows, ends, config.max_length, drafters)
