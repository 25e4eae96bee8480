import copy

import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModelForSeq2SeqLM

import pgn_hf
from pgn_hf.alignment import aligner, heads
from pgn_hf.output import Output
from pgn_hf.text.prompt import Prompt

SOURCES, TARGETS = tiny.SOURCES, tiny.TARGETS


def same(alignments, others):
    return all(np.allclose(a.weights, b.weights, atol=1e-4) for a, b in zip(alignments, others, strict=True))


def lstm():
    return pgn_hf.add_copy_head(*tiny.lstm(match_length=2))


@pytest.mark.parametrize("model_type", [*tiny.MODEL_TYPES, "lstm"])
def test_batched_equals_alone_and_no_logits_are_computed(model_type):
    model, tokenizer = lstm() if model_type == "lstm" else tiny.wrapped(model_type)
    steps = []
    model.get_output_embeddings().register_forward_hook(lambda _, inputs, logits: steps.append(logits.shape[1]))
    together = pgn_hf.align(model, tokenizer, SOURCES, TARGETS, prefix="copy: ")
    alone = [pgn_hf.align(model, tokenizer, [s], [t], "copy: ")[0] for s, t in zip(SOURCES, TARGETS, strict=True)]
    assert same(together, alone)
    assert together[1].source_words == [(0, 1), (2, 5)] and together[1].weights.shape == (3, 2)
    assert together[1].weights.any()
    assert set(steps) <= {1}


def test_the_lstm_aligns_with_its_pointer():
    model, tokenizer = lstm()
    pointer = model(**tiny.batch(tokenizer, ["a cat sat"], ["the dog"])).pointer[0].detach().numpy()
    spans = [(0, 1), (2, 5), (6, 9), (0, 0)], [(0, 3), (4, 7), (0, 0)]
    expected = pgn_hf.Alignment.from_tokens("a cat sat", "the dog", *spans, pointer)
    assert np.allclose(
        pgn_hf.align(model, tokenizer, ["a cat sat"], ["the dog"])[0].weights, expected.weights, atol=1e-6
    )


@pytest.mark.parametrize("model_type", ["t5", "bart", "encoder-decoder"])
def test_a_stock_model_in_training_aligns_as_a_wrapped_one_and_is_left_as_it_was(model_type):
    stock, tokenizer = tiny.backbone(model_type, dropout=0.5).train(), tiny.unigram_tokenizer()
    stock.get_encoder().eval()

    def state():
        parts = [(part.training, getattr(part, "config", None)) for part in stock.modules()]
        return [(mode, config and (config.to_dict(), config._attn_implementation)) for mode, config in parts]

    before = state()
    alignments = pgn_hf.align(stock, tokenizer, ["the cat sat"], ["a cat"])
    assert state() == before
    assert same(alignments, pgn_hf.align(*pgn_hf.add_copy_head(stock, tokenizer), ["the cat sat"], ["a cat"]))


def test_the_encoders_states_are_reused():
    model, tokenizer = tiny.wrapped()
    expected = pgn_hf.align(model, tokenizer, ["a cat"], ["dog"])
    read, written = (tokenizer(text, return_offsets_mapping=True) for text in ("a cat", "dog"))
    states = model.get_encoder()(torch.tensor([read.input_ids])).last_hidden_state[0]
    model.backbone.get_encoder().register_forward_hook(lambda *_: pytest.fail("The encoder ran."))
    row = Output(
        Prompt("a cat"), "dog", [0, *written.input_ids], read.input_ids, read.offset_mapping, encoder_states=states
    )
    assert same(aligner.align_outputs(model, tokenizer, [row]), expected)


def test_batches_keep_to_their_budget_and_rows_to_their_order(monkeypatch):
    model, tokenizer = tiny.wrapped()
    expected = pgn_hf.align(model, tokenizer, SOURCES, TARGETS)
    batches = []
    model.get_decoder().register_forward_hook(lambda *call: batches.append(len(call[2].last_hidden_state)))
    monkeypatch.setattr(aligner, "_BATCH_TOKENS", 20)
    assert same(pgn_hf.align(model, tokenizer, SOURCES, TARGETS), expected)
    assert batches == [1, 1, 1]


def test_heads_are_saved_and_chosen_again_after_training(tmp_path, monkeypatch):
    model, tokenizer = tiny.wrapped()
    chosen = heads.alignment_heads(model, tokenizer)
    model.save_pretrained(tmp_path)
    monkeypatch.setattr(heads, "_chosen", {})
    monkeypatch.setattr(heads, "_choose", lambda *_: "again")
    model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert heads.alignment_heads(model, tokenizer) == chosen

    model(**tiny.batch(tokenizer, SOURCES, TARGETS)).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    pinned = copy.deepcopy(model)
    pinned.config.alignment_weights_hash = None
    assert heads.alignment_heads(pinned, tokenizer) == chosen
    assert heads.alignment_heads(model, tokenizer) == "again"
    with pytest.raises(ValueError, match=r"alignment_heads is \[\[3, 0\]\].*up to \[2, 1\]"):
        tiny.wrapped(alignment_heads=[[3, 0]])


def test_empty_and_overlong_texts():
    model, tokenizer = tiny.wrapped("bart")
    assert pgn_hf.align(model, tokenizer, [], []) == []
    no_source, no_output = pgn_hf.align(model, tokenizer, ["", "a cat"], ["a cat", " "])
    assert no_source.sources((0, 5)) == [] and no_output.project((0, 5)) is None
    long = "cat " * 100
    with pytest.warns(UserWarning, match="2 of 3 .* row 1"):
        _, cut_source, cut_output = pgn_hf.align(model, tokenizer, ["cat", long, "cat"], ["cat", "cat", long])
    assert len(cut_source.source_words) == len(cut_output.output_words) == 62
    assert len(cut_source.shares((0, 3), [(0, 3), (4, 248)])) == 2
    for ask in cut_source.project, cut_output.sources:
        with pytest.raises(ValueError, match=r"only characters 0 to 247 .* \(396, 399\)"):
            ask((396, 399))


@pytest.mark.parametrize(
    ("sources", "outputs", "message"),
    [(["a"], [], "1 sources and 0 outputs"), ("a", "b", "sources is one string"), (["a"], [None], r"outputs\[0\]")],
)
def test_bad_texts_are_refused(sources, outputs, message):
    with pytest.raises(ValueError, match=message):
        pgn_hf.align(*tiny.wrapped(), sources, outputs)


@pytest.mark.pretrained
def test_t5_aligns_a_persons_translation():
    source, output = "Yesterday the doctor sold her red car.", "Ihr rotes Auto hat die Ärztin gestern verkauft."
    model, tokenizer = pgn_hf.add_copy_head("google-t5/t5-small")
    (alignment,) = pgn_hf.align(model, tokenizer, [source], [output], prefix="translate English to German: ")
    assert output[slice(*alignment.project((30, 37)))] == "rotes Auto"
    assert [source[start:end] for start, end in alignment.sources((30, 46))] == ["Yesterday", "sold"]
