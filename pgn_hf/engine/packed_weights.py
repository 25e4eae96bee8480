"""Linear layers with their weights laid out in advance for oneDNN, for inference on a CPU.

The default `linear` lays a weight out anew at every call, which for the few rows of a decoder pass costs more than the
product. The two operators here are those that `torch.compile` emits when it freezes weights. They are private, so no
other module names them, and `can_pack` says no where they are missing.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MIN_ELEMENTS = 2**16
"""A smaller weight is not worth oneDNN's overhead for a call."""

_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise")


def can_pack(layer: nn.Module) -> bool:
    """Subclasses of `Linear` and of `Parameter` are left alone: they are how quantisation and sharding work."""
    weight = layer._parameters.get("weight") if type(layer) is nn.Linear else None
    return (
        type(weight) is nn.Parameter
        and weight.is_cpu
        and weight.dtype == torch.float32
        and weight.numel() >= MIN_ELEMENTS
    )


def packing_works() -> bool:
    """On x86 only, where the gain was measured."""
    return (
        torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS)
        and not torch.is_autocast_enabled("cpu")
    )


class PackedProduct:
    """`inputs @ weight.T + bias` for a layer, or for several with no bias, side by side. It packs on first use."""

    def __init__(self, *layers: Any) -> None:
        self.weights, self.bias = [layer.weight for layer in layers], layers[0].bias
        self.sample, self.packed = torch.empty(0), torch.empty(0)
        self.versions: list[int] = []
        self.in_doubt = True
        self.operator = torch.ops.mkldnn._linear_pointwise

    def __call__(self, inputs: Tensor, add: Tensor | None = None, relu: bool = False) -> Tensor:
        """Either `add` or `relu` is applied to the result, at no cost."""
        if self.in_doubt:
            self._refresh()
        if add is not None:
            return self.operator.binary(inputs, add, self.packed, self.bias, "add")
        return self.operator.default(inputs, self.packed, self.bias, "relu" if relu else "none", [], "")

    def _refresh(self) -> None:
        """Fused optimisers and `.data` bypass the version counters, so a row, a column and a diagonal are read too.

        Reading them all would take a fifth of a short text's time.
        """
        versions = [0 if weight.is_inference() else weight._version for weight in self.weights]
        sample = torch.cat([part for w in self.weights for part in (w[:, 0], w[0], w.flatten()[:: w.shape[1] + 1])])
        if versions != self.versions or not torch.equal(sample, self.sample):
            self.packed = torch.ops.mkldnn._reorder_linear_weight(torch.cat(self.weights), None)
        self.versions, self.sample, self.in_doubt = versions, sample, False


class PackedLinear(nn.Linear):
    """Stands in for a `Linear`, whose parameters it keeps for the code that looks at them."""

    product: PackedProduct

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias) if torch.is_grad_enabled() else self.product(input)
