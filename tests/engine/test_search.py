"""In float32, the engine writes what stock `generate` writes."""

import copy
import functools

import pytest
import tiny
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from searches import assert_as_stock, searched
from torch.overrides import TorchFunctionMode

from pgn_hf import add_copy_head
from pgn_hf.engine import engine
from pgn_hf.engine.cache import KeyValueCache
from pgn_hf.engine.families import FAMILIES
from pgn_hf.engine.search import best
from pgn_hf.engine.steps import MAX_BEAMS, FastSteps, StockSteps, fits_fast_stacks
from pgn_hf.inference.verbatim import VerbatimLogitsProcessor
from pgn_hf.loading.models import without_copy_head
from pgn_hf.modeling.generation_settings import settings_of

KINDS = [*tiny.MODEL_TYPES, "lstm"]
TOKENS = st.integers(4, 19)
SOURCES = st.lists(
    st.lists(st.sampled_from([*tiny.WORDS, "李", "Łódź", "12", "<pad>"]), min_size=1, max_size=9).map(" ".join),
    min_size=1,
    max_size=5,
)
OPTIONS = {
    "min_new_tokens": st.integers(0, 3),
    "no_repeat_ngram_size": st.integers(1, 3),
    "repetition_penalty": st.sampled_from([0.7, 1.5]),
    "forced_bos_token_id": st.integers(20, 23),
    "forced_eos_token_id": st.just(1),
    "bad_words_ids": st.lists(st.lists(TOKENS, min_size=1, max_size=2), min_size=1, max_size=2),
    "suppress_tokens": st.lists(TOKENS, min_size=1, max_size=2),
    "begin_suppress_tokens": st.lists(TOKENS, min_size=1, max_size=2),
    "renormalize_logits": st.booleans(),
}
OF_BEAMS = {
    "length_penalty": st.sampled_from([-1.0, 0.0, 0.6, 2.0]),
    "early_stopping": st.sampled_from([True, False, "never"]),
    "num_return_sequences": st.integers(1, 2),
}
OF_THE_HEAD = {"force_p_gen": st.sampled_from([0.3, 1.0]), "coverage_penalty": st.just(0.7)}


@functools.cache
def pair(kind, head=True):
    """Every weight is random, so that no norm, bias or scale can be left out unseen."""
    torch.manual_seed(0)
    if kind == "lstm":
        model, tokenizer = tiny.lstm(std=0.5, match_length=2, coverage=True)
    else:
        tokenizer = tiny.unigram_tokenizer()
        extras = {} if kind.endswith("t5") or kind not in FAMILIES else {"scale_embedding": True}
        model = tiny.backbone(kind, **extras)
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.data.add_(0.3 * torch.randn_like(weight))
    if head:
        model, tokenizer = add_copy_head(model, tokenizer, max_oovs=8)
        model.copy_head.mix.data.normal_(std=0.003)
        model.copy_head.gate_weight.data.normal_(std=0.02)
        model.copy_head.gate_bias.data.fill_(0.1)
    else:
        model, tokenizer = without_copy_head(model, tokenizer)
    model.generation_config.encoder_no_repeat_ngram_size = None
    return model.eval(), tokenizer


def uneven_ends(model, rows):
    """End tokens that the model writes, late for some sources and early for others."""
    written = searched(model, rows, max_new_tokens=8, min_new_tokens=8, no_repeat_ngram_size=1, num_draft_tokens=0)
    early = next((id_ for id_ in written[0][1:] if id_ not in written[-1][:6]), 1)
    return sorted({1, early, written[-1][6]})


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6, phases=[Phase.generate])
@given(data=st.data(), sources=SOURCES, head=st.sampled_from([True, True, False]), beams=st.sampled_from([1, 2, 3]))
def test_any_search_is_the_stock_one(kind, data, sources, head, beams):
    model, tokenizer = pair(kind, head)
    rows = tiny.batch(tokenizer, [*tiny.SOURCES[:2], *sources][-1 if data.draw(st.booleans()) and beams == 1 else 0 :])
    optional = OPTIONS | (OF_BEAMS if beams > 1 else {}) | (OF_THE_HEAD if head else {})
    options = data.draw(st.fixed_dictionaries({"max_new_tokens": st.integers(4, 12)}, optional=optional))
    options |= {"num_beams": beams, "eos_token_id": uneven_ends(model, rows)}
    assert engine.search_supports(model, settings_of(model, options))
    assert_as_stock(model, rows, **options)


@pytest.mark.parametrize("kind", [*KINDS, "led"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True}], ids=str)
def test_without_copying_the_output_is_the_bare_backbones(kind, options):
    model, tokenizer = pair(kind, head=False)
    rows = tokenizer.backbone_tokenizer(tiny.SOURCES, padding=True, return_tensors="pt", return_token_type_ids=False)
    options = options | {"max_new_tokens": 8, "min_new_tokens": 2, "repetition_penalty": 3.0, "suppress_tokens": [0]}
    torch.manual_seed(0)
    expected = model.bare_backbone().generate(**rows, **options).tolist()
    found = assert_as_stock(model, rows, **options)
    assert found == [padded[: len(ids)] for ids, padded in zip(found, expected, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_step_has_the_stock_scores_while_sources_leave(kind, monkeypatch):
    model, tokenizer = pair(kind)
    rows = tiny.batch(tokenizer, [*tiny.SOURCES, "the mat", "a cat and a dog met"])
    steps, process = [], engine.LiveRows.process

    def record(self, scores, step=0):
        steps.append((torch.tensor(self.sources).repeat_interleave(self.beams), self.ids, scores.clone()))
        scores = process(self, scores, step)
        # The sources end in this order, so that the last ones move to the front.
        ending = torch.tensor([2, 6, 4, 7, 7])[steps[-1][0]] <= self.ids.shape[1]
        return scores.index_fill(1, torch.tensor(1), 0).where(ending[:, None], scores)

    monkeypatch.setattr(engine.LiveRows, "process", record)
    for beams in 1, 2:
        searched(model, rows, num_beams=beams, max_new_tokens=9, **{"early_stopping": True} if beams > 1 else {})
    assert len({len(sources) for sources, _, _ in steps}) >= 3
    assert fits_fast_stacks(model, 1) == (kind in FAMILIES)
    monkeypatch.undo()
    for sources, ids, scores in steps[1::2]:
        inputs = {name: rows[name][sources] for name in ("input_ids", "attention_mask")}
        if 0 not in ids[:, 1:]:  # Some decoders number the positions after padding otherwise without a cache.
            expected = model(**inputs, decoder_input_ids=ids.clone()).logits[:, -1]
            torch.testing.assert_close(scores.exp(), expected.exp(), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", [*tiny._OWN_SHAPES, "t5gemma", "t5gemma2"])
def test_the_backbones_that_are_read_in_the_general_way_use_it_too(kind):
    model, tokenizer = tiny.wrapped(kind)
    rows = tiny.batch(tokenizer)
    options = {"max_new_tokens": 8, "eos_token_id": uneven_ends(model, rows), "no_repeat_ngram_size": 1}
    assert engine.search_supports(model, settings_of(model, options))
    assert_as_stock(model, rows, **options)
    assert_as_stock(model, rows, num_beams=2, early_stopping=True, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["t5", "bart", "umt5", "lstm"])
def test_a_gpu_searches_as_its_stock_generate_does(kind):
    model, tokenizer = copy.deepcopy(pair(kind))
    rows = tiny.batch(tokenizer).to("cuda")
    options = {"max_new_tokens": 8, "eos_token_id": uneven_ends(model.cuda(), rows)}
    for beams in 1, 3:
        guard = VerbatimLogitsProcessor(tokenizer, tiny.SOURCES, no_repeat_ngram_size=2)
        assert_as_stock(model, rows, constraints=guard, num_beams=beams, **options)


@pytest.mark.parametrize("mask", [[0, 0, 1, 1, 1], [1, 1, 1, 0, 0]])
@pytest.mark.parametrize("kind", ["t5", "bart", "m2m_100"])
def test_padding_may_stand_on_either_side(kind, mask):
    rows = {"input_ids": torch.randint(4, 20, (2, 5)), "attention_mask": torch.tensor([mask, [1] * 5])}
    assert_as_stock(pair(kind)[0], rows, max_new_tokens=6)


def test_the_cache_grows():
    model, tokenizer = pair("t5")
    for beams in 1, 2:
        options = {"suppress_tokens": [1], "max_new_tokens": 25, "no_repeat_ngram_size": 2, "num_beams": beams}
        assert {len(ids) for ids in assert_as_stock(model, tiny.batch(tokenizer, ["a", "dog"]), **options)} == {26}


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("kind", ["t5", "umt5"])
def test_constraints_move_with_their_rows(kind, beams):
    model, tokenizer = pair(kind)
    sources = ["the cat met 12 and 7", "a dog", "305 is on the mat", "to 44 and 45"]
    rows = tiny.batch(tokenizer, sources)
    digits = [[[id_], 4.0] for id_ in tokenizer.convert_tokens_to_ids(list("0123456789"))]
    options = {"max_new_tokens": 9, "num_beams": beams, "sequence_bias": digits, "eos_token_id": [1, digits[7][0][0]]}
    guard = VerbatimLogitsProcessor(tokenizer, sources, no_repeat_ngram_size=2)
    assert assert_as_stock(model, rows, constraints=guard, **options) != searched(model, rows, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "num_return_sequences": 2},
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"encoder_no_repeat_ngram_size": 1},
        {"prefix_allowed_tokens_fn": lambda source, _: [5 + source]},
        {"decoder_input_ids": torch.tensor([[5, 6, 7]] * 3)},
    ],
)
def test_what_the_search_does_not_know_goes_to_generate(options):
    model, tokenizer = pair("t5")
    assert not engine.search_supports(model, settings_of(model, options))
    assert_as_stock(model, tiny.batch(tokenizer), max_new_tokens=5, **options)


def test_many_beams_and_autocast_use_the_stock_layers():
    model, tokenizer = tiny.wrapped()
    assert not fits_fast_stacks(model, MAX_BEAMS + 1)
    assert_as_stock(model, tiny.batch(tokenizer), max_new_tokens=3, num_beams=MAX_BEAMS + 1)
    with torch.autocast("cpu"):
        assert not fits_fast_stacks(model, 1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", FAMILIES)
def test_half_precision_gets_the_fast_layers_and_stays_near_float32(kind, dtype, monkeypatch):
    (model, tokenizer), steps, step = pair(kind), [], FastSteps.__call__
    monkeypatch.setattr(FastSteps, "__call__", lambda *args: steps.append(step(*args).clone()) or steps[-1].clone())
    half = copy.deepcopy(model).to(dtype)
    for each in half, copy.deepcopy(half).float():
        searched(each, tiny.batch(tokenizer), max_new_tokens=1, num_beams=3, forced_eos_token_id=None)
    rounded, exact = steps
    assert 0 < (rounded.exp() - exact.exp()).abs().sum(-1).max() < 0.15


def test_a_target_past_the_backbones_positions_is_refused():
    model, tokenizer = pair("bart")
    with pytest.raises(ValueError, match="writes at most 64"):
        searched(model, tiny.batch(tokenizer, ["a dog"]), max_new_tokens=70, suppress_tokens=[1])
    with pytest.raises(ValueError, match="has 71 tokens, and this backbone reads at most 64"):
        searched(model, tiny.batch(tokenizer, ["a " * 70]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_torchs_default_dtype_changes_nothing(dtype):
    model, tokenizer = pair("t5")
    rows, options = tiny.batch(tokenizer), {"min_new_tokens": 3, "max_new_tokens": 5, "num_beams": 2}
    expected = searched(model, rows, **options)
    torch.set_default_dtype(dtype)
    try:
        assert searched(model, rows, **options) == expected
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("kind", ["t5", "umt5"])
def test_a_finished_row_leaves_at_once(kind, monkeypatch):
    model, tokenizer = pair(kind)
    rows, fed = tiny.batch(tokenizer), []
    ends, steps = uneven_ends(model, rows), FastSteps if kind == "t5" else StockSteps
    call = steps.__call__
    monkeypatch.setattr(steps, "__call__", lambda self, ids: fed.append(ids.numel()) or call(self, ids))
    found = searched(model, rows, max_new_tokens=9, eos_token_id=ends, no_repeat_ngram_size=1, num_draft_tokens=0)
    assert fed[0] > fed[-1]
    assert sum(fed) == sum(len(ids) - 1 for ids in found)


@pytest.mark.parametrize("kind", ["t5", "bart"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "num_return_sequences": 2}, {"force_p_gen": 0}])
def test_the_search_keeps_the_attention_that_a_pass_over_its_output_gives(kind, options):
    model, tokenizer = pair(kind)
    rows, heads = tiny.batch(tokenizer), [[0, 1], [2, 0]]
    asked = settings_of(model, {"max_new_tokens": 9, "eos_token_id": uneven_ends(model, rows)} | options)
    found = engine.Engine().search(model, rows["input_ids"], rows["attention_mask"], asked, heads=heads)
    for number, (ids, weights) in enumerate(zip(found.sequences, found.attention, strict=True)):
        inputs = {name: rows[name][[number * 3 // len(found.attention)]] for name in ("input_ids", "attention_mask")}
        layers = model(**inputs, decoder_input_ids=torch.tensor([ids[:-1]]), output_attentions=True).cross_attentions
        expected = sum(layers[layer][0, head] for layer, head in heads) / 2
        torch.testing.assert_close(torch.from_numpy(weights), expected, atol=1e-4, rtol=1e-3)


def test_reordering_beams_copies_no_keys():
    cache = KeyValueCache(torch.ones(1, 3), 2, (1, 1, 4), 1, torch.float32)
    cache.extend(1, None)
    cache.attend_to_itself(0, torch.zeros(2, 4), torch.zeros(2, 4), torch.tensor([[10.0], [20.0]]).repeat(1, 4))
    room, version = cache.own.room, cache.own.room._version
    cache.keep(torch.tensor([1, 1]), None)
    assert cache.own.room is room
    assert room._version == version
    cache.extend(1, None)
    read = cache.attend_to_itself(0, torch.zeros(2, 4), torch.zeros(2, 4), torch.tensor([[2.0], [4.0]]).repeat(1, 4))
    assert read[:, 0].tolist() == [11, 12]


def test_a_source_that_leaves_gives_its_pages_to_the_rest():
    cache = KeyValueCache(torch.ones(2, 3), 1, (1, 1, 4), 1, torch.float32)
    room = cache.own.room
    cache.extend(2, None)
    cache.keep(torch.tensor([1]), [1])
    cache.extend(2, None)
    assert (cache.own_pages, cache.own.room is room) == ([[1, 0]], True)


class _Elsewhere(TorchFunctionMode):
    """Has tensors say that they are not on the CPU, and counts the calls that would wait for such a device."""

    READS = frozenset(("tolist", "item", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"))
    reads = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func == torch.Tensor.is_cpu.__get__:
            return False
        indices = args[1:2] if func.__name__ in ("__getitem__", "__setitem__") else ()
        masks = [each for index in indices for each in (index if isinstance(index, tuple) else [index])]
        self.reads += func.__name__ in self.READS or any(getattr(each, "dtype", None) == torch.bool for each in masks)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(("sources", "beams"), [(1, 1), (3, 1), (3, 2)])
def test_a_step_reads_from_the_device_once(sources, beams):
    model, tokenizer = pair("t5")
    texts, reads = tiny.SOURCES[:sources], []
    for length in 4, 9:
        options = {"min_new_tokens": length, "max_new_tokens": length, "num_beams": beams, "coverage_penalty": 0.5}
        rows, guard = tiny.batch(tokenizer, texts), VerbatimLogitsProcessor(tokenizer, texts, no_repeat_ngram_size=2)
        with _Elsewhere() as device:
            found = searched(model, rows, constraints=guard, **options)
        assert found == searched(model, rows, constraints=guard, **options)
        reads.append(device.reads)
    assert reads[1] - reads[0] == 5


@given(st.integers(1, 60), st.integers(1, 5), st.integers(0, 99))
@settings(max_examples=40)
def test_best_is_topk(width, count, seed):
    scores = torch.randn(3, width + 2, generator=torch.Generator().manual_seed(seed))[:, :width]
    torch.testing.assert_close(best(scores, count), tuple(scores.topk(min(count, width))))
