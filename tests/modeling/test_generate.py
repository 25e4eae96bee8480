import copy
from itertools import pairwise

import pytest
import tiny
import torch
from torch.testing import assert_close
from transformers import GenerationConfig, TextIteratorStreamer

from pgn_hf import add_copy_head
from pgn_hf.modeling.copy_math import excess_coverage

every_type = pytest.mark.parametrize("model_type", tiny.MODEL_TYPES)
SCORED = {"output_scores": True, "return_dict_in_generate": True}


@pytest.fixture
def pair():
    return tiny.wrapped()


@every_type
@pytest.mark.parametrize("beams", [1, 3])
def test_cached_equals_uncached_and_batched_equals_alone(model_type, beams):
    model, tokenizer = tiny.wrapped(model_type)
    options = {"num_beams": beams, "min_new_tokens": 6, "max_new_tokens": 6, "no_repeat_ngram_size": 2}
    ids = model.generate(**tiny.batch(tokenizer), **options)
    assert torch.equal(model.generate(**tiny.batch(tokenizer), **options, use_cache=False), ids)
    assert torch.equal(model.generate(**tiny.batch(tokenizer, tiny.SOURCES[1:2]), **options), ids[1:2])
    for row in ids.tolist():
        assert len(set(pairwise(row))) == 6


@every_type
def test_an_open_gate_writes_what_the_backbone_does(model_type):
    bare = tiny.backbone(model_type)
    model, tokenizer = add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = tokenizer.backbone_tokenizer(["the cat sat on a mat", "a dog"], padding=True, return_tensors="pt")
    for options in {"max_new_tokens": 6}, {"max_new_tokens": 6, "num_beams": 3, "num_return_sequences": 2}:
        assert torch.equal(model.generate(**rows, **options, force_p_gen=1), bare.generate(**rows, **options))


@pytest.mark.parametrize("model_type", ["t5", "bart", "encoder-decoder"])
@pytest.mark.parametrize("extra", [{}, {"use_cache": False}, {"decoder_input_ids": torch.tensor([[5, 6]] * 3)}])
@pytest.mark.parametrize("penalty", [0.0, 0.7])
def test_beam_scores_equal_teacher_forced_scores(model_type, extra, penalty):
    model, tokenizer = tiny.wrapped(model_type)
    options = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 14, "length_penalty": 0.0}
    output = model.generate(**tiny.batch(tokenizer), **options, **SCORED, **extra, coverage_penalty=penalty)
    given = 3 if "decoder_input_ids" in extra else 1
    excesses = []
    for row, ids in enumerate(output.sequences):
        ids = ids[: given + (output.beam_indices[row] >= 0).sum()]
        forced = model(**tiny.batch(tokenizer, [tiny.SOURCES[row // 3]]), decoder_input_ids=ids[None, :-1])
        excess = excess_coverage(forced.pointer.sum(1)) - excess_coverage(forced.pointer[:, : given - 1].sum(1))
        expected = forced.logits[0].gather(1, ids[1:, None])[given - 1 :].sum() - penalty * excess[0]
        assert_close(output.sequences_scores[row], expected, atol=1e-3, rtol=1e-4)
        excesses.append(excess)
    assert max(excesses) > 0
    steps = model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    assert_close(steps.sum(1), output.sequences_scores)


def test_a_dead_slot_is_never_sampled(pair):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer)
    ids = model.generate(**rows, do_sample=True, temperature=100.0, top_k=0, num_return_sequences=40, max_new_tokens=20)
    for written, source in zip(ids.view(3, -1), rows["input_ids"], strict=True):
        slots = [set(row[row >= tokenizer.first_oov_id].tolist()) for row in (written, source)]
        assert slots[0] == slots[1]
    assert len(tokenizer.batch_decode(ids, source_oovs=rows["source_oovs"])) == 120


def test_a_closed_gate_writes_only_the_source(pair):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer)
    scores = model.generate(**rows, force_p_gen=0, max_new_tokens=1, **SCORED).scores[0]
    for row, ids in zip(scores, rows["input_ids"], strict=True):
        assert set(row.isfinite().nonzero()[:, 0].tolist()) == set(ids.tolist()) - {tokenizer.pad_token_id}


def test_settings_come_from_the_call_then_its_config_then_the_model(pair):
    model, tokenizer = pair

    def writable(**options):
        output = model.generate(**tiny.batch(tokenizer, ["a dog"]), max_new_tokens=1, **SCORED, **options)
        return output.scores[0].isfinite().sum()

    model.generation_config.force_p_gen = 0.0
    assert writable() == 3
    assert writable(force_p_gen=1.0) == writable(generation_config=GenerationConfig(force_p_gen=1.0)) == len(tokenizer)
    with pytest.raises(ValueError, match="force_p_gen is 2"):
        writable(force_p_gen=2)
    with pytest.raises(ValueError, match="coverage_penalty is -1"):
        writable(coverage_penalty=-1)


def test_max_length_wins_over_the_stored_default(pair):
    model, tokenizer = pair
    assert model.generation_config.max_new_tokens == 256
    rows = tiny.batch(tokenizer)
    assert model.generate(**rows, min_length=5, max_length=5).shape[1] == 5
    assert model.generate(**rows, generation_config=GenerationConfig(min_length=5, max_length=5)).shape[1] == 5


def test_a_forced_prefix_may_hold_a_slot_and_streaming_decodes_it(pair):
    model, tokenizer = pair
    rows = tiny.batch(tokenizer, tiny.SOURCES[:1])
    prefix = tokenizer(text_target="Łódź", source_oovs=rows["source_oovs"], add_special_tokens=False).input_ids
    decoding = {"source_oovs": rows["source_oovs"][0], "skip_special_tokens": True}
    streamer = TextIteratorStreamer(tokenizer, **decoding)
    ids = model.generate(**rows, decoder_input_ids=torch.tensor([prefix]), streamer=streamer, max_new_tokens=5)
    text = tokenizer.decode(ids[0], **decoding)
    assert text.startswith("Łódź")
    assert "".join(streamer) == text


def test_encoder_outputs_and_a_static_cache_give_the_same_output(pair):
    model, tokenizer = pair
    rows, options = tiny.batch(tokenizer), {"num_beams": 2, "max_new_tokens": 5}
    expected = model.generate(**rows, **options, token_type_ids=torch.zeros_like(rows["input_ids"]))
    encoded = model.get_encoder()(rows["input_ids"], rows["attention_mask"])
    for _ in range(2):
        ids = model.generate(encoder_outputs=encoded, attention_mask=rows["attention_mask"], **options)
        assert torch.equal(ids, expected)
    assert torch.equal(model.generate(**rows, **options, cache_implementation="static"), expected)


@pytest.mark.parametrize("trained", [False, True])
def test_only_a_trained_head_may_follow_the_backbone_into_a_loop(trained):
    model, tokenizer = tiny.wrapped("bart", trained=trained, share_threshold=0.0)
    model.backbone.final_logits_bias[0, tokenizer.unk_token_id] = 50
    model.copy_head.gate_bias.data.fill_(10)
    ids = model.generate(**tiny.batch(tokenizer, ["the 李"]), max_new_tokens=12, min_new_tokens=12)
    written = (ids == tokenizer.first_oov_id).sum()
    assert written == 12 if trained else 1 <= written <= 2
