"""Chooses each linear layer's matrix multiplication, and keeps the packed or quantised copies of its weights."""

import copy
from collections.abc import Callable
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


class PackedCopy(NamedTuple):
    matmul: Matmul
    tensors: list[Tensor]
    versions: list[int]
    sample: Tensor


Copies = dict[tuple[int, ...], PackedCopy]
"""By the identity of the tensors that each was made from."""


class Matmuls:
    """The matrix multiplications of one batch. It finds earlier batches' work in `copies`, and adds its own."""

    def __init__(self, model: PreTrainedModel, copies: Copies, int8: bool = False) -> None:
        self.copies, self.int8, self.pack = copies, int8, True
        self.made: dict[tuple[int, ...], Matmul] = {}
        self.output_weight = getattr(model.get_output_embeddings(), "weight", None)
        plain = {id(tensor): tensor for tensor in model.parameters() if _is_plain(tensor)} if _can_tune() else {}
        self.large = {key for key, tensor in plain.items() if tensor.dim() == 2 and tensor.numel() >= MIN_ELEMENTS}
        self.redirects = int8 or sum(plain[key].numel() for key in self.large) >= _FEW_WEIGHTS * MIN_ELEMENTS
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
        kind: type[Matmul] = PackedMatmul
        if self.int8:
            kind = Int8Logits if weights[0].weight is self.output_weight else Int8Matmul
        kept = self.copies.get(key)
        if kept is not None and type(kept.matmul) is not kind:
            kept = None
        if kept is None and not (self.int8 or self.pack):
            return OneDnnMatmul(weights)
        versions = [0 if tensor.is_inference() else tensor._version for tensor in tensors]
        sample = torch.cat([part for tensor in tensors for part in _sample(tensor)])
        if kept is None or versions != kept.versions or not torch.equal(sample, kept.sample):
            kept = self.copies[key] = PackedCopy(kind(weights), tensors, versions, sample)
        return kept.matmul


def check_int8(model: PreTrainedModel) -> None:
    if not model.config.is_encoder_decoder:
        raise ValueError("`int8` is for encoder-decoders: it would ruin a decoder-only model's outputs. Leave it out.")
    if model.device.type != "cpu":
        reason = f"the model is on {model.device}. There, load it with dtype=torch.bfloat16 instead"
    elif not onednn.works():
        reason = "this machine has no x86 CPU with AVX2, or its torch has oneDNN switched off. Leave `int8` out"
    elif model.dtype != torch.float32 or not _can_tune():
        reason = "the model computes in half precision. Load it with dtype=torch.float32, and use no autocast"
    else:
        return
    raise ValueError(f"`int8` is for float32 models on x86 CPUs, and {reason}.")


class _Redirection(TorchFunctionMode):
    def __init__(self, matmuls: Matmuls) -> None:
        super().__init__()
        self.matmuls = matmuls

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and len(args) == 3 and id(args[1]) in self.matmuls.large:
            inputs, weight, bias = args
            if inputs.numel() and inputs.dtype == weight.dtype:
                outputs = self.matmuls(Weights(weight, bias))(inputs.reshape(-1, inputs.shape[-1]).contiguous())
                return outputs.view(*inputs.shape[:-1], -1)
        return func(*args, **kwargs or {})


def _can_tune() -> bool:
    return onednn.works() and not torch.is_autocast_enabled("cpu")


def _is_plain(tensor: Tensor) -> bool:
    """Subclasses of `Parameter` are left alone: they are how quantisation and sharding work."""
    return type(tensor) is nn.Parameter and tensor.is_cpu and tensor.dtype == torch.float32


def _sample(tensor: Tensor) -> list[Tensor]:
    """Fused optimisers and `.data` bypass the version counters, so a row, a column and a diagonal are compared too.

    Reading every weight would take a fifth of a short text's time.
    """
    return [tensor] if tensor.dim() == 1 else [tensor[:, 0], tensor[0], tensor.flatten()[:: tensor.shape[1] + 1]]
