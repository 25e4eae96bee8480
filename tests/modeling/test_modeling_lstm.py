import itertools

import pytest
import tiny
import torch
from torch import nn

from pgn_hf.modeling.configuration_lstm import ATTENTIONS
from pgn_hf.modeling.lstm_encoder import final_states
from pgn_hf.modeling.modeling_lstm import LstmSeq2SeqForConditionalGeneration

VOCAB = 12
# Repeats give matches of every length, and 12 and 13 are slots.
SOURCES = torch.tensor([[4, 5, 12, 4, 5, 13, 6, 3], [7, 12, 7, 8, 3, 0, 0, 0]])
LABELS = torch.tensor([[4, 5, 12, 4, 5, 13, 3], [7, 12, 7, 3, -100, -100, -100]])
MASK = (SOURCES != 0).long()

every_variant = pytest.mark.parametrize(
    "settings",
    [
        pytest.param(
            {"attention": attention, "coverage": coverage, "match_length": n}, id=f"{attention}-{coverage}-{n}"
        )
        for attention, coverage, n in itertools.product(ATTENTIONS, (False, True), (0, 3))
    ],
)


def fresh(**settings):
    sizes = {"vocab_size": VOCAB, "embedding_size": 6, "encoder_hidden_size": 4, "decoder_hidden_size": 8}
    return tiny.lstm(**sizes | settings)[0]


def lively(**settings):
    return fresh(std=0.6, **settings)


@every_variant
@pytest.mark.parametrize("steps", [1, 2, 4])
def test_decoding_in_steps_equals_teacher_forcing(settings, steps):
    model = lively(**settings)
    whole = model(SOURCES, MASK, labels=LABELS)
    cache, outputs = None, []
    for ids in model.prepare_decoder_input_ids_from_labels(LABELS).split(steps, dim=1):
        outputs.append(model(SOURCES, MASK, decoder_input_ids=ids, cache=cache))
        cache = outputs[-1].cache
    assert cache.get_seq_length() == LABELS.shape[1]
    torch.testing.assert_close(torch.cat([output.logits for output in outputs], 1), whole.logits)
    torch.testing.assert_close(torch.cat([out.cross_attentions[0] for out in outputs], 2), whole.cross_attentions[0])


@every_variant
@pytest.mark.parametrize("shift", [0, 3], ids=["right", "left"])
def test_a_padded_row_equals_the_row_alone(settings, shift):
    model = lively(**settings)
    # Padding that looks like the target's tokens must not count as a match.
    sources, mask = SOURCES.masked_fill(MASK == 0, 7), MASK.clone()
    sources[1], mask[1] = sources[1].roll(shift), mask[1].roll(shift)
    alone = model(SOURCES[1:, :5], labels=LABELS[1:, :4])
    torch.testing.assert_close(model(sources, mask, labels=LABELS).logits[1:, :4], alone.logits)


@every_variant
def test_the_state_follows_its_beam(settings):
    model = lively(**settings)
    options = {"num_beams": 3, "num_return_sequences": 3, "min_new_tokens": 6, "max_new_tokens": 6, "length_penalty": 0}
    found = model.generate(SOURCES, attention_mask=MASK, return_dict_in_generate=True, output_scores=True, **options)
    assert len(found.cache.keys) == len(SOURCES)
    written = found.sequences[:, 1:]
    forced = model(SOURCES.repeat_interleave(3, 0), MASK.repeat_interleave(3, 0), labels=written)
    scores = forced.logits.log_softmax(-1).gather(-1, written[..., None]).sum((1, 2))
    torch.testing.assert_close(found.sequences_scores, scores, atol=1e-4, rtol=0)


@every_variant
def test_beams_can_share_their_source(settings):
    model = lively(**settings)
    states, ids = model.encoder(SOURCES, MASK).last_hidden_state, torch.randint(2, 14, (6, 5))
    shared = model.decoder(ids, states, MASK, SOURCES)
    copied = model.decoder(ids, *(tensor.repeat_interleave(3, 0) for tensor in (states, MASK, SOURCES)))
    torch.testing.assert_close(shared.last_hidden_state, copied.last_hidden_state)


@pytest.mark.parametrize("coverage", [False, True])
@pytest.mark.parametrize("attention", ATTENTIONS)
def test_the_output_follows_the_formulas(attention, coverage):
    model = lively(attention=attention, coverage=coverage)
    decoder, layer, ids = model.decoder, model.decoder.attention, torch.tensor([2, 4, 5, 6])
    h = model.encoder(SOURCES[:1]).last_hidden_state[0]
    hidden, cell = decoder.bridge(torch.cat([h[-1, :4], h[0, 4:]])).chunk(2)
    states = decoder.lstm(decoder.embed_tokens(ids), (hidden.tanh()[None], cell[None]))[0]
    score = {
        "dot": lambda h, s, extra: (h + extra) @ s,
        "general": lambda h, s, extra: (h + extra) @ layer.query.weight @ s,
        "concat": lambda h, s, extra: (
            layer.v @ (torch.cat([layer.key.weight, layer.query.weight], 1) @ torch.cat([h, s]) + extra).tanh()
        ),
        "additive": lambda h, s, extra: (
            layer.v @ (layer.key.weight @ h + layer.query.weight @ s + layer.query.bias + extra).tanh()
        ),
    }[attention]
    covered, expected = torch.zeros(len(h)), []
    for s in states:
        a = torch.stack([score(h[i], s, covered[i] * layer.coverage_vector) for i in range(len(h))]).softmax(0)
        covered = covered + coverage * a
        expected.append(model.lm_head(decoder.combine(torch.cat([a @ h, s])).tanh()))
    torch.testing.assert_close(model(SOURCES[:1], decoder_input_ids=ids[None]).logits[0], torch.stack(expected))


@pytest.mark.parametrize("bidirectional", [False, True])
def test_the_encoder_equals_a_packed_lstm(bidirectional):
    model = lively(bidirectional=bidirectional)
    plain = nn.LSTM(6, 4, bidirectional=bidirectional, batch_first=True)
    directions = zip(model.encoder.directions, ("", "_reverse"), strict=False)
    plain.load_state_dict({name + end: value for lstm, end in directions for name, value in lstm.state_dict().items()})
    embedded = model.get_input_embeddings()(SOURCES.masked_fill(SOURCES >= VOCAB, 1))
    packed, (last, _) = plain(nn.utils.rnn.pack_padded_sequence(embedded, MASK.sum(1), batch_first=True))
    states = model.encoder(SOURCES, MASK).last_hidden_state
    torch.testing.assert_close(states * MASK[..., None], nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0])
    torch.testing.assert_close(final_states(states, MASK, model.config), last.transpose(0, 1).flatten(1))


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_switching_coverage_on_changes_nothing_until_it_is_trained(attention, tmp_path):
    model = fresh(attention=attention)
    model.save_pretrained(tmp_path)
    covering = LstmSeq2SeqForConditionalGeneration.from_pretrained(tmp_path, coverage=True)
    output = covering(SOURCES, MASK, labels=LABELS)
    torch.testing.assert_close(output.logits, model(SOURCES, MASK, labels=LABELS).logits)
    output.loss.backward()
    assert covering.decoder.attention.coverage_vector.grad.any()


@pytest.mark.parametrize("tied", [False, True])
def test_a_reloaded_model_is_the_same(tied, tmp_path):
    model = lively(tie_word_embeddings=tied, match_length=2, coverage=True)
    model.save_pretrained(tmp_path)
    loaded = LstmSeq2SeqForConditionalGeneration.from_pretrained(tmp_path)
    assert (loaded.lm_head.weight is loaded.decoder.embed_tokens.weight is loaded.encoder.embed_tokens.weight) == tied
    assert torch.equal(loaded(SOURCES, MASK, labels=LABELS).logits, model(SOURCES, MASK, labels=LABELS).logits)


@pytest.mark.parametrize("tied", [False, True])
def test_added_tokens_get_embeddings(tied):
    model = lively(tie_word_embeddings=tied)
    sources, labels = SOURCES.clamp(max=11), LABELS.clamp(max=11)
    before = model(sources, MASK, labels=labels).logits
    model.resize_token_embeddings(VOCAB + 2, mean_resizing=False)
    torch.testing.assert_close(model(sources, MASK, labels=labels).logits[..., :VOCAB], before)
    assert model(SOURCES, MASK, labels=LABELS).logits.shape[-1] == VOCAB + 2


def test_accumulated_losses_add_up_to_the_batch():
    model, tokens = lively(), (LABELS != -100).sum()
    parts = [model(SOURCES[[i]], MASK[[i]], labels=LABELS[[i]], num_items_in_batch=tokens).loss for i in (0, 1)]
    torch.testing.assert_close(sum(parts), model(SOURCES, MASK, labels=LABELS).loss)


@pytest.mark.parametrize("attention", ["general", "additive"])
@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16_trains_and_stays_close(attention, autocast):
    model = fresh(attention=attention, coverage=True, match_length=3)
    expected = model(SOURCES, MASK, labels=LABELS).loss
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = (model if autocast else model.bfloat16())(SOURCES, MASK, labels=LABELS).loss
    loss.backward()
    torch.testing.assert_close(loss, expected, atol=0.02, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_dropout_leaves_the_attention_a_distribution():
    model = lively(dropout=0.5, word_dropout=0.5).train()
    first, second = (model(SOURCES, MASK, labels=LABELS) for _ in range(2))
    assert first.loss != second.loss
    torch.testing.assert_close(first.cross_attentions[0].sum(-1), torch.ones(2, 1, 7))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attention": "luong"}, "'luong'. Choose one of: dot, general, additive, concat"),
        ({"attention": "dot", "decoder_hidden_size": 5}, "Set decoder_hidden_size to 8"),
        ({"embedding_size": 0}, "embedding_size is 0"),
        ({"match_length": -1}, "match_length is -1"),
        ({"dropout": 1.0}, "dropout is 1.0"),
        ({"format_version": 99}, "Upgrade pgn_hf"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fresh(**settings)
