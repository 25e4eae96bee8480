import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from pgn_hf.modeling import chunked_loss as module
from pgn_hf.modeling.chunked_loss import chunked_loss
from pgn_hf.modeling.copy_math import Routes, gold_log_probs

VOCAB = 11


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(module, "CPU_CHUNK", 4 * VOCAB)


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1.0, 0.3]), st.sampled_from([1, 500]))
def test_values_and_gradients_equal_the_plain_formula(seed, with_bias, factor, sharpness):
    torch.manual_seed(seed)
    shapes = (3, 5, 4), (VOCAB, 4), (3, 5), (3, 5), (VOCAB,)
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes[: 4 + with_bias]]
    states, weight, log_gate, log_copied, bias = [*leaves, None][:5]
    routes = Routes(torch.randint(VOCAB, (3, 5)), log_gate.masked_fill(torch.rand(3, 5) < 0.2, -torch.inf), log_copied)
    share = torch.rand(3, 5, dtype=torch.float64) * (torch.rand(3, 5) < 0.8)
    fast = chunked_loss(states * sharpness, weight, bias, routes, share)
    plain = -(gold_log_probs(F.linear(states * sharpness, weight, bias).log_softmax(-1), routes) * share).sum()
    assert_close(fast, plain)
    for _ in range(2):
        assert_close(*(torch.autograd.grad(factor * loss, leaves, retain_graph=True) for loss in (fast, plain)))


@pytest.mark.parametrize("model_type", ["t5", "mt5", "bart"])
def test_training_keeps_no_logits_and_gets_the_same_gradients(model_type):
    model, tokenizer = tiny.wrapped(model_type, coverage_weight=0.5)
    rows, widths = tiny.batch(tokenizer, targets=tiny.TARGETS), set()

    def note(tensor):
        widths.update(tensor.shape[2:])
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        fast = model.train()(**rows).loss
        assert len(tokenizer) not in widths
        plain = model(**rows, return_logits=True).loss
        assert len(tokenizer) in widths
    assert_close(fast, plain)
    assert_close(gradients(model, fast), gradients(model, plain), atol=1e-4, rtol=1e-3)


def test_gradients_accumulate_over_a_retained_graph():
    model, tokenizer = tiny.wrapped("mt5")
    loss = model.train()(**tiny.batch(tokenizer, targets=tiny.TARGETS)).loss
    once = [
        gradient.clone()
        for gradient in torch.autograd.grad(loss, model.get_output_embeddings().weight, retain_graph=True)
    ]
    for _ in range(3):
        loss.backward(retain_graph=True)
    assert_close(model.get_output_embeddings().weight.grad, 3 * once[0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_small_gradients(dtype):
    leaves = [torch.randn(shape, requires_grad=True) for shape in ((2, 5, 4), (VOCAB, 4), (VOCAB,))]
    routes = Routes(torch.randint(VOCAB, (2, 5)), torch.zeros(2, 5), torch.full((2, 5), -3.0))
    results = []
    for enabled in True, False:
        with torch.autocast("cpu", dtype, enabled):
            loss = 1e9 * chunked_loss(*leaves, routes, torch.full((2, 5), 1e-9))
        results.append([loss, *torch.autograd.grad(loss, leaves)])
    assert_close(*results, atol=0.05, rtol=0.05)


def test_a_hook_on_the_output_layer_still_acts():
    model, tokenizer = tiny.wrapped()
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    before = model.train()(**rows).loss
    model.get_output_embeddings().register_forward_hook(lambda _module, _inputs, logits: logits * 0)
    assert_close(model(**rows).loss, model(**rows, return_logits=True).loss)
    assert model(**rows).loss != before


def test_a_second_derivative_is_refused():
    model, tokenizer = tiny.wrapped()
    loss = model.train()(**tiny.batch(tokenizer, targets=tiny.TARGETS)).loss
    with pytest.raises(RuntimeError, match="return_logits=True"):
        torch.autograd.grad(loss, model.copy_head.mix, create_graph=True)
