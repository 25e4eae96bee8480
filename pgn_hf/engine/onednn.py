"""oneDNN's matrix multiplications, for x86 CPUs.

These operators are those that `torch.compile` emits when it freezes weights. They are private, so no other module names
them, and `works` says no where they are missing.
"""

from functools import cache

import torch
from torch import Tensor

_BLOCK = 6
_OPERATORS = {
    "mkldnn": ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported"),
    "onednn": ("qlinear_prepack", "qlinear_pointwise"),
}


def works() -> bool:
    """On x86 only, where the gain was measured."""
    return (
        torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and all(hasattr(getattr(torch.ops, space), name) for space, names in _OPERATORS.items() for name in names)
    )


def fastest(dtype: torch.dtype) -> torch.dtype:
    """What to compute with weights of this type in. Without its own instructions, half precision is far slower."""
    return dtype if dtype == torch.bfloat16 and has_bfloat16() else torch.float32


@cache
def has_bfloat16() -> bool:
    return torch.ops.mkldnn._is_mkldnn_bf16_supported() and torch.cpu.get_capabilities().get("avx512_bf16", False)


def pack(weight: Tensor) -> Tensor:
    """A copy, laid out as the operator reads it."""
    if weight.dtype == torch.int8:
        return torch.ops.onednn.qlinear_prepack(weight, None)
    return torch.ops.mkldnn._reorder_linear_weight(weight, None)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """`weight` may be packed or not."""
    operator = torch.ops.mkldnn._linear_pointwise.default
    return operator(padded(inputs), weight, bias, "relu" if relu else "none", [], "")[: len(inputs)]


def int8_linear(inputs: Tensor, packed: Tensor, scales: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """Unsigned bytes by signed ones, to float32, with one of `scales` for each output."""
    operator, after = torch.ops.onednn.qlinear_pointwise.default, "relu" if relu else "none"
    outputs = operator(
        padded(inputs), 1.0, 0, packed, scales, _zero_point(), bias, 1.0, 0, torch.float32, after, [], ""
    )
    return outputs[: len(inputs)]


def padded(inputs: Tensor) -> Tensor:
    """oneDNN compiles and keeps half a megabyte of code for each number of rows, so few numbers are let through.

    It works through rows in blocks of 6. Padding adds up to a block, or an eighth.
    """
    rows = len(inputs)
    lacking = -rows % (_BLOCK << (rows // (16 * _BLOCK)).bit_length())
    if rows <= _BLOCK:  # It sums a single row in another order, which bfloat16 would show.
        lacking = rows == 1 and inputs.dtype == torch.bfloat16
    return torch.constant_pad_nd(inputs, (0, 0, 0, int(lacking))) if lacking else inputs


@cache
def _zero_point() -> Tensor:
    return torch.zeros(1, dtype=torch.long, device="cpu")
