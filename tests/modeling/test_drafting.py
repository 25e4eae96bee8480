import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import GenerationConfig

import pgn_hf
from pgn_hf.modeling.drafting import Drafter, drafting_options
from pgn_hf.modeling.generation_settings import settings_of

SOURCE = "the cat met 李 in Łódź and a dog sat on the mat"
EVERYTHING = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}


class Witness:
    """Steers each row along a script, so that drafts hold and fail at known places, and notes every call it gets."""

    def __init__(self, scripts, stop_at=None):
        self.scripts, self.stop_at, self.calls = scripts, stop_at, []

    def steer(self, input_ids, scores):
        self.calls.append(("processor", input_ids.tolist()))
        scores = scores.clone()
        for row, script in zip(scores, self.scripts, strict=True):
            row[script[min(input_ids.shape[1], len(script)) - 1]] += 1000
        return scores

    def stop(self, input_ids, scores):
        self.calls.append(("criterion", input_ids.tolist(), scores and len(scores)))
        return input_ids[:, -1] == (self.stop_at or -1)

    def put(self, ids):
        self.calls.append(("streamer", ids.tolist()))

    def end(self):
        self.calls.append("end")


def run(model, rows, scripts, stop_at=None, **options):
    witness, passes = Witness(scripts, stop_at), []
    hooks = {"logits_processor": [witness.steer], "stopping_criteria": [witness.stop], "streamer": witness}
    with model.register_forward_hook(lambda *_: passes.append(1)):
        output = model.generate(**rows, **hooks, **EVERYTHING, **options)
    return output, witness.calls, len(passes)


def assert_drafting_changes_nothing(model, rows, scripts, drafts=4, **options):
    """Return the passes that it took, and the tokens that they wrote."""
    plain, plain_calls, tokens = run(model, rows, scripts, **options)
    drafted, calls, passes = run(model, rows, scripts, **options, num_draft_tokens=drafts)
    assert calls == plain_calls
    for field in "sequences", "scores", "logits":
        assert_close(drafted[field], plain[field], atol=1e-3, rtol=1e-4)
    assert drafted.cache.get_seq_length() == plain.cache.get_seq_length()
    return passes, tokens


@pytest.fixture(scope="module")
def pair():
    torch.manual_seed(0)
    return tiny.wrapped()


@pytest.mark.parametrize("model_type", tiny.MODEL_TYPES)
def test_a_copy_with_a_gap_and_a_stray_pad_takes_fewer_passes(model_type):
    model, tokenizer = tiny.wrapped(model_type)
    rows = tiny.batch(tokenizer, [SOURCE])
    ids = rows["input_ids"][0].tolist()
    passes, tokens = assert_drafting_changes_nothing(model, rows, [[*ids[:6], tokenizer.pad_token_id, *ids[9:]]])
    assert passes < tokens


@settings(max_examples=12)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 16), st.integers(1, 7)), min_size=1, max_size=3), min_size=1, max_size=3
    ),
    st.integers(1, 9),
    st.integers(1, 20),
)
def test_rows_may_copy_any_spans_and_end_anywhere(pair, spans, drafts, limit):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer, [SOURCE, SOURCE[4:], "a dog"][: len(spans)])
    scripts = [
        [id_ for start, length in row for id_ in ids[start : start + length]] + [tokenizer.eos_token_id]
        for ids, row in zip(rows["input_ids"].tolist(), spans, strict=True)
    ]
    assert_drafting_changes_nothing(model, rows, scripts, drafts, max_new_tokens=limit)


@pytest.mark.parametrize(
    "options",
    [
        {"no_repeat_ngram_size": 1, "repetition_penalty": 1.5, "min_new_tokens": 20, "max_new_tokens": 22},
        {"coverage_penalty": 0.7, "force_p_gen": 0.3},
        {"coverage_penalty": 0.7, "decoder_input_ids": torch.tensor([[5, 6]] * 2)},
        {"stop_at": 7},
        {"forced_eos_token_id": 1, "max_length": 7},
        {"eos_token_id": [1, 9]},
    ],
)
def test_settings_act_as_in_the_stock_loop(pair, options):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer, [SOURCE, SOURCE.replace("dog", "name")])
    passes, tokens = assert_drafting_changes_nothing(model, rows, rows["input_ids"].tolist(), **options)
    assert passes < tokens


def test_padding_in_the_prompt_does_not_shift_positions():
    model, tokenizer = tiny.wrapped("m2m_100")
    rows = tiny.batch(tokenizer, [SOURCE])
    assert_drafting_changes_nothing(
        model, rows, [[0, *rows["input_ids"][0].tolist()]], decoder_input_ids=torch.tensor([[3, 0]])
    )


def test_a_draft_stops_at_the_last_position():
    model, tokenizer = tiny.wrapped("bart")
    rows = tiny.batch(tokenizer, ["a dog sat on the mat"])
    script = rows["input_ids"][0, 1:-1].tolist() * 11
    assert assert_drafting_changes_nothing(model, rows, [[*script[:63], 1]], max_new_tokens=99)[1] == 64


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2},
        {"generation_config": GenerationConfig(num_beams=2)},
        {"do_sample": True},
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"output_attentions": True},
        {"prompt_lookup_num_tokens": 3},
        {"stop_strings": ["cat"]},
        {"an_option_of_a_later_release": 1},
        {"decoder_attention_mask": torch.ones(1, 1)},
    ],
)
def test_what_drafting_cannot_serve_is_left_to_the_stock_loop(pair, options):
    ids = torch.tensor([[5, 6, 1]])
    drafting = settings_of(pair[0], {"num_draft_tokens": 4})
    assert drafting_options(pair[0], ids, drafting.overridden({"num_beams": 1, "do_sample": False}))
    assert not drafting_options(pair[0], ids, drafting.overridden(options))


def test_the_lstm_decodes_as_ever():
    model, tokenizer = pgn_hf.add_copy_head(*tiny.lstm())
    rows = tiny.batch(tokenizer, [SOURCE])
    passes, tokens = assert_drafting_changes_nothing(model, rows, rows["input_ids"].tolist())
    assert passes == tokens


def test_the_setting_may_be_stored_and_must_be_a_count():
    model, tokenizer = tiny.wrapped()
    rows = tiny.batch(tokenizer, [SOURCE])
    model.generation_config.num_draft_tokens = 30
    assert run(model, rows, rows["input_ids"].tolist())[2] == 1
    assert run(model, rows, rows["input_ids"].tolist(), num_draft_tokens=0)[2] == rows["input_ids"].shape[1]
    for bad in -1, 2.5:
        with pytest.raises(ValueError, match=f"num_draft_tokens is {bad}"):
            model.generate(**rows, num_draft_tokens=bad)


def test_drafts_shrink_while_they_fail_and_recover_with_a_longer_match(pair):
    model, tokenizer = pair
    rows, fed = tiny.batch(tokenizer, ["the a cat dog sat on mat and met in went to from is was of copy name"]), []
    ids = rows["input_ids"][0].tolist()
    with model.register_forward_hook(lambda _model, _inputs, output: fed.append(output.logits.shape[1])):
        run(model, rows, [ids[7::-1] + ids[1:]], num_draft_tokens=8)
    assert fed[:8] == [9, 9, 9, 5, 3, 3, 3, 3]
    assert 9 in fed[8:]


def test_the_longest_match_wins_and_then_the_pointer():
    drafter = Drafter([5, 7, 8, 6, 7, 9, 4, 1, 0], pad=0, length=4)
    at_one, at_four = torch.eye(9)[[1, 4]].tolist()
    assert drafter([6, 7], at_one, first=False) == [9, 4, 1]
    assert drafter([3, 7], at_one, first=False) == [8, 6, 7, 9]
    assert drafter([3, 7], at_four, first=False) == [9, 4, 1]
    assert drafter([3], at_one, first=False) == [8, 6]
    assert drafter([3], None, first=False) == []
