"""A model's decoding steps over its own layers, for any backbone, adapter and number format."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import EncoderDecoderCache, PreTrainedModel

from ..modeling.pointer_attention import SharedSourceCache
from .products import Products


class StockSteps:
    """`inputs` are those that `generate` has made ready. Their tensors have a row for each beam, or for each source."""

    attentions: Sequence[Tensor] = ()

    def __init__(self, model: PreTrainedModel, products: Products, inputs: dict[str, Any]) -> None:
        self.model, self.inputs, self.cache = model, inputs, inputs.pop("cache", None)
        inputs.pop("logits_to_keep", None)
        self.products, self.rows = products, 0

    def __call__(self, ids: Tensor) -> Tensor:
        with self.products.for_stock_layers():
            output = self.model(decoder_input_ids=ids, cache=self.cache, **self.inputs, return_dict=True)
        self.cache, self.rows = output.cache, len(ids)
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
            if isinstance(value, Tensor):
                return value[(rows if len(value) == self.rows else left).to(value.device)]
            return value

        self.inputs = select(self.inputs)

    def forget(self, steps: int) -> None:
        self.cache.crop(-steps)
