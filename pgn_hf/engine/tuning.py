"""The tuned CPU path: a twin of a model that gives the same output sooner."""

from operator import is_
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from ..modeling.backbones import architecture_of, backbone_config
from .lean_t5 import LeanT5Decoder, LeanT5Encoder, is_stock_stack
from .packed_weights import PackedLinear, PackedProduct, can_pack, packing_works


class Tuner:
    """Keeps a model's twin up to date. The twin shares the parameters but no module, so the model stays as it was."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.products: dict[tuple[int, ...], PackedProduct] = {}
        self.latest: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, because packed tensors can't be pickled."""
        return Tuner, ()

    def twin(self, model: PreTrainedModel) -> PreTrainedModel:
        """The twin of the model as it is now, or the model where there is nothing to gain. Ask again for each job."""
        if not packing_works():
            return model
        parts = _parts(model, [])
        if len(parts) != len(self.parts) or not all(map(is_, parts, self.parts)):
            self.latest, self.products = _build(model, self.products)
            self.parts = parts
        for product in self.products.values():
            product.in_doubt = True
        return self.latest if self.products else model


def _parts(module: nn.Module, found: list[Any]) -> list[Any]:
    """Every object that a twin takes over or depends on. They stay the same unless the twin has to be built again."""
    found.append(can_pack(module))
    for holder in vars(module), module._parameters, module._forward_hooks, module._forward_pre_hooks:
        found += holder.values()
    for child in module._modules.values():
        if child is not None:
            _parts(child, found)
    return found


def _build(model: nn.Module, known: dict[tuple[int, ...], PackedProduct]) -> tuple[nn.Module, Any]:
    used: dict[tuple[int, ...], PackedProduct] = {}
    lean_stack = architecture_of(backbone_config(model)).lean_stack

    def product(*layers: nn.Module) -> PackedProduct:
        key = tuple(id(tensor) for layer in layers for tensor in (layer.weight, layer.bias))
        return used.setdefault(key, known.get(key) or PackedProduct(*layers))

    def copy(module: nn.Module) -> nn.Module:
        packs = can_pack(module)
        twin = object.__new__(PackedLinear if packs else type(module))
        vars(twin).update(
            vars(module),
            _modules={name: None if child is None else copy(child) for name, child in module._modules.items()},
            # Transformers adds hooks when it is first asked for hidden states.
            _forward_hooks=module._forward_hooks.copy(),
        )
        if packs:
            vars(twin)["product"] = product(module)
        if type(module).__name__ == lean_stack and is_stock_stack(module):
            return (LeanT5Decoder if module.is_decoder else LeanT5Encoder)(twin, product)
        return twin

    return copy(model), used
