"""A model's decoding steps: over the fast stacks, or over its own layers for any backbone, adapter and precision."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from transformers import EncoderDecoderCache, PreTrainedModel

from ..modeling.decoding import check_target_length
from ..modeling.pointer_attention import SharedSourceCache
from ..modeling.source_encoder import SourceEncoding
from .families import FAMILIES
from .packing import FLOATS, Matmuls, is_stock
from .stacks import FastDecoder

MAX_BEAMS = 16
"""Each beam scores the keys of all its source's beams, which past this many costs more than copying them."""


def fits_fast_stacks(model: PreTrainedModel, beams: int) -> bool:
    """An accelerator keeps the stock layers for half precision, where it has fused attention."""
    kinds = FLOATS if model.device.type == "cpu" else (torch.float32,)
    return (
        model.backbone.config.model_type in FAMILIES
        and beams <= MAX_BEAMS
        and not torch.is_autocast_enabled(model.device.type)
        and is_stock(model)
        and all(tensor.dtype in kinds for tensor in model.parameters())
    )


class FastSteps:
    """The head takes a source's beams for steps of one row, so nothing of the source is repeated for them."""

    attentions: Sequence[Tensor]

    def __init__(
        self, matmuls: Matmuls, encoded: SourceEncoding, mask: Tensor, beams: int, model: Any, inputs: dict[str, Any]
    ) -> None:
        backbone, architecture = model.backbone, model.architecture
        self.model, self.state = model, inputs["decoding_state"]
        self.output_layer = matmuls(backbone.get_output_embeddings())
        self.state_scale, self.logit_bias = architecture.state_scale(backbone.config), architecture.logit_bias(backbone)
        self.decoder = FastDecoder(backbone.get_decoder(), FAMILIES[backbone.config.model_type], matmuls)
        self.memory, self.source_ids = encoded["last_hidden_state"], encoded["source_ids"]
        self.pointer_mask, self.mixture = encoded["pointer_mask"], self.memory.new_empty(0)
        self.cache = self.decoder.start(self.memory, mask, beams)
        self.state.source_ids = self.source_ids.repeat_interleave(beams, dim=0)

    def __call__(self, ids: Tensor) -> Tensor:
        (rows, steps), model, cache, state = ids.shape, self.model, self.cache, self.state
        check_target_length(cache.length + steps, model.sizes.target_positions)
        states, self.attentions = self.decoder(model.backbone_ids(ids), cache)
        logits = self.output_layer(states * self.state_scale)
        if self.logit_bias is not None:
            logits += self.logit_bias

        states, logits = (tensor.unflatten(0, (cache.sources, -1)) for tensor in (states, logits))
        shape = *states.shape[:2], cache.heads, -1
        attentions = [self.attentions[layer].view(shape).transpose(1, 2) for layer in model.config.pointer_layers]
        p_gen, pointer = model.copy_head(states, attentions, self.memory, self.pointer_mask, state.memo)
        state.pointer = pointer.view(rows, steps, -1)
        log_vocab = logits if state.keeps_logits else torch.log_softmax(logits, -1, out=logits)
        lengths = torch.arange(cache.length - steps + 1, cache.length + 1, device=ids.device).repeat(cache.beams)
        # Fresh pages for so wide a tensor would cost more than filling it.
        mixture = self.mixture.resize_(*log_vocab.shape[:2], model.config.vocab_size)
        return model.mix(log_vocab, p_gen, pointer, self.source_ids, lengths, state, mixture).view(rows, steps, -1)

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        self.cache.keep(rows, sources)
        if sources is not None:
            self.source_ids, self.pointer_mask = self.source_ids[sources], self.pointer_mask[sources]
            self.state.source_ids = self.state.source_ids[rows]

    def forget(self, steps: int) -> None:
        self.cache.length -= steps


class StockSteps:
    """`inputs` are those that `generate` has made ready, with a row for each beam. A pass runs within `context()`."""

    attentions: Sequence[Tensor] = ()

    def __init__(self, context: Callable[[], AbstractContextManager[Any]], model: Any, inputs: dict[str, Any]) -> None:
        self.context, self.model, self.inputs, self.cache = context, model, inputs, inputs.pop("cache", None)

    def __call__(self, ids: Tensor) -> Tensor:
        with self.context():
            output = self.model(decoder_input_ids=ids, cache=self.cache, **self.inputs, return_dict=True)
        self.cache = output.cache
        return output.logits.to(ids.device, torch.float32)

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        cache, has_parts = self.cache, isinstance(self.cache, EncoderDecoderCache)
        (cache.self_attention_cache if has_parts else cache).reorder_cache(rows)
        if sources is None:
            return
        left = rows.new_tensor(sources)
        if has_parts:
            cache.cross_attention_cache.reorder_cache(left if isinstance(cache, SharedSourceCache) else rows)
        else:
            cache.batch_select_indices(left)

        def select(value: Any) -> Any:
            if isinstance(value, dict):
                return type(value)(**{name: select(each) for name, each in value.items()})
            return value[rows.to(value.device)] if isinstance(value, Tensor) else value

        self.inputs = select(self.inputs)

    def forget(self, steps: int) -> None:
        self.cache.crop(-steps)
