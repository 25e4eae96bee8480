"""Backbones that are spread over devices, offloaded or quantized."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.integrations.accelerate import load_offloaded_parameter

_QUANTIZATION = ("hf_quantizer", "is_quantized", "quantization_method", "is_loaded_in_4bit", "is_loaded_in_8bit")


def input_device(model: PreTrainedModel) -> torch.device:
    """Where inputs belong. An offloaded weight is on `meta`, and runs on the first accelerator, or else the CPU."""
    device = next(model.parameters()).device
    if device.type != "meta" or not hasattr(model, "hf_device_map"):
        return device
    return torch.device(next((place for place in model.hf_device_map.values() if place not in ("cpu", "disk")), "cpu"))


def values_of(module: nn.Module, name: str, tensor: Tensor) -> Tensor:
    """A module's weight or buffer. Outside its own `forward`, an offloaded one has to be fetched."""
    return load_offloaded_parameter(module, name) if tensor.is_meta else tensor


def finish_placement(model: PreTrainedModel) -> None:
    """After a checkpoint was loaded with a `device_map`: a bias of the logits belongs where the output layer runs."""
    # `pipeline` sends its inputs to the first place.
    model.hf_device_map = dict(sorted(model.hf_device_map.items(), key=lambda item: item[1] == "disk"))
    for name, buffer in model.backbone.named_buffers(recurse=False):
        if not buffer.is_meta:
            weight = next(model.get_output_embeddings().parameters())
            setattr(model.backbone, name, buffer.to(input_device(model) if weight.is_meta else weight.device))


def adopt_placement(model: PreTrainedModel) -> None:
    """Put the head beside a loaded backbone, and show what `Trainer`, `pipeline` and peft look for on a model."""
    backbone, device = model.backbone, input_device(model.backbone)
    model.copy_head.to(device)
    if hasattr(backbone, "hf_device_map"):
        places = {f"backbone.{name}".rstrip("."): place for name, place in backbone.hf_device_map.items()}
        # `pipeline` sends its inputs to the first place, and `Trainer` counts the different ones.
        own = device.index if device.index in places.values() else str(device)
        model.hf_device_map = {"copy_head": own} | places
    for name in _QUANTIZATION:
        if hasattr(backbone, name):
            setattr(model, name, getattr(backbone, name))
    if hasattr(backbone.config, "quantization_config"):
        model.config.quantization_config = backbone.config.quantization_config
