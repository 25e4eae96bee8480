"""Chooses each linear layer's matrix multiplication, and keeps the packed or quantised copies of its weights."""

import copy
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from . import onednn
from .matmul import Int8Logits, Int8Matmul, Matmul, OneDnnMatmul, PackedMatmul, Weights

MIN_ELEMENTS = 2**16
"""A smaller weight is not worth oneDNN's overhead for a call."""
_FEW_WEIGHTS = 2**7
"""In units of `MIN_ELEMENTS`. A smaller model gains less from oneDNN than it loses by intercepting each call."""
FEW_ROWS = 8
"""For fewer, laying the weights out takes as long as multiplying, so a packed copy gains most."""
_LARGEST_COPY = 2**32

_STOCK_CODE = ("transformers.", "torch.nn.modules.", "pgn_hf.")
FLOATS = (torch.float32, torch.bfloat16, torch.float16)


class WeightsState:
    """Equal while nobody has changed or replaced the tensors.

    Fused optimisers and `.data` bypass the version counters, so a row, a column and a diagonal are compared too.
    Reading every weight would take a fifth of a short text's time.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        tensors = list(tensors)
        self.versions = [(id(each), each.dtype, each.device, each.is_inference() or each._version) for each in tensors]
        plain = (each.detach() for each in tensors if type(each) is nn.Parameter and not each.is_meta)
        self.samples = [torch.cat(_sample(each)) for each in plain]

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, WeightsState) and self.versions == other.versions
        return is_alike and all(map(torch.equal, self.samples, other.samples))  # type: ignore[attr-defined]


class PackedCopy(NamedTuple):
    matmul: Matmul
    tensors: list[Tensor]
    state: WeightsState


Copies = dict[tuple[int, ...], PackedCopy]
"""By the identity of the tensors that each was made from."""


class Matmuls:
    """The matrix multiplications of one batch. It finds earlier batches' work in `copies`, and adds its own."""

    def __init__(self, model: PreTrainedModel, copies: Copies, int8: bool = False) -> None:
        self.copies, self.int8, self.pack = copies, int8, True
        self.rotates = not model.config.is_encoder_decoder
        self.made: dict[tuple[int, ...], Matmul] = {}
        self.output_weight = getattr(model.get_output_embeddings(), "weight", None)
        plain = {id(tensor): tensor for tensor in model.parameters() if _is_plain(tensor)} if _can_tune() else {}
        self.large = {key for key, tensor in plain.items() if tensor.dim() == 2 and tensor.numel() >= MIN_ELEMENTS}
        self.redirects = int8 or sum(plain[key].numel() for key in self.large) >= _FEW_WEIGHTS * MIN_ELEMENTS
        self.dtype = torch.float32 if int8 else onednn.fastest(model.dtype) if plain else model.dtype
        """The precision to feed them in."""
        self.is_small = sum(map(torch.numel, plain.values())) * self.dtype.itemsize <= _LARGEST_COPY
        self.converts = self.is_small and self.dtype != model.dtype
        """Whether a copy is to spare each step the conversion of weights whose precision the processor lacks."""
        for key in [key for key in copies if not plain.keys() >= set(key)]:
            del copies[key]

    def __call__(self, *layers: Any) -> Matmul:
        """For anything with a `weight` and a `bias`. Several layers are to have the same inputs."""
        weights = [Weights(layer.weight, layer.bias) for layer in layers]
        tensors = [tensor for pair in weights for tensor in pair if tensor is not None]
        key = tuple(map(id, tensors))
        if key not in self.made:
            self.made[key] = self._make(weights, tensors, key)
        return self.made[key]

    def padded(self, inputs: Tensor) -> Tensor:
        """With the empty rows that each matrix multiplication would otherwise add for itself."""
        return onednn.padded(inputs) if self.large else inputs

    def for_one_pass(self) -> "Matmuls":
        """For layers that read all of a batch's tokens at once, which packing does not make faster."""
        other = copy.copy(self)
        other.pack = False
        return other

    def for_stock_layers(self) -> AbstractContextManager[Any]:
        """A context in which this thread's calls of `linear` on the model's weights go to these instead."""
        return _Redirection(self) if self.redirects else nullcontext()

    def _make(self, weights: list[Weights], tensors: list[Tensor], key: tuple[int, ...]) -> Matmul:
        if not all(id(weight) in self.large for weight, _ in weights):
            return Matmul(weights)
        kind: Any = PackedMatmul
        if self.int8:
            kind = Int8Logits if weights[0].weight is self.output_weight else Int8Matmul
        kept = self.copies.get(key)
        if kept is not None and type(kept.matmul) is not kind:
            kept = None
        if kept is None and not (self.int8 or self.pack):
            return OneDnnMatmul(weights)
        state = WeightsState(tensors)
        if kept is None or state != kept.state:
            matmul = kind(weights, self.rotates) if self.int8 else kind(weights)
            kept = self.copies[key] = PackedCopy(matmul, tensors, state)
        return kept.matmul


def is_stock(model: nn.Module) -> bool:
    """Whether skipping its modules' `forward` loses nothing: no adapter, hook, dropout or quantised weight."""

    def is_plain(module: nn.Module) -> bool:
        hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        return (
            all(getattr(code, "__module__", "").startswith(_STOCK_CODE) for code in (type(module), *hooks))
            and not (module.training or "forward" in vars(module))
            and all(type(tensor) is nn.Parameter for tensor in module._parameters.values() if tensor is not None)
        )

    return all(map(is_plain, model.modules()))


def check_int8(model: PreTrainedModel) -> None:
    if model.device.type != "cpu":
        reason = f"the model is on {model.device}. There, load it with dtype=torch.bfloat16 instead"
    elif not onednn.works():
        reason = "this machine has no x86 CPU with AVX2, or its torch has oneDNN switched off. Leave `int8` out"
    elif not _can_tune():
        reason = "autocast is on. Switch it off"
    else:
        return
    raise ValueError(f"`int8` is for x86 CPUs, and {reason}.")


class _Redirection(TorchFunctionMode):
    def __init__(self, matmuls: Matmuls) -> None:
        super().__init__()
        self.matmuls = matmuls

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and id(args[1]) in self.matmuls.large:
            inputs, weight, bias = args
            if inputs.numel() and inputs.dtype == weight.dtype:
                outputs = self.matmuls(Weights(weight, bias))(inputs.reshape(-1, inputs.shape[-1]).contiguous())
                return outputs.view(*inputs.shape[:-1], -1).to(inputs.dtype)
        return func(*args, **kwargs or {})


def _can_tune() -> bool:
    return onednn.works() and not torch.is_autocast_enabled("cpu")


def _is_plain(tensor: Tensor) -> bool:
    """Subclasses of `Parameter` are left alone: they are how quantisation and sharding work."""
    return type(tensor) is nn.Parameter and tensor.is_cpu and tensor.dtype in FLOATS


def _sample(tensor: Tensor) -> list[Tensor]:
    if tensor.dim() < 2:
        return [tensor.flatten()]
    rows = tensor.flatten(0, -2)
    return [rows[:, 0], rows[0], rows.flatten()[:: rows.shape[1] + 1]]
