"""The training loss, straight from the decoder's states: no (batch, target, vocab) tensor is ever whole.

`torch.nn.functional.linear_cross_entropy` can't serve, because a token's weight in the gradient depends on its own
probability: the better copying explains a token, the less the vocabulary learns from it.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils.generic import maybe_autocast

from .copy_math import Routes

# Logits at a time. Fewer would leave the matrix multiplications too thin to run at full speed.
CPU_CHUNK = 2**23
ACCELERATOR_CHUNK = 2**26


def can_chunk(layer: nn.Module) -> bool:
    """Chunks bypass the output layer's `forward`, so there must be nothing on it: no adapter, hook or sharding."""
    return (
        torch.is_grad_enabled()
        # A compiler fuses the plain loss by itself.
        and not torch.compiler.is_compiling()
        and type(layer) is nn.Linear
        and type(layer.weight) is nn.Parameter
        and not (layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer))
    )


def chunked_loss(states: Tensor, weight: Tensor, bias: Tensor | None, routes: Routes, share: Tensor) -> Tensor:
    """`-Σ share · gold_log_probs(log_softmax(linear(states, weight, bias)), routes)`. `share` is (batch, target)."""
    by_row = [tensor.flatten(0, 1) for tensor in (states, *routes, share)]
    if states.is_cpu:  # Elsewhere, finding the padding would make the host wait.
        scored = share.flatten().nonzero()[:, 0]
        by_row = [tensor[scored] for tensor in by_row]
    states, tokens, log_gate, log_copied, share = by_row
    device = states.device.type
    casts = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if casts else weight.dtype
    with maybe_autocast(device, enabled=False):
        return _ChunkedLoss.apply(states, weight, bias, log_gate, log_copied, tokens, share, dtype)


class _ChunkedLoss(torch.autograd.Function):
    """Works the gradients out while each chunk is at hand, which spares `backward` a second multiplication."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        log_gate: Tensor,
        log_copied: Tensor,
        tokens: Tensor,
        share: Tensor,
        dtype: torch.dtype,
    ) -> Tensor:
        wide = torch.promote_types(dtype, torch.float32)
        d_states, d_weight, d_bias = (
            torch.zeros_like(tensor, dtype=wide) if tensor is not None and needed else None
            for tensor, needed in zip((states, weight, bias), ctx.needs_input_grad, strict=False)
        )
        # Half precision would lose gradients as small as `share` makes them, so its size comes in afterwards.
        scale = share.abs().sum() / (share != 0).sum().clamp(min=1) if dtype != wide else None
        states, weight = states.to(dtype), weight.to(dtype)
        log_probs, generated = torch.empty_like(log_gate), torch.empty_like(log_gate)
        size = max(1, (CPU_CHUNK if states.is_cpu else ACCELERATOR_CHUNK) // len(weight))
        buffer = states.new_empty(min(size, len(states)), len(weight))
        for start in range(0, len(states), size):
            rows = slice(start, start + size)
            chunk, token = states[rows], tokens[rows, None]
            logits = torch.mm(chunk, weight.T, out=buffer[: len(chunk)]).to(wide)
            if bias is not None:
                logits += bias
            # By way of the likeliest token, because the label's own probability may be too small for a float.
            below_best = logits.gather(1, token)[:, 0] - logits.amax(-1)
            probs = torch.softmax(logits, -1, out=logits)
            log_generated = log_gate[rows] + below_best + probs.amax(-1).log()
            log_probs[rows] = torch.logaddexp(log_generated, log_copied[rows])
            generated[rows] = torch.sigmoid(log_generated - log_copied[rows])

            pull = generated[rows] * (share[rows] if scale is None else share[rows] / scale.clamp(min=1e-30))
            d_logits = probs.mul_(pull[:, None]).scatter_add_(1, token, -pull[:, None].to(wide))
            if d_bias is not None:
                d_bias += d_logits.sum(0)
            d_logits = d_logits.to(dtype)
            if d_states is not None:
                d_states[rows] = d_logits @ weight
            if d_weight is not None and dtype == wide:
                d_weight.addmm_(d_logits.T, chunk)
            elif d_weight is not None:
                d_weight += d_logits.T @ chunk
        gradients = [d if d is None or scale is None else d.mul_(scale) for d in (d_states, d_weight, d_bias)]
        ctx.save_for_backward(*gradients, -share * generated, -share * (1 - generated))
        return -(share * log_probs).sum()

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("The loss has no second derivative in chunks. Call the model with return_logits=True.")
        # Multiplying would copy the weight's gradient. Elsewhere than on a CPU, reading `d_loss` costs more.
        as_they_are = d_loss.is_cpu and bool(d_loss == 1)
        return *(d if d is None or as_they_are else d * d_loss for d in ctx.saved_tensors), None, None, None
