"""What a GPU needs of the head. Each test that can runs on the CPU too."""

import copy

import pytest
import tiny
import torch
from torch.testing import assert_close

import pgn_hf
from pgn_hf.modeling import pointer_attention
from pgn_hf.modeling.chunked_loss import chunked_loss
from pgn_hf.modeling.copy_math import Sharing, gold_log_probs, gold_routes, log_mixture
from pgn_hf.modeling.decoding import (
    CoveragePenaltyLogitsProcessor,
    DeadSlotLogitsProcessor,
    DecodingState,
    SlotLoopLogitsProcessor,
)

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
on_each_device = pytest.mark.parametrize("device", ["cpu", CUDA])
VOCAB, WIDTH, SHARING = 20, 24, Sharing(2, 20, 0.12)


def build(model_type):
    return pgn_hf.add_copy_head(*tiny.lstm(match_length=2)) if model_type == "lstm" else tiny.wrapped(model_type)


def head_and_inputs(device):
    head = tiny.wrapped()[0].copy_head.to(device)
    with torch.device(device):
        attentions = [torch.randn(4, 2, 1, 6).softmax(-1) for _ in range(2)]
        inputs = torch.randn(4, 1, 16), attentions, torch.randn(2, 6, 16), torch.ones(4, 6, dtype=torch.bool)
        return head, inputs, torch.randn(4, 1, VOCAB).log_softmax(-1), torch.randint(WIDTH, (4, 6))


def step(head, inputs, log_vocab, source_ids):
    p_gen, pointer = head(*inputs)
    routes = gold_routes(p_gen, pointer, source_ids, source_ids[:, :1], VOCAB, 2, SHARING)
    mixture = log_mixture(log_vocab, p_gen, pointer, source_ids, WIDTH, SHARING)
    return mixture, pointer, routes, gold_log_probs(log_vocab, routes)


@pytest.fixture
def no_waiting(device):
    """A meta tensor has no values, so whatever would make the host wait for them raises."""
    yield (lambda: torch.cuda.set_sync_debug_mode("error")) if device == "cuda" else lambda: None
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", ["meta", CUDA])
def test_the_head_never_waits_for_the_device(device, no_waiting):
    head, inputs, log_vocab, source_ids = head_and_inputs(device)
    state = DecodingState(sources=2)
    processors = DeadSlotLogitsProcessor(state, VOCAB), SlotLoopLogitsProcessor(state, VOCAB)
    processors += (CoveragePenaltyLogitsProcessor(state, 0.5),)
    weight = torch.randn(VOCAB, 16, device=device, requires_grad=True)
    no_waiting()
    with torch.no_grad():
        for length in 1, 2:
            mixture, state.pointer, *_ = step(head, inputs, log_vocab, source_ids)
            state.source_ids, scores = source_ids, mixture[:, 0]
            for processor in processors:
                scores = processor(source_ids[:, :length], scores)
    assert scores.shape == (4, WIDTH)
    routes = step(head, inputs, log_vocab, source_ids)[2]
    chunked_loss(inputs[0], weight, None, routes, torch.ones(4, 1, device=device)).backward()
    assert weight.grad is not None


@on_each_device
@pytest.mark.parametrize("grad", [False, True])
def test_the_head_compiles_as_one_graph(device, grad):
    arguments = head_and_inputs(device)
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    with torch.set_grad_enabled(grad):
        assert_close(compiled(*arguments), step(*arguments))


@on_each_device
def test_a_whole_training_pass_compiles_as_one_graph(device):
    model, tokenizer = tiny.wrapped()
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS).to(device)
    model.to(device).train()
    assert_close(torch.compile(model, fullgraph=True, backend="eager")(**rows).loss, model(**rows).loss)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("model_type", ["t5", "bart", "lstm"])
def test_half_precision_trains_and_decodes(device, dtype, autocast, model_type):
    model, tokenizer = build(model_type)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    expected = model(**rows).loss
    model.to(device, None if autocast else dtype)
    with torch.autocast(device, dtype, autocast):
        loss = model.train()(**rows.to(device)).loss
        logits = model.eval()(**rows).logits
        for options in {"num_beams": 2}, {"num_draft_tokens": 3}:
            assert model.generate(**rows, **options, min_new_tokens=3, max_new_tokens=3).shape == (3, 4)
    loss.backward()
    assert_close(loss.cpu(), expected, atol=0, rtol=0.05)
    assert_close(logits.exp().sum(-1), torch.ones_like(logits[..., 0]), atol=1e-4, rtol=0)
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)


def test_only_the_pointer_layers_leave_the_fused_attention(monkeypatch):
    model, tokenizer = tiny.wrapped("bart", pointer_layers=[2])
    plain, calls = pointer_attention._attend_with_weights, []
    monkeypatch.setattr(
        pointer_attention,
        "_attend_with_weights",
        lambda *args, **kwargs: calls.append(args[0]) or plain(*args, **kwargs),
    )
    model(**tiny.batch(tokenizer, targets=tiny.TARGETS))
    assert calls == [model.get_decoder().layers[2].encoder_attn]


@pytest.mark.gpu
@pytest.mark.parametrize("model_type", ["t5", "bart", "encoder-decoder", "lstm"])
def test_a_gpu_gives_what_the_cpu_gives(model_type):
    model, tokenizer = build(model_type)
    results = []
    for device in "cpu", "cuda":
        moved, rows = copy.deepcopy(model).to(device), tiny.batch(tokenizer, targets=tiny.TARGETS).to(device)
        searches = {}, {"num_draft_tokens": 4}, {"num_beams": 3, "coverage_penalty": 0.5}
        ids = [moved.generate(**rows, **options, max_new_tokens=8) for options in searches]
        loss = moved.train()(**rows).loss
        results.append([*ids, loss, *torch.autograd.grad(loss, list(moved.parameters()), materialize_grads=True)])
    assert_close(*results, check_device=False, atol=1e-2, rtol=1e-2)
