"""Linear layers as plain functions of (rows, inputs), in float32."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from . import onednn


class Weights(NamedTuple):
    weight: Tensor
    bias: Tensor | None


class Product:
    """`inputs @ weight.T + bias`, for one layer or for several side by side. It works on any device."""

    def __init__(self, layers: Sequence[Weights]) -> None:
        self.layers = layers

    def __call__(self, inputs: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        """The result may have `add` added to it, or go through a ReLU."""
        outputs = joined([self._apply(inputs, *layer, relu) for layer in self.layers], dim=1)
        return outputs if add is None else outputs.add_(add)

    def _apply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        outputs = F.linear(inputs, weight, bias)
        return outputs.relu_() if relu else outputs


class OneDnnProduct(Product):
    """Reads the model's own weights. On AMD's CPUs, and for a few rows on Intel's, it takes half of `linear`'s time."""

    def _apply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        return onednn.linear(inputs, weight, bias, relu)


class PackedProduct(OneDnnProduct):
    """Keeps a copy that is laid out in advance. For a few rows, laying it out costs as much as the product."""

    def __init__(self, layers: Sequence[Weights]) -> None:
        super().__init__([Weights(onednn.pack(joined([layer.weight for layer in layers])), joined_bias(layers))])


def joined(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def joined_bias(layers: Sequence[Weights]) -> Tensor | None:
    if all(bias is None for _, bias in layers):
        return None
    return joined([weight.new_zeros(len(weight)) if bias is None else bias for weight, bias in layers])
