import pytest
import torch

from pgn_hf.modeling import lstm_layers
from pgn_hf.modeling.lstm_layers import additive_scores

BATCH, TARGET, SOURCE, WIDTH = 3, 5, 4, 6


def plain_scores(queries, keys, v, coverage=None, coverage_vector=None):
    extra = 0 if coverage is None else coverage[..., None] * coverage_vector
    return (queries[:, :, None] + keys[:, None] + extra).tanh() @ v


@pytest.mark.parametrize("with_coverage", [False, True])
@pytest.mark.parametrize("steps_in_a_chunk", [0, 2, TARGET, 2 * TARGET, 100])
def test_values_and_gradients_equal_the_plain_formula(steps_in_a_chunk, with_coverage, monkeypatch):
    monkeypatch.setattr(lstm_layers, "CPU_CHUNK", steps_in_a_chunk * SOURCE * WIDTH)
    shapes = [(BATCH, TARGET, WIDTH), (BATCH, SOURCE, WIDTH), (WIDTH,), (BATCH, TARGET, SOURCE), (WIDTH,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes[: 3 + 2 * with_coverage]]
    fast, plain = additive_scores(*inputs), plain_scores(*inputs)
    torch.testing.assert_close(fast, plain)
    upstream = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(scores, inputs, upstream) for scores in (fast, plain)))


def test_backward_keeps_only_the_inputs():
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(2, 30, 8), (2, 40, 8), (8,)]]
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()), lambda _: None):
        additive_scores(*inputs)
    assert sum(kept) == sum(tensor.numel() for tensor in inputs)
