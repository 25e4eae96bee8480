"""A model's decoding steps over the lean stacks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..loading.models import has_head
from ..modeling.architecture import TappedArchitecture
from ..modeling.backbones import architecture_of, backbone_config
from ..modeling.copy_math import forced_gate, log_mixture
from ..modeling.decoding import DecodingState, check_target_length
from .families import FAMILIES
from .lean_stacks import LeanDecoder
from .products import Products

MAX_BEAMS = 16
"""Each beam scores the keys of all its source's beams, which past this many costs more than copying them."""

_STOCK_CODE = ("transformers.", "torch.nn.modules.", "pgn_hf.")


def can_be_lean(model: PreTrainedModel, beams: int) -> bool:
    """Whether skipping its modules' `forward` loses nothing: no adapter, hook, dropout or other number format."""

    def is_stock(module: nn.Module) -> bool:
        hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        tensors = (tensor for tensor in module._parameters.values() if tensor is not None)
        return (
            all(getattr(code, "__module__", "").startswith(_STOCK_CODE) for code in (type(module), *hooks))
            and not (module.training or "forward" in vars(module))
            and all(type(tensor) is nn.Parameter and tensor.dtype == torch.float32 for tensor in tensors)
        )

    return (
        backbone_config(model).model_type in FAMILIES
        and beams <= MAX_BEAMS
        and not torch.is_autocast_enabled(model.device.type)
        and all(map(is_stock, model.modules()))
    )


class LeanSteps:
    """The head takes a source's beams for steps of one row, so nothing of the source is repeated for them."""

    attentions: Sequence[Tensor]

    def __init__(
        self,
        model: Any,
        products: Products,
        encoded: Any,
        mask: Tensor,
        beams: int,
        state: DecodingState | None,
    ) -> None:
        self.model, self.state = model, state
        backbone = model.backbone if has_head(model.config) else model
        architecture = architecture_of(backbone.config)
        assert isinstance(architecture, TappedArchitecture)
        self.limit = None if state is None else model.sizes.target_positions
        self.output_layer = products(backbone.get_output_embeddings())
        self.state_scale, self.logit_bias = architecture.state_scale(backbone.config), architecture.logit_bias(backbone)
        self.decoder = LeanDecoder(backbone.get_decoder(), FAMILIES[backbone.config.model_type], products)
        self.memory = encoded.last_hidden_state
        self.cache = self.decoder.start(self.memory, mask, beams)
        if state is not None:
            self.source_ids, self.pointer_mask = encoded.source_ids, encoded.pointer_mask
            self.mixture = self.memory.new_empty(0)
            state.source_ids = self.source_ids.repeat_interleave(beams, dim=0)

    def __call__(self, ids: Tensor) -> Tensor:
        (rows, steps), cache = ids.shape, self.cache
        check_target_length(cache.length + steps, self.limit)
        states, self.attentions = self.decoder(ids if self.state is None else self.model.backbone_ids(ids), cache)
        logits = self.output_layer(states * self.state_scale)
        if self.logit_bias is not None:
            logits += self.logit_bias
        if self.state is None:
            return logits.view(rows, steps, -1)

        config, state = self.model.config, self.state
        states, logits = (tensor.unflatten(0, (cache.sources, -1)) for tensor in (states, logits))
        shape = *states.shape[:2], cache.heads, -1
        attentions = [self.attentions[layer].view(shape).transpose(1, 2) for layer in config.pointer_layers]
        p_gen, pointer = self.model.copy_head(states, attentions, self.memory, self.pointer_mask, state.memo)
        state.pointer = pointer.view(rows, steps, -1)
        log_vocab, log_kept = torch.log_softmax(logits, -1, out=logits), None
        if state.bans is not None:
            lengths = torch.arange(cache.length - steps, cache.length, device=ids.device) + 1
            log_kept = state.bans.log_kept(log_vocab, lengths.repeat(cache.beams))
        p_gen, exact = forced_gate(p_gen, state.force_p_gen), state.force_p_gen is not None
        # Fresh pages for so wide a tensor would cost more than filling it.
        mixture = self.mixture.resize_(*log_vocab.shape[:2], config.vocab_size)
        terms = (self.source_ids, config.vocab_size, self.model.sharing, exact, log_kept, mixture)
        return log_mixture(log_vocab, p_gen, pointer, *terms).view(rows, steps, -1)

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        self.cache.keep(rows, sources)
        if sources is not None and self.state is not None:
            self.source_ids, self.pointer_mask = self.source_ids[sources], self.pointer_mask[sources]
            self.state.source_ids = self.state.source_ids[rows]

    def forget(self, steps: int) -> None:
        self.cache.length -= steps
