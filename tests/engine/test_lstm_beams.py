"""The LSTM's `generate` searches beams in the engine. `return_dict_in_generate` selects the stock search."""

import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pgn_hf
from pgn_hf.engine import engine

OPTIONS = {
    "length_penalty": st.sampled_from([-0.5, 0.0, 0.5, 2.0]),
    "early_stopping": st.sampled_from([True, False, "never"]),
    "num_return_sequences": st.just(2),
    "min_new_tokens": st.integers(1, 4),
    "suppress_tokens": st.just([0, 2, 3, 999]),
    "no_repeat_ngram_size": st.just(2),
    "repetition_penalty": st.just(1.5),
    "coverage_penalty": st.just(0.5),
    "eos_token_id": st.just([1, 4]),
    "pad_token_id": st.just(2),
}


def lstm(seed):
    torch.manual_seed(seed)
    bare = tiny.lstm(tiny.word_tokenizer(), std=0.4, coverage=True, match_length=2)
    return pgn_hf.add_copy_head(*bare, max_oovs=8)


@settings(max_examples=50)
@given(st.integers(0, 99), st.integers(2, 4), st.integers(5, 10), st.fixed_dictionaries({}, optional=OPTIONS))
def test_it_finds_what_the_stock_search_finds(seed, beams, limit, options):
    model, tokenizer = lstm(seed)
    options |= {"num_beams": beams, "max_new_tokens": limit}
    stock = model.generate(**tiny.batch(tokenizer), **options, return_dict_in_generate=True)
    assert model.generate(**tiny.batch(tokenizer), **options).tolist() == stock.sequences.tolist()


@pytest.mark.parametrize(
    ("options", "is_ours"),
    [
        ({}, True),
        ({"return_dict_in_generate": True}, False),
        ({"do_sample": True}, False),
        ({"use_cache": False}, False),
    ],
)
def test_only_a_plain_search_leaves_the_stock_loop(monkeypatch, options, is_ours):
    calls, search = [], engine.SearchLoop
    monkeypatch.setattr(engine, "SearchLoop", lambda *arguments: calls.append(1) or search(*arguments))
    model, tokenizer = lstm(0)
    model.generate(**tiny.batch(tokenizer), num_beams=2, max_new_tokens=3, **options)
    assert bool(calls) == is_ours
