"""The copy head: all the weights that wrapping adds to a backbone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import initialization as init
from transformers.utils.generic import maybe_autocast

from .configuration_pointer_generator import PointerGeneratorConfig
from .copy_math import FLOOR, P_GEN_MARGIN


class HeadWeights(nn.Module):
    """A weight for each attention head in the pointer, and the gate's.

    `Trainer` gives these few weights the backbone's small learning rate. The config's gains let them move faster.
    """

    def __init__(self, config: PointerGeneratorConfig, heads: Sequence[int], gate_width: int) -> None:
        super().__init__()
        self.gate_start, self.gate_gain, self.mix_gain = config.gate_start, config.gate_gain, config.mix_gain
        self.mix = nn.Parameter(torch.empty(*heads))
        self.gate_weight = nn.Parameter(torch.empty(gate_width))
        self.gate_bias = nn.Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        """Weigh all heads alike, and hold the gate at `gate_start` whatever it reads."""
        start = (self.gate_start - P_GEN_MARGIN) / (1 - 2 * P_GEN_MARGIN)
        init.zeros_(self.mix)
        init.zeros_(self.gate_weight)
        init.constant_(self.gate_bias, math.log(start / (1 - start)) / self.gate_gain)


class CopyHead(HeadWeights):
    """Turns the backbone's attention to the source into the pointer, and its states into the gate."""

    def __init__(self, config: PointerGeneratorConfig) -> None:
        sizes = config.sizes
        super().__init__(config, (len(config.pointer_layers), sizes.heads), sizes.state_width + sizes.encoder_width)

    def forward(
        self,
        states: Tensor,
        attentions: Sequence[Tensor | None],
        source_states: Tensor,
        pointer_mask: Tensor,
        memo: dict[str, Tensor] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return `p_gen` (batch, target, 1) and the pointer (batch, target, source), in float32.

        `attentions` has a (batch, heads, target, source) tensor for each pointer layer, or None where LayerDrop
        skipped it. `source_states` may have one row for each run of beams. `pointer_mask` is (batch, source), or
        (batch, target, source). `memo` keeps what is the same at each step of one output.
        """
        batch, target, width = states.shape
        device = self.gate_bias.device
        states, pointer_mask = states.to(device), pointer_mask.to(device)
        pointer_mask = pointer_mask[:, None] if pointer_mask.dim() == 2 else pointer_mask
        memo = {} if memo is None else memo
        with maybe_autocast(states.device.type, enabled=False):
            if not memo:
                memo["mix"] = (self.mix_gain * self.mix.float()).flatten().softmax(0).view(len(self.mix), 1, 1, -1)
                # w · Σ a_i h_i = Σ a_i (w · h_i), so the context vector itself is never needed.
                memo["by_position"] = source_states.to(device).float() @ self.gate_weight[width:, None].float()
            mixed = states.new_zeros(batch, 1, target * pointer_mask.shape[-1], dtype=torch.float32)
            for head_weights, attention in zip(memo["mix"], attentions, strict=True):
                if attention is not None:
                    mixed = mixed.baddbmm(head_weights.expand(batch, 1, -1), attention.to(device).float().flatten(2))
            # The clamp matters only where all the attention sat on masked positions: the pointer is then uniform.
            mixed = mixed.view(batch, target, -1).clamp(min=math.sqrt(FLOOR)) * pointer_mask
            pointer = mixed / mixed.sum(-1, keepdim=True)

            on_state, by_position = self.gate_weight[:width].float(), memo["by_position"]
            by_source = pointer.view(by_position.shape[0], -1, pointer.shape[-1])
            from_context = (by_source @ by_position).view(batch, target)
            gate = torch.sigmoid(self.gate_gain * (states.float() @ on_state + from_context + self.gate_bias.float()))
            # Squashed into range, because a clamp has no gradient once it is reached.
            return P_GEN_MARGIN + (1 - 2 * P_GEN_MARGIN) * gate[..., None], pointer
