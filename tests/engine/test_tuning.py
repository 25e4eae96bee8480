import copy

import peft
import pytest
import tiny
import torch
from torch.testing import assert_close

from pgn_hf.cli import main
from pgn_hf.engine import lean_cache, lean_t5, packed_weights
from pgn_hf.engine.lean_cache import LeanCache
from pgn_hf.engine.search import DRAFT_TOKENS
from pgn_hf.engine.tuning import Tuner
from pgn_hf.inference.pipeline import PointerGeneratorPipeline
from pgn_hf.loading.models import load, without_copy_head
from pgn_hf.modeling.drafting import drafting_options
from pgn_hf.modeling.generation_settings import settings_of

pytestmark = pytest.mark.skipif(not packed_weights.packing_works(), reason="needs oneDNN on x86")
SCORED = {"output_logits": True, "return_dict_in_generate": True, "min_new_tokens": 7, "max_new_tokens": 7}


@pytest.fixture(autouse=True)
def _tiny_counts(monkeypatch):
    monkeypatch.setattr(packed_weights, "MIN_ELEMENTS", 1)
    monkeypatch.setattr(lean_cache, "_FIRST_CAPACITY", 2)


def assert_same_output(twin, model, rows, **options):
    outputs = []
    for each in twin, model:
        torch.manual_seed(0)
        outputs.append(each.generate(**rows, **SCORED | options))
    assert twin is not model
    for field in outputs[1].keys() - {"cache"}:
        assert_close(outputs[0][field], outputs[1][field], atol=1e-3, rtol=1e-3)
    return outputs[0]


@pytest.mark.parametrize("model_type", ["mt5", "umt5", "bart", "marian", "m2m_100", "encoder-decoder"])
def test_a_twin_writes_what_its_model_does(model_type):
    model, tokenizer = tiny.wrapped(model_type)
    output = assert_same_output(Tuner().twin(model), model, tiny.batch(tokenizer), num_beams=3)
    assert isinstance(output.cache, LeanCache) == (model_type == "mt5")


@pytest.mark.parametrize(
    ("options", "lean"),
    [
        ({}, True),
        ({"num_draft_tokens": 3}, True),
        ({"num_beams": 3, "num_return_sequences": 2, "coverage_penalty": 0.5}, True),
        ({"num_beams": 2, "decoder_input_ids": torch.tensor([[5, 6, 7]] * 3)}, True),
        ({"do_sample": True, "num_return_sequences": 2}, True),
        ({"num_beams": lean_t5.MAX_BEAMS + 1}, False),
        ({"output_attentions": True, "output_hidden_states": True}, False),
        ({"use_cache": False}, False),
        ({"cache_implementation": "static"}, False),
        (
            {"decoder_input_ids": torch.tensor([[0, 6]] * 3), "decoder_attention_mask": torch.tensor([[1, 0]] * 3)},
            False,
        ),
    ],
)
def test_the_lean_t5_or_its_fallback_serves_each_search(options, lean):
    model, tokenizer = tiny.wrapped()
    output = assert_same_output(Tuner().twin(model), model, tiny.batch(tokenizer), **options)
    assert isinstance(output.cache, LeanCache) == lean


@pytest.mark.parametrize("mask", [[0, 0, 1, 1, 1], [1, 0, 1, 1, 0]])
def test_padding_may_stand_anywhere(mask):
    model = tiny.wrapped()[0]
    rows = {"input_ids": torch.randint(4, 20, (2, 5)), "attention_mask": torch.tensor([mask, [1] * 5])}
    assert_same_output(Tuner().twin(model), model, rows)


@pytest.mark.parametrize("sources", [["a dog", "the cat sat"], ["a dog", "a dog"], ["a dog", "a dog", "the"]])
def test_a_bare_backbone_shares_its_source_and_drafts_too(sources):
    model = tiny.backbone()
    rows, twin = tiny.unigram_tokenizer()(sources, padding=True, return_tensors="pt"), Tuner().twin(model)
    assert assert_same_output(twin, model, rows, num_beams=3).cache.beams in (3, 6)
    drafted = twin.generate(
        **rows, **SCORED, **drafting_options(twin, rows["input_ids"], settings_of(twin, {"num_draft_tokens": 3}))
    )
    assert_close(drafted.logits, model.generate(**rows, **SCORED).logits, atol=1e-3, rtol=1e-3)


def test_the_model_is_left_as_it_was():
    model, tokenizer = tiny.wrapped()

    def snapshot():
        return [
            (name, type(module), set(vars(module)), len(module._forward_hooks))
            for name, module in model.named_modules()
        ]

    before, weights = snapshot(), copy.deepcopy(model.state_dict())
    for extras in False, True:
        Tuner().twin(model).generate(**tiny.batch(tokenizer), **SCORED, output_hidden_states=extras)
    assert snapshot() == before
    assert_close(model.state_dict(), weights, atol=0, rtol=0)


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
def test_the_next_twin_sees_a_change(change):
    model, tokenizer = tiny.wrapped()
    tuner, rows = Tuner(), tiny.batch(tokenizer)
    before = tuner.twin(model).generate(**rows, **SCORED)
    change(model, rows)
    after = assert_same_output(tuner.twin(model), model, rows)
    assert not torch.allclose(torch.stack(before.logits), torch.stack(after.logits), atol=0.01)


def test_weights_are_packed_once_and_never_copied_with_the_tuner():
    model, tokenizer = tiny.wrapped()
    tuner, packed = Tuner(), []
    for _ in range(2):
        tuner.twin(model).generate(**tiny.batch(tokenizer), max_new_tokens=1)
        packed.append([product.packed for product in tuner.products.values() if product.packed.is_mkldnn])
    assert packed[0]
    assert all(first is second for first, second in zip(*packed, strict=True))
    assert not copy.deepcopy(tuner).products


def test_where_packing_cannot_work_the_model_itself_runs(monkeypatch):
    model, tuner = tiny.wrapped()[0], Tuner()
    assert tuner.twin(model) is not model
    with torch.autocast("cpu"):
        assert tuner.twin(model) is model
    assert tuner.twin(model.bfloat16()) is model
    monkeypatch.setattr(packed_weights, "_OPERATORS", ["_renamed_since"])
    assert tuner.twin(model.float()) is model


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens that each lean decoder pass reads for a row."""
    steps, extend = [], LeanCache.extend
    monkeypatch.setattr(LeanCache, "extend", lambda self, bias: steps.append(bias.shape[2]) or extend(self, bias))
    return steps


@pytest.mark.filterwarnings("ignore:.*outputs were cut")
@pytest.mark.parametrize("head", [True, False])
@pytest.mark.parametrize(
    ("options", "longest_pass"),
    [
        ({"batch_size": 1}, 8),
        ({"batch_size": 1, "verbatim": True, "no_repeat_ngram_size": 2}, 8),
        ({"batch_size": 1, "num_draft_tokens": 0}, 1),
        ({"batch_size": 1, "num_beams": 2}, 1),
        ({}, 1),
        ({"num_draft_tokens": 2}, 3),
        ({"tuned": False}, 0),
    ],
)
def test_the_pipeline_tunes_and_drafts_where_it_pays(passes, head, options, longest_pass):
    pair = tiny.wrapped() if head else without_copy_head(tiny.backbone(), tiny.unigram_tokenizer())
    pipe = PointerGeneratorPipeline(*pair, device="cpu", max_new_tokens=8)
    results = pipe(tiny.SOURCES, **options)
    assert max(passes, default=0) == longest_pass
    assert results == pipe(tiny.SOURCES, **options | {"tuned": False, "num_draft_tokens": 0})
    assert pipe.model is pair[0]


@pytest.mark.filterwarnings("ignore:.*outputs were cut")
def test_a_pipeline_follows_its_model_through_training():
    model, tokenizer = tiny.wrapped()
    pipe = PointerGeneratorPipeline(model, tokenizer, device="cpu", max_new_tokens=5)
    before = pipe(tiny.SOURCES)
    fused_step(model, tiny.batch(tokenizer))
    assert before != pipe(tiny.SOURCES) == pipe(tiny.SOURCES, tuned=False)


@pytest.mark.filterwarnings("ignore:.*outputs were cut")
def test_the_command_has_both_switches(tmp_path, capsys, passes):
    for part in tiny.wrapped():
        part.save_pretrained(tmp_path)
    printed = set()
    for flags, longest_pass in ([], 8), (["--num-draft-tokens", "2"], 3), (["--no-tuned"], 0):
        passes.clear()
        main(
            ["generate", "--model", str(tmp_path), "--device", "cpu", "--max-new-tokens", "8", *flags, tiny.SOURCES[0]]
        )
        printed.add(capsys.readouterr().out)
        assert max(passes, default=0) == longest_pass
    assert len(printed) == 1


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_a_real_model_writes_the_same_text(name, passes):
    pipe = PointerGeneratorPipeline(*load(name), device="cpu", prefix="translate English to German: ")
    texts = ["Anna Kowalska moved from Łódź to New York in 2019.", "Thank you."]
    for options in {"batch_size": 1}, {"num_beams": 2}:
        assert pipe(texts, **options) == pipe(texts, **options, tuned=False)
    assert max(passes) == 1 + DRAFT_TOKENS
