import math

import pytest
import tiny
import torch
from torch.testing import assert_close

SCORED = {"output_scores": True, "return_dict_in_generate": True, "max_new_tokens": 4}
PAD, END = 0, 1


@pytest.mark.parametrize("excess", [2.0, 12.0, 60.0])
@pytest.mark.parametrize(
    ("token", "ban", "steps"),
    [
        (PAD, {"bad_words_ids": [[PAD], [90, 91], [END]]}, 4),
        (PAD, {"suppress_tokens": [PAD, 9999], "use_cache": False}, 4),
        (PAD, {"sequence_bias": [[[5], -math.inf]], "suppress_tokens": [PAD], "num_draft_tokens": 3}, 4),
        (5, {"sequence_bias": {(5,): -math.inf}}, 4),
        (5, {"begin_suppress_tokens": [5]}, 1),
        (END, {"min_length": 3}, 2),
        (END, {"min_new_tokens": 3, "decoder_input_ids": torch.tensor([[5, 6]])}, 3),
    ],
)
def test_a_ban_gives_what_a_vocabulary_without_the_token_would(token, ban, steps, excess):
    model, tokenizer = tiny.wrapped("marian")
    scores = []
    for bias in -1e4, excess:
        model.backbone.final_logits_bias[0, token] = bias
        output = model.generate(**tiny.batch(tokenizer, tiny.SOURCES[:1]), **SCORED, **ban)
        scores.append(torch.cat(output.scores).log_softmax(-1).clamp(min=-60))
    assert_close(scores[1][:steps], scores[0][:steps], atol=1e-3, rtol=1e-4)
    if steps < 4 and excess > 50:
        assert scores[1][steps, token] > -1


def test_an_open_gate_keeps_the_backbones_beam_scores_and_a_closed_one_ignores_the_ban():
    model, tokenizer = tiny.wrapped("marian")
    rows, options = tokenizer.backbone_tokenizer(["the cat sat"], return_tensors="pt"), SCORED | {"num_beams": 3}
    model.backbone.final_logits_bias[0, PAD] = 12
    ours = model.generate(**rows, **options, bad_words_ids=[[PAD]], force_p_gen=1)
    stock = model.backbone.generate(**rows, **options, bad_words_ids=[[PAD]])
    assert_close((ours.sequences, ours.sequences_scores), (stock.sequences, stock.sequences_scores))
    closed = [model.generate(**rows, **options, suppress_tokens=ban, force_p_gen=0) for ban in (None, [PAD])]
    assert_close(closed[0].sequences_scores, closed[1].sequences_scores)


def test_banning_unk_leaves_its_probability_to_the_slots():
    model, tokenizer = tiny.wrapped("marian", share_threshold=0.0)
    model.backbone.final_logits_bias[0, tokenizer.unk_token_id] = 12
    rows, slot = tiny.batch(tokenizer, ["the 李"]), tokenizer.first_oov_id
    free, banned = (model.generate(**rows, **SCORED, suppress_tokens=ban) for ban in (None, [tokenizer.unk_token_id]))
    assert_close(banned.scores[0][0, slot], free.scores[0][0, slot])
