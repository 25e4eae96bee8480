"""The copy head of a decoder-only model: all the weights that wrapping adds to it."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from .copy_math import FLOOR, P_GEN_MARGIN

_FAINT = 1e-4
"""Added to a weight before its logarithm, which would otherwise have no bound."""


class CausalCopyHead(nn.Module):
    """Turns a few heads' self-attention into the pointer, and the last state and the same attention into the gate.

    `Trainer` gives these few weights the backbone's small learning rate. The config's gains let them move faster.
    """

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.gate_start, self.gate_gain, self.mix_gain = config.gate_start, config.gate_gain, config.mix_gain
        heads = len(config.pointer_heads)
        self.mix = nn.Parameter(torch.empty(heads))
        self.gate_weight = nn.Parameter(torch.empty(config.sizes.state_width + 2 * heads))
        self.gate_bias = nn.Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        """Weigh all heads alike, and hold the gate at `gate_start` whatever it reads."""
        start = (self.gate_start - P_GEN_MARGIN) / (1 - 2 * P_GEN_MARGIN)
        init.zeros_(self.mix)
        init.zeros_(self.gate_weight)
        init.constant_(self.gate_bias, math.log(start / (1 - start)) / self.gate_gain)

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
