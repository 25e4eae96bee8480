"""The copy head of a decoder-only model: all the weights that wrapping adds to it."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .configuration_pointer_generator import PointerGeneratorCausalConfig
from .copy_head import HeadWeights
from .copy_math import FLOOR, P_GEN_MARGIN

_FAINT = 1e-4
"""Added to a weight before its square root, whose gradient at 0 has no bound."""


class CausalCopyHead(HeadWeights):
    """Turns a few heads' self-attention into the pointer, and the last state and the same attention into the gate."""

    def __init__(self, config: PointerGeneratorCausalConfig) -> None:
        heads = len(config.pointer_heads)
        super().__init__(config, (heads,), config.sizes.state_width + 2 * heads)

    def forward(self, states: Tensor, attention: Tensor, pointable: Tensor) -> tuple[Tensor, Tensor]:
        """Return `p_gen` (batch, target, 1) and the pointer (batch, target, source), in float32.

        `attention` is (batch, heads, target, source), and 0 outside `pointable` (batch, target, source). Where nothing
        is pointable, the pointer is 0 and the gate 1.
        """
        device = self.gate_bias.device
        states, attention, pointable = states.to(device), attention.to(device), pointable.to(device)
        with torch.autocast(device.type, enabled=False):
            mixed = torch.einsum("h,bhts->bts", (self.mix_gain * self.mix.float()).softmax(0), attention)
            mixed = mixed.clamp(min=math.sqrt(FLOOR)) * pointable
            pointer = mixed / mixed.sum(-1, keepdim=True).clamp(min=FLOOR)

            # A head that copies rests on one place of the source. An idle one has left it for the first position.
            resting = (torch.cat([attention.sum(-1), attention.amax(-1)], 1).mT + _FAINT).sqrt()
            # Adam moves each weight equally fast, so unscaled, these few would lag far behind the state's many.
            resting = resting * math.sqrt(states.shape[-1])
            # A decoder's states have a few very large channels, and a scale that differs by family.
            read = torch.cat([F.layer_norm(states.float(), states.shape[-1:]), resting], -1)
            gate = torch.sigmoid(self.gate_gain * (read @ self.gate_weight.float() + self.gate_bias.float()))
            p_gen = P_GEN_MARGIN + (1 - 2 * P_GEN_MARGIN) * gate
            return p_gen.where(pointable.any(-1), 1)[..., None], pointer
