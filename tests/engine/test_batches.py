"""Batches by a budget of tokens, and the pipeline on the engine."""

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GenerationConfig

from pgn_hf.cli import main
from pgn_hf.engine import batches, onednn
from pgn_hf.engine.batches import expected_length, in_batches
from pgn_hf.engine.cache import KeyValueCache
from pgn_hf.engine.drafts import DRAFT_TOKENS
from pgn_hf.loading.models import load, without_copy_head
from pgn_hf.modeling.generation_settings import GenerationSettings
from pgn_hf.tasks.generation import PointerGeneratorPipeline

pytestmark = pytest.mark.filterwarnings("ignore:.*outputs were cut")
needs_x86 = pytest.mark.skipif(not onednn.works(), reason="needs oneDNN on x86")
CPU = torch.device("cpu")


def settings(**options):
    return GenerationSettings(GenerationConfig(), {"max_new_tokens": 200} | options)


@given(st.lists(st.integers(1, 600) | st.just(9000), max_size=90), st.integers(1, 5), st.none() | st.integers(1, 20))
def test_each_source_is_in_one_batch_within_the_budget(lengths, beams, most):
    asked = settings(num_beams=beams)
    made = [rows for rows, _ in in_batches(len, lengths, asked, CPU, most)]
    assert sorted(row for rows in made for row in rows) == list(range(len(lengths)))
    for rows in made:
        longest = max(lengths[row] for row in rows)
        assert len(rows) == 1 or len(rows) * (longest + beams * expected_length(longest, asked)) <= batches.CPU_TOKENS
        assert len(rows) <= (most or batches.CPU_ROWS)


def test_a_large_model_gets_smaller_batches():
    small, large = (
        next(in_batches(len, [400] * 99, settings(), CPU, None, width))[1] for width in (6 * 512, 24 * 2048)
    )
    assert (small, large) == (40, 6)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_running_out_of_memory_halves_the_batch_for_good(error):
    tried = []

    def run(rows, room=5):
        tried.append(len(rows))
        if len(rows) > room:
            raise error

    assert [row for rows, _ in in_batches(run, [5] * 18, settings(), CPU) for row in rows] == list(range(18))
    assert tried == [18, 9, 4, 4, 4, 3, 3]
    with pytest.raises(type(error), match="memory"):
        list(in_batches(lambda rows: run(rows, room=0), [5] * 3, settings(), CPU))


def test_another_error_is_not_tried_again():
    tried = []
    with pytest.raises(RuntimeError, match="shape"):
        list(in_batches(lambda rows: tried.append(rows) or torch.ones(2).view(3), [5] * 4, settings(), CPU))
    assert len(tried) == 1


@pytest.fixture
def passes(monkeypatch):
    """The sources and the steps of each pass of a fast decoder."""
    seen, extend = [], KeyValueCache.extend

    def record(self, steps, bias):
        seen.append((self.sources, steps))
        return extend(self, steps, bias)

    monkeypatch.setattr(KeyValueCache, "extend", record)
    return seen


@pytest.mark.parametrize("head", [True, False])
@pytest.mark.parametrize(
    ("options", "first_pass"),
    [
        ({}, [(3, 1)]),
        ({"batch_size": 2}, [(2, 1)]),
        ({"batch_size": 1}, [(1, 8)]),
        ({"batch_size": 1, "verbatim": True, "no_repeat_ngram_size": 2}, [(1, 8)]),
        ({"batch_size": 1, "num_draft_tokens": 2}, [(1, 3)]),
        ({"batch_size": 1, "num_draft_tokens": 0}, [(1, 1)]),
        ({"num_beams": 2, "num_return_sequences": 2}, [(3, 1)]),
        ({"tuned": False}, []),
    ],
)
def test_the_pipeline_batches_by_itself_and_drafts_for_one_text(passes, head, options, first_pass):
    pair = tiny.wrapped() if head else without_copy_head(tiny.backbone(), tiny.unigram_tokenizer())
    pipe = PointerGeneratorPipeline(*pair, device="cpu", max_new_tokens=8)
    results = pipe(tiny.SOURCES, **options)
    assert passes[:1] == first_pass
    assert results == pipe(tiny.SOURCES, **options | {"tuned": False, "num_draft_tokens": 0})
    assert pipe.model is pair[0]


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("cause", ["all banned", "dead end", "NaN"])
def test_a_search_that_has_no_token_to_write_says_so(cause, beams, tuned):
    model, tokenizer = tiny.wrapped()
    options = {"suppress_tokens": list(range(model.config.vocab_size))} if cause == "all banned" else {}
    if cause == "dead end":
        options = {"force_p_gen": 0, "no_repeat_ngram_size": 1, "suppress_tokens": [tokenizer.eos_token_id]}
    if cause == "NaN":
        model.get_decoder().final_layer_norm.weight.data.fill_(torch.nan)
    pipe = PointerGeneratorPipeline(model, tokenizer, device="cpu", max_new_tokens=8, notes=True)
    with pytest.warns(UserWarning, match="1 of 1 outputs are empty"):
        (result,) = pipe("a dog", num_beams=beams, tuned=tuned, **options)
    assert [note["kind"] for note in result["notes"]] == ["no_output"]


@pytest.mark.parametrize("beams", [0, -1, 2.0, "2", None])
def test_a_number_of_beams_that_is_none_is_refused(beams):
    with pytest.raises(ValueError, match=f"num_beams is {beams!r}"):
        PointerGeneratorPipeline(*tiny.wrapped(), device="cpu")("a dog", num_beams=beams)


@needs_x86
def test_the_command_has_the_switches(tmp_path, capsys, passes):
    for part in tiny.wrapped():
        part.save_pretrained(tmp_path)
    command = ["generate", "--model", str(tmp_path), "--device", "cpu", "--max-new-tokens", "3", tiny.SOURCES[0]]
    printed = set()
    for flags, steps in ([], 3), (["--num-draft-tokens", "1"], 2), (["--no-tuned"], 0), (["--int8"], 3):
        passes.clear()
        main([*command, *flags])
        printed.add(capsys.readouterr().out)
        assert max((each for _, each in passes), default=0) == steps
    assert len(printed) == 1


@needs_x86
def test_int8_is_refused_at_once_and_never_saved(tmp_path):
    model, tokenizer = tiny.wrapped()
    pipe = PointerGeneratorPipeline(model, tokenizer, device="cpu", int8=True, max_new_tokens=2)
    pipe.save_pretrained(tmp_path / "before")
    pipe(tiny.SOURCES)
    pipe.save_pretrained(tmp_path / "after")
    before, after = ({file.name: file.read_bytes() for file in folder.iterdir()} for folder in tmp_path.iterdir())
    assert before == after
    with pytest.raises(ValueError, match="`tuned` has switched off"):
        pipe("a", tuned=False)
    with pytest.raises(ValueError, match="autocast"), torch.autocast("cpu"):
        PointerGeneratorPipeline(model, tokenizer, device="cpu", int8=True)


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_a_real_model_writes_the_same_text(name, passes):
    pipe = PointerGeneratorPipeline(*load(name), device="cpu", prefix="translate English to German: ")
    texts = ["Anna Kowalska moved from Łódź to New York in 2019.", "Thank you."]
    for options in {"batch_size": 1}, {"num_beams": 2}:
        assert pipe(texts, **options) == pipe(texts, **options, tuned=False)
    assert (1, 1 + DRAFT_TOKENS) in passes
    if onednn.works() and "flan" not in name:
        assert pipe(texts, int8=True) == pipe(texts)


@needs_x86
@pytest.mark.parametrize(("batch_size", "has_copy"), [(None, True), (4, True), (8, False)])
def test_a_batch_size_spares_the_copy_of_the_weights_unless_it_is_small(batch_size, has_copy):
    pipe = PointerGeneratorPipeline(*tiny.wrapped(), max_new_tokens=3, batch_size=batch_size)
    texts = [f"{number} cats" for number in range(8)]
    assert pipe(texts) == pipe(texts, tuned=False)
    assert bool(pipe.generator._engine.copies) == has_copy
