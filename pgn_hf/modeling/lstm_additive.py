"""Additive attention scores, without ever holding the (batch, target, source, width) tensor under the tanh."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

# Elements under the tanh at a time: what a core's cache holds, or enough to keep an accelerator busy.
CPU_CHUNK = 2**18
ACCELERATOR_CHUNK = 2**26


def additive_scores(
    queries: Tensor, keys: Tensor, v: Tensor, coverage: Tensor | None = None, coverage_vector: Tensor | None = None
) -> Tensor:
    """`v·tanh(query_t + key_i + coverage_ti · coverage_vector)`, in chunks that backward computes again.

    queries (batch, target, width), keys (batch, source, width), v and coverage_vector (width,),
    coverage (batch, target, source) -> (batch, target, source), in at least float32.
    """
    if torch.compiler.is_exporting():  # A graph can't loop over chunks, and takes one step at a time.
        hidden = queries[:, :, None] + keys[:, None]
        if coverage is not None and coverage_vector is not None:
            hidden = hidden + coverage[..., None] * coverage_vector
        return hidden.tanh() @ v
    dtype = torch.promote_types(keys.dtype, torch.float32)
    inputs = (None if tensor is None else tensor.to(dtype) for tensor in (queries, keys, v, coverage, coverage_vector))
    with torch.autocast(keys.device.type, enabled=False):
        return _AdditiveScores.apply(*inputs)


class _AdditiveScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, v: Tensor, coverage: Tensor | None, w: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, v, coverage, w)
        scores = queries.new_empty(*queries.shape[:2], keys.shape[1])
        for rows, steps, hidden in _tanh_chunks(queries, keys, coverage, w):
            scores[rows, steps] = hidden @ v
        return scores

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, v, coverage, w = ctx.saved_tensors
        d_queries, d_keys, d_v = torch.empty_like(queries), torch.zeros_like(keys), torch.zeros_like(v)
        d_coverage, d_w = torch.empty_like(d_scores), torch.zeros_like(v)
        for rows, steps, hidden in _tanh_chunks(queries, keys, coverage, w):
            d_chunk = d_scores[rows, steps]
            d_v.addmv_(hidden.flatten(0, 2).T, d_chunk.flatten())
            # The gradient under the tanh, but for the factor v, which is cheaper to apply to the sums.
            inner = torch.ops.aten.tanh_backward.grad_input(d_chunk[..., None], hidden, grad_input=hidden)
            d_queries[rows, steps] = inner.sum(2)
            d_keys[rows].add_(inner.sum(1) if inner.shape[1] > 1 else inner[:, 0])
            if coverage is not None:
                d_coverage[rows, steps] = inner @ (v * w)
                d_w.addmv_(inner.flatten(0, 2).T, coverage[rows, steps].flatten())
        of_coverage = (None, None) if coverage is None else (d_coverage, d_w * v)
        return d_queries.mul_(v), d_keys.mul_(v), d_v, *of_coverage


def _tanh_chunks(
    queries: Tensor, keys: Tensor, coverage: Tensor | None, w: Tensor
) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yield rows, steps and their (rows, steps, source, width) tanh, in one buffer that the next chunk overwrites."""
    (batch, target, width), source = queries.shape, keys.shape[1]
    fit = max(1, (CPU_CHUNK if keys.is_cpu else ACCELERATOR_CHUNK) // (source * width))
    num_rows, num_steps = min(batch, max(1, fit // target)), min(target, fit)
    buffer = queries.new_empty(num_rows, num_steps, source, width)
    for row in range(0, batch, num_rows):
        rows = slice(row, row + num_rows)
        row_keys = keys[rows, None]
        for step in range(0, target, num_steps):
            steps = slice(step, step + num_steps)
            hidden = torch.add(queries[rows, steps, None], row_keys, out=buffer[: batch - row, : target - step])
            if coverage is not None:
                hidden.addcmul_(coverage[rows, steps, :, None], w)
            yield rows, steps, hidden.tanh_()
