"""The LSTM's attention, which is also its pointer."""

import torch
from torch import Tensor, nn

from .configuration_lstm import LstmSeq2SeqConfig
from .lstm_additive import additive_scores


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
