import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import GenerationConfig

import pgn_hf
from pgn_hf.engine.drafts import Drafter, ReplyDrafter
from pgn_hf.engine.engine import search_for_generate
from pgn_hf.modeling.generation_settings import settings_of

SOURCE = "the cat met 李 in Łódź and a dog sat on the mat"


class Witness:
    """Steers a row along a script, so that drafts hold and fail at known places, and notes every call it gets."""

    def __init__(self, script):
        self.script, self.calls, self.scores = script, [], []

    def steer(self, input_ids, scores):
        self.calls.append(("processor", input_ids.tolist()))
        self.scores.append(scores.clone())
        token = self.script[min(input_ids.shape[1], len(self.script)) - 1]
        return scores.index_add(1, torch.tensor([token]), torch.tensor([[1000.0]]))

    def put(self, ids):
        self.calls.append(("streamer", ids.tolist()))

    def end(self):
        self.calls.append("end")


def run(model, rows, scripts, **options):
    witness, passes = Witness(*scripts), []
    with model.register_forward_hook(lambda *_: passes.append(1)):
        output = model.generate(**rows, logits_processor=[witness.steer], streamer=witness, **options)
    return output, witness, len(passes)


def assert_drafting_changes_nothing(model, rows, scripts, drafts=4, **options):
    """Return the passes that it took, and the tokens that they wrote."""
    plain, plain_witness, tokens = run(model, rows, scripts, **options)
    drafted, witness, passes = run(model, rows, scripts, **options, num_draft_tokens=drafts)
    assert (drafted.tolist(), witness.calls) == (plain.tolist(), plain_witness.calls)
    torch.testing.assert_close(witness.scores, plain_witness.scores, atol=1e-3, rtol=1e-4)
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
    st.lists(st.tuples(st.integers(0, 16), st.integers(1, 7)), min_size=1, max_size=3),
    st.integers(1, 9),
    st.integers(1, 20),
)
def test_a_row_may_copy_any_spans_and_end_anywhere(pair, spans, drafts, limit):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer, [SOURCE])
    script = [id_ for start, length in spans for id_ in rows["input_ids"][0, start : start + length].tolist()]
    assert_drafting_changes_nothing(model, rows, [[*script, tokenizer.eos_token_id]], drafts, max_new_tokens=limit)


@pytest.mark.parametrize("pad", [0, 5, None])
def test_a_batch_is_padded_as_the_stock_loop_pads_it(pair, pad):
    model, tokenizer = pair
    rows, options = tiny.batch(tokenizer), {"max_new_tokens": 9, "no_repeat_ngram_size": 1, "force_p_gen": 0}
    expected = model.generate(**rows, **options, pad_token_id=pad).tolist()
    assert len({ids.index(1) if 1 in ids else None for ids in expected}) > 1
    assert model.generate(**rows, **options, pad_token_id=pad, num_draft_tokens=4).tolist() == expected


@pytest.mark.parametrize(
    "options",
    [
        {"no_repeat_ngram_size": 1, "repetition_penalty": 1.5, "min_new_tokens": 20, "max_new_tokens": 22},
        {"coverage_penalty": 0.7, "force_p_gen": 0.3},
        {"encoder_repetition_penalty": 1.5},
        {"forced_eos_token_id": 1, "max_length": 7},
        {"eos_token_id": [1, 9]},
    ],
)
def test_settings_act_as_in_the_stock_loop(pair, options):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer, [SOURCE])
    passes, tokens = assert_drafting_changes_nothing(model, rows, rows["input_ids"].tolist(), **options)
    assert passes < tokens


def test_padding_as_the_start_does_not_shift_positions():
    model, tokenizer = tiny.wrapped("m2m_100")
    rows = tiny.batch(tokenizer, [SOURCE])
    assert_drafting_changes_nothing(model, rows, [[0, *rows["input_ids"][0].tolist()]], decoder_start_token_id=0)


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
        {"return_dict_in_generate": True},
        {"stopping_criteria": [lambda *_: False]},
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
    assert search_for_generate(pair[0], ids, drafting.overridden({"num_beams": 1, "do_sample": False}))
    assert not search_for_generate(pair[0], ids, drafting.overridden(options))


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
    drafter = Drafter([5, 7, 8, 6, 7, 9, 4, 1, 0], length=4, pad=0)
    at_one, drafter.pointer = torch.eye(9)[[1, 4]].tolist()
    assert drafter.draft([3, 7], 20) == [9, 4, 1]
    drafter.pointer = at_one
    assert drafter.draft([6, 7], 20) == [9, 4, 1]
    assert drafter.draft([3, 7], 20) == [8, 6, 7, 9]
    assert drafter.draft([2, 3], 20) == [8, 6]


@pytest.mark.parametrize(("boldness", "fresh", "after_a_run"), [(3, 3, 13), (1, 1, 1)])
def test_a_reply_that_has_followed_its_prompt_drafts_more_where_that_is_cheap(boldness, fresh, after_a_run):
    drafter = ReplyDrafter(list(range(100)), 0, 23)
    drafter.boldness = boldness
    assert drafter.draft([-1, 50], 99) == list(range(51, 51 + fresh))
    drafter.learn(drafted=12, accepted=10)
    assert drafter.draft([-1, 50], 99) == list(range(51, 51 + after_a_run))
