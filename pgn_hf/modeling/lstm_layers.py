"""The layers of the LSTM models: the LSTM itself, and the attention that is also their pointer."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from .configuration_lstm import LstmSeq2SeqConfig

# Elements under the tanh at a time: what a core's cache holds, or enough to keep an accelerator busy.
CPU_CHUNK = 2**18
ACCELERATOR_CHUNK = 2**26


class LstmLayer(nn.LSTM):
    """`nn.LSTM`, made to work under autocast on any CPU."""

    def forward(self, inputs: Tensor | PackedSequence, state: Any = None) -> tuple:
        if isinstance(inputs, Tensor) and inputs.is_cpu and torch.is_autocast_enabled("cpu"):
            # torch picks the kernel by the input's type, before autocast changes it. Given float32 it picks oneDNN's,
            # which on many CPUs has no half precision. Packed rows never take that kernel.
            inputs = inputs.to(torch.get_autocast_dtype("cpu"))
        return super().forward(inputs, state)


class LstmAttention(nn.Module):
    """Source tensors have one row per source. Decoder tensors are (batch, beams, target, ...), and share that row."""

    def __init__(self, config: LstmSeq2SeqConfig) -> None:
        super().__init__()
        self.config = config
        self.has_tanh = config.attention in ("additive", "concat")
        width = config.encoder_width if self.has_tanh else config.decoder_hidden_size
        if self.has_tanh:
            # Concat's W·[h; s] is W_h·h + W_s·s, so it is additive attention without the bias.
            self.key = nn.Linear(config.encoder_width, width, bias=False)
            self.query = nn.Linear(config.decoder_hidden_size, width, bias=config.attention == "additive")
            self.v = nn.Parameter(torch.empty(width))
        elif config.attention == "general":
            # (W·h)·s is h·(Wᵀ·s), and there are fewer decoder states to project than encoder states.
            self.query = nn.Linear(config.decoder_hidden_size, config.encoder_width, bias=False)
        # Position i's key gains coverage_i times this. It exists without coverage too, which can then start late.
        self.coverage_vector = nn.Parameter(torch.empty(config.encoder_width))

    def keys(self, encoder_states: Tensor) -> Tensor:
        """What the scores need of the source, the same at every step: (batch, source, width)."""
        return self.key(encoder_states) if self.has_tanh else encoder_states

    def forward(
        self, states: Tensor, keys: Tensor, bias: Tensor, coverage: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the attention (batch, beams, target, source), in at least float32, and the coverage after it.

        `bias` is added to the scores, and broadcasts to their shape. `coverage` is (batch, beams, 1, source).
        """
        queries = states if self.config.attention == "dot" else self.query(states)
        if not self.config.coverage:
            return (self._scores(queries, keys) + bias).softmax(-1), None

        if not self.has_tanh:
            # The score is linear in coverage, so the loop is left with only (batch, beams, 1, source) tensors.
            bias, queries = self._scores(queries, keys) + bias, queries @ self.coverage_vector[:, None]
        bias = bias.expand(*states.shape[:3], -1)
        if coverage is None:
            coverage = torch.zeros_like(bias[:, :, :1])
        steps = []
        for query, step_bias in zip(queries.split(1, dim=2), bias.split(1, dim=2), strict=True):
            scores = self._scores(query, keys, coverage) if self.has_tanh else query * coverage
            steps.append((scores + step_bias).softmax(-1))
            coverage = coverage + steps[-1]
        return torch.cat(steps, dim=2), coverage

    def _scores(self, queries: Tensor, keys: Tensor, coverage: Tensor | None = None) -> Tensor:
        flat = queries.flatten(1, 2)
        if not self.has_tanh:
            scores = flat @ keys.mT
        elif coverage is None:
            scores = additive_scores(flat, keys, self.v)
        else:
            scores = additive_scores(flat, keys, self.v, coverage.flatten(1, 2), self.coverage_vector)
        return scores.unflatten(1, queries.shape[1:3])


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
            # The gradient under the tanh, without the factor v, which is cheaper to apply to the sums.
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
