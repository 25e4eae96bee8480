"""Linear layers as plain functions of (rows, inputs): as they are, with packed weights, or in 8 bits."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from . import onednn
from .search import best

_MIDDLE = 128
"""The unsigned byte that stands for an input of 0."""
_TINY = 1e-20
_ROWS_AT_ONCE = 1024
_RESCORED = 4
_HADAMARD = 64


class Weights(NamedTuple):
    weight: Tensor
    bias: Tensor | None


class Matmul:
    """`inputs @ weight.T + bias`, for one layer or for several side by side. It works on any device.

    It computes in `dtype`, and gives the inputs' type.
    """

    def __init__(self, layers: Sequence[Weights]) -> None:
        self.layers, self.dtype = layers, layers[0].weight.dtype

    def __call__(self, inputs: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        """The result may have `add` added to it, or go through a ReLU."""
        cast = inputs.to(self.dtype)
        outputs = joined([self._apply(cast, *layer, relu) for layer in self.layers], dim=1).to(inputs.dtype)
        return outputs if add is None else outputs.add_(add)

    def _apply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        outputs = F.linear(inputs, weight, bias)
        return outputs.relu_() if relu else outputs


class OneDnnMatmul(Matmul):
    """Reads the model's own weights. On AMD's CPUs, and for a few rows on Intel's, it takes half of `linear`'s time."""

    def __init__(self, layers: Sequence[Weights]) -> None:
        self.layers, self.dtype = layers, onednn.fastest(layers[0].weight.dtype)

    def _apply(self, inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        return onednn.linear(inputs, weight.to(self.dtype), bias if bias is None else bias.to(self.dtype), relu)


class PackedMatmul(OneDnnMatmul):
    """Keeps a copy that is laid out in advance. For a few rows, laying it out costs as much as multiplying."""

    def __init__(self, layers: Sequence[Weights]) -> None:
        weight = joined([layer.weight for layer in layers]).to(onednn.fastest(layers[0].weight.dtype))
        super().__init__([Weights(onednn.pack(weight), joined_bias(layers))])


class Int8Matmul(Matmul):
    """Each row of the weights and of the inputs has its own scale: no calibration, and batching changes nothing.

    A decoder-only model's inputs have a few very large channels, which would leave no precision for the others. With
    `rotates`, both the inputs and the weights are turned by a Hadamard matrix, which spreads those over a block.
    """

    def __init__(self, layers: Sequence[Weights], rotates: bool = False) -> None:
        super().__init__(layers)
        self.block = math.gcd(layers[0].weight.shape[1], _HADAMARD) if rotates else 1
        parts = [_quantised(self._rotated(rows)) for weight, _ in layers for rows in weight.split(_ROWS_AT_ONCE)]
        weight, self.scales, sums = map(joined, zip(*parts, strict=True))
        self.packed, self.bias = onednn.pack(weight), joined_bias(layers)
        # Taking the middle off as a bias is faster than telling oneDNN of it.
        self.offset = -_MIDDLE * sums * self.scales
        # Floats this large are whole numbers, so adding it rounds, and leaves the result in the lowest byte.
        self.rounding = self.scales.new_full(weight.shape[1:], 2**23 + _MIDDLE)

    def __call__(self, inputs: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        return self._multiply(self._rotated(inputs), add, relu).to(inputs.dtype)

    def _rotated(self, rows: Tensor) -> Tensor:
        if self.block == 1:
            return rows.float()
        return onednn.linear(rows.float().reshape(-1, self.block), _hadamard(self.block), None, False).view(rows.shape)

    def _multiply(self, inputs: Tensor, add: Tensor | None, relu: bool) -> Tensor:
        scale = inputs.abs().amax(1, keepdim=True).clamp_(min=_TINY).div_(_MIDDLE - 1)
        rounded = torch.addcmul(self.rounding, inputs, scale.reciprocal()).view(torch.int32).to(torch.uint8)
        outputs = onednn.int8_linear(rounded, self.packed, self.scales, self.offset, relu and self.bias is None)
        if self.bias is None:
            return outputs.mul_(scale) if add is None else torch.addcmul(add, outputs, scale, out=outputs)
        torch.addcmul(self.bias, outputs, scale, out=outputs)
        return outputs.relu_() if relu else outputs if add is None else outputs.add_(add)


class Int8Logits(Int8Matmul):
    """The output layer. Rounding decides between close tokens, so the best few are scored again in float32."""

    def __call__(self, inputs: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        logits, ((weight, bias),) = super().__call__(inputs.float()), self.layers
        _, ids = best(logits, _RESCORED)
        exact = (weight[ids].float() @ inputs.float()[..., None])[..., 0]
        return logits.scatter_(1, ids, exact if bias is None else exact + bias[ids])


@cache
def _hadamard(size: int) -> Tensor:
    """Packed, and orthogonal, so turning both sides of a product changes nothing."""
    matrix = two = torch.tensor([[1, 1], [1, -1]], dtype=torch.float32, device="cpu") / math.sqrt(2)
    while len(matrix) < size:
        matrix = torch.kron(matrix, two)
    return onednn.pack(matrix)


def _quantised(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The bytes, and each row's scale and sum."""
    scales = weight.abs().amax(1).clamp_(min=_TINY) / largest_weight()
    rounded = (weight / scales[:, None]).round_()
    return rounded.to(torch.int8), scales, rounded.sum(1)


@cache
def largest_weight() -> int:
    """Without VNNI, pairs of terms are summed in 16 bits, and only weights of 7 bits never overflow those."""
    inputs = torch.full((4, 64), 255, dtype=torch.uint8, device="cpu")
    weight = torch.full((64, 64), 127, dtype=torch.int8, device="cpu")
    sums = onednn.int8_linear(inputs, onednn.pack(weight), torch.ones(64, dtype=torch.float32, device="cpu"), None)
    return 127 if (sums == 64 * 255 * 127).all() else 63


def joined(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def joined_bias(layers: Sequence[Weights]) -> Tensor | None:
    if all(bias is None for _, bias in layers):
        return None
    return joined([weight.new_zeros(len(weight)) if bias is None else bias for weight, bias in layers])
