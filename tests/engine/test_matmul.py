"""The matrix multiplications follow the model's weights, and leave the model as it was."""

import copy
import os
import subprocess
import sys
from functools import partial

import peft
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from searches import assert_as_stock, searched
from torch.testing import assert_close

from pgn_hf.engine import engine, onednn
from pgn_hf.engine.engine import Engine
from pgn_hf.engine.matmul import Int8Logits, Int8Matmul, Matmul, OneDnnMatmul, PackedMatmul, Weights
from pgn_hf.engine.packing import check_int8

pytestmark = pytest.mark.skipif(not onednn.works(), reason="needs oneDNN on x86")


def scores(model, rows, used=None, **options):
    """Of the first step, as the search sees them."""
    seen, process = [], engine.LiveRows.process
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            engine.LiveRows, "process", lambda self, each, _: seen.append(each.clone()) or process(self, each)
        )
        searched(model, rows, used, max_new_tokens=1, **options)
    return seen[0].exp()


def stock_scores(model, rows):
    start = torch.full((len(rows["input_ids"]), 1), model.generation_config.decoder_start_token_id)
    return model(**rows, decoder_input_ids=start).logits[:, 0].exp()


@pytest.mark.parametrize("kind", [Matmul, OneDnnMatmul, PackedMatmul, Int8Matmul, partial(Int8Matmul, rotates=True)])
@settings(max_examples=12)
@given(
    rows=st.integers(1, 40),
    biases=st.lists(st.booleans(), min_size=1, max_size=3),
    after=st.sampled_from(["", "add", "relu"]),
)
def test_a_matmul_is_its_layers_side_by_side(kind, rows, biases, after):
    torch.manual_seed(rows)
    layers = [Weights(torch.randn(9, 70) / 8, torch.randn(9) if bias else None) for bias in biases]
    inputs, add = torch.randn(rows, 70) * torch.rand(rows, 1), torch.randn(rows, 9)
    inputs[0] *= rows % 2
    expected = torch.cat([torch.nn.functional.linear(inputs, *layer) for layer in layers], dim=1)
    options = {}
    if len(layers) == 1 and after:
        options, expected = ({"add": add}, expected + add) if after == "add" else ({"relu": True}, expected.relu())
    matmul = kind(layers)
    assert_close(matmul(inputs, **options), expected, atol=0.06 if isinstance(matmul, Int8Matmul) else 1e-5, rtol=1e-5)


def test_the_rotation_keeps_int8_precise_beside_a_very_large_channel():
    layer, inputs = Weights(torch.randn(64, 128), None), torch.randn(20, 128)
    inputs[:, 5], layer.weight[:, 5] = 300, 0
    plain, rotated = ((Int8Matmul([layer], each)(inputs) - inputs @ layer.weight.T).norm() for each in (False, True))
    assert rotated < plain / 3


@pytest.mark.parametrize("kind", [OneDnnMatmul, PackedMatmul])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_that_the_cpu_lacks_is_computed_in_float32(kind, dtype, monkeypatch):
    monkeypatch.setattr(onednn, "has_bfloat16", lambda: False)
    weight, bias, inputs = torch.randn(9, 70).to(dtype), torch.randn(9).to(dtype), torch.randn(5, 70)
    assert_close(kind([Weights(weight, bias)])(inputs), inputs @ weight.float().T + bias, atol=1e-4, rtol=1e-5)


def test_a_row_in_int8_does_not_depend_on_its_batch():
    matmul, inputs = Int8Matmul([Weights(torch.randn(9, 70), None)]), torch.randn(5, 70) * torch.arange(5)[:, None]
    assert_close(matmul(inputs), torch.cat([matmul(row[None]) for row in inputs]), atol=1e-5, rtol=1e-5)


def test_the_best_tokens_in_int8_have_their_exact_scores():
    layer, inputs = Weights(torch.randn(90, 70), torch.randn(90)), torch.randn(6, 70)
    assert_close(Int8Logits([layer])(inputs).max(1), torch.nn.functional.linear(inputs, *layer).max(1))


def test_int8_is_right_without_vnni():
    code = (
        "import torch; from pgn_hf.engine import matmul\n"
        "assert matmul.largest_weight() == 63\n"
        "sums = matmul.Int8Matmul([matmul.Weights(torch.ones(64, 64), None)])(torch.ones(8, 64))\n"
        "assert (sums - 64).abs().max() < 0.01, sums"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)


@pytest.mark.parametrize("model_type", ["t5", "bart", "umt5"])
def test_int8_is_near_float32_and_never_touches_the_model(model_type):
    model, tokenizer = tiny.wrapped(model_type)

    def snapshot():
        return [(name, type(each), set(vars(each)), len(each._forward_hooks)) for name, each in model.named_modules()]

    rows, before, weights = tiny.batch(tokenizer), snapshot(), copy.deepcopy(model.state_dict())
    assert 1e-5 < (scores(model, rows, int8=True) - scores(model, rows)).abs().max() < 0.05
    assert snapshot() == before
    assert_close(model.state_dict(), weights, atol=0, rtol=0)


def test_int8_is_refused_with_the_reason(monkeypatch):
    with pytest.raises(ValueError, match="autocast"), torch.autocast("cpu"):
        check_int8(tiny.backbone())
    with pytest.raises(ValueError, match="is on meta"):
        check_int8(tiny.backbone().to("meta"))
    monkeypatch.setitem(onednn._OPERATORS, "onednn", ["_renamed_since"])
    with pytest.raises(ValueError, match="no x86 CPU"):
        check_int8(tiny.backbone())


def fused_step(model, rows):
    model.train()(**rows, labels=rows["input_ids"]).loss.backward()
    torch.optim.AdamW(model.eval().parameters(), lr=0.1, fused=True).step()


def dense(model):
    return model.get_decoder().block[1].layer[2].DenseReluDense


def add_lora(model, rows):
    peft.inject_adapter_in_model(peft.LoraConfig(target_modules=["q", "wo"], init_lora_weights=False), model).eval()


@pytest.mark.parametrize(
    "change",
    [
        fused_step,
        add_lora,
        lambda model, _: model.get_output_embeddings().weight.detach()[5, 7].add_(3),
        lambda model, _: model.get_output_embeddings().weight.data[5].add_(1),
        lambda model, _: model.get_output_embeddings().weight.data[:, 7].mul_(-3),
        lambda model, _: setattr(dense(model).wo.weight, "data", dense(model).wo.weight.data.flip(1)),
        lambda model, _: dense(model).wo.weight.data[1:, 1:].zero_(),
        lambda model, _: setattr(dense(model), "wi", torch.nn.Linear(16, 32).eval()),
        lambda model, _: dense(model).wo.register_forward_hook(lambda _module, _inputs, output: -output),
        lambda model, _: model.load_state_dict(tiny.wrapped()[0].state_dict(), assign=True),
        lambda model, _: setattr(model, "generation_config", type(model.generation_config)(decoder_start_token_id=5)),
    ],
)
def test_the_next_batch_sees_a_change(change):
    model, tokenizer = tiny.wrapped()
    used, rows = Engine(), tiny.batch(tokenizer)
    before = scores(model, rows, used)
    change(model, rows)
    after = scores(model, rows, used)
    assert_close(after, stock_scores(model, rows), atol=1e-6, rtol=1e-3)
    assert not torch.allclose(before.log(), after.log(), atol=0.01)
    assert all(any(copy.tensors[0] is each for each in model.parameters()) for copy in used.copies.values())


def test_weights_are_packed_once_and_only_the_decoders():
    model, tokenizer = tiny.wrapped()
    used, copies = Engine(), []
    for _ in range(2):
        searched(model, tiny.batch(tokenizer), used, max_new_tokens=1)
        copies.append(list(used.copies.values()))
    assert copies[0]
    assert all(first is second for first, second in zip(*copies, strict=True))
    assert not copy.deepcopy(used).copies
    assert not {id(each) for each in model.backbone.get_encoder().block.parameters()} & set().union(*used.copies)


def test_without_onednn_the_same_search_runs_on_linear(monkeypatch):
    monkeypatch.setitem(onednn._OPERATORS, "mkldnn", ["_renamed_since"])
    model, tokenizer = tiny.wrapped()
    assert_as_stock(model, tiny.batch(tokenizer), used := Engine(), max_new_tokens=5, num_beams=2)
    assert not used.copies
