"""`nn.LSTM`, made to work under autocast on any CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


class LstmLayer(nn.LSTM):
    def forward(self, inputs: Tensor | PackedSequence, state: Any = None) -> tuple:
        if isinstance(inputs, Tensor) and inputs.is_cpu and torch.is_autocast_enabled("cpu"):
            # torch picks the kernel by the input's type, before autocast changes it. Given float32 it picks oneDNN's,
            # which on many CPUs has no half precision. Packed rows never take that kernel.
            inputs = inputs.to(torch.get_autocast_dtype("cpu"))
        return super().forward(inputs, state)
