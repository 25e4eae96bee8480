"""The runner against the tokenizer and `generate`. Tracing is slow, so the traced modules stand in for the graphs."""

import functools
from types import SimpleNamespace

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from tokenizer_kinds import PARTS, TOKENIZERS

from pgn_hf import PointerGeneratorTokenizer, add_copy_head
from pgn_hf.deploy.export import run
from pgn_hf.deploy.export.settings import search_settings, tokenizer_settings
from pgn_hf.deploy.export.steps import DecoderStep, Encoder
from pgn_hf.inference.settings import resolve
from pgn_hf.modeling.generation_settings import settings_of

LSTMS = {
    "lstm": {"match_length": 3},
    "lstm-additive": {"attention": "additive", "coverage": True},
    "lstm-one-way": {"attention": "dot", "bidirectional": False, "encoder_hidden_size": 16, "coverage": True},
}


@functools.cache
def tokenizer_pair(kind, split_oovs, side):
    plain = TOKENIZERS[kind]()
    plain.truncation_side, plain.clean_up_tokenization_spaces = side, side == "left"
    ours = PointerGeneratorTokenizer(plain, len(plain) + 2, max_oovs=3, split_oovs=split_oovs)
    told = tokenizer_settings(ours, SimpleNamespace(src_lang=None, max_source_length=16))
    return ours, run.SlotTokenizer(plain.backend_tokenizer.to_str(), told)


@pytest.mark.parametrize("kind", TOKENIZERS)
@examples(max_examples=120)
@given(
    st.lists(st.sampled_from(PARTS), max_size=14).map("".join),
    st.booleans(),
    st.sampled_from(["left", "right"]),
    st.randoms(use_true_random=True),
)
def test_the_runner_reads_and_writes_as_the_tokenizer_does(kind, text, split_oovs, side, random):
    ours, carried = tokenizer_pair(kind, split_oovs, side)
    wanted = ours(text, truncation=True, max_length=16, return_truncated=True, verbose=False)
    source = carried.encode(text)
    assert (source.ids, source.is_cut) == (wanted["input_ids"], wanted["source_truncated"])
    for ids in source.ids, random.choices([*source.ids, *source.ids, len(ours), 5, 6], k=8):
        text = ours.decode(ids, skip_special_tokens=True, source_oovs=wanted["source_oovs"])
        assert carried.decode(ids, source.oovs) == text


class Untraced:
    def __init__(self, module):
        self.module = module

    @torch.no_grad()
    def __call__(self, inputs):
        outputs = self.module({name: torch.tensor(each) for name, each in inputs.items()})
        return {name: each.numpy().copy() for name, each in outputs.items()}


class UntracedModel(run.Model):
    def __init__(self, model, tokenizer, options):
        settings = resolve(model, tokenizer, [options])
        told = tokenizer_settings(tokenizer, settings)
        search = search_settings(model, settings.generation)
        self.settings = {"prefix": settings.prefix, "search": search, "tokenizer": told}
        self.tokenizer = run.SlotTokenizer(tokenizer.backbone_tokenizer.backend_tokenizer.to_str(), told)
        self.encoder, self.decoder = Untraced(Encoder(model)), Untraced(DecoderStep(model, settings.generation))


@functools.cache
def pair(kind, trained=True):
    torch.manual_seed(0)
    if kind in LSTMS:
        return add_copy_head(*tiny.lstm(std=0.5, **LSTMS[kind]), max_oovs=8)
    return tiny.wrapped(kind, trained=trained)


def assert_writes_as_generate(model, tokenizer, options):
    found = UntracedModel(model, tokenizer, options).generate(tokenizer(tiny.SOURCES)["input_ids"])
    ends = settings_of(model, options).end_ids
    for ids, source in zip(found, tiny.SOURCES, strict=True):
        (wanted,) = model.generate(**tiny.batch(tokenizer, [source]), **options).tolist()
        assert ids == wanted
        assert ids[-1] in ends or len(ids) == 1 + options["max_new_tokens"]


@pytest.mark.parametrize("kind", [*tiny.MODEL_TYPES, *LSTMS])
def test_each_backbone_takes_steps_as_in_generate(kind):
    assert_writes_as_generate(*pair(kind), {"max_new_tokens": 5, "num_beams": 2, "no_repeat_ngram_size": 2})


OPTIONS = {
    "num_beams": st.integers(1, 4),
    "length_penalty": st.sampled_from([-1.0, 0.0, 2.0]),
    "early_stopping": st.sampled_from([True, "never"]),
    "min_new_tokens": st.integers(1, 4),
    "repetition_penalty": st.just(1.7),
    "no_repeat_ngram_size": st.integers(1, 3),
    "encoder_no_repeat_ngram_size": st.just(2),
    "coverage_penalty": st.just(2.0),
    "renormalize_logits": st.just(True),
    "force_p_gen": st.sampled_from([0.2, 1.0]),
    "forced_bos_token_id": st.just(7),
    "forced_eos_token_id": st.just(6),
    "eos_token_id": st.just([6, 9]),
    "suppress_tokens": st.just([4, 8]),
    "begin_suppress_tokens": st.just([6, 9, 4]),
    "bad_words_ids": st.just([[19], [4, 9], [9, 9]]),
    "limit_slot_repeats": st.booleans(),
}


@examples(max_examples=50)
@given(st.fixed_dictionaries({"max_new_tokens": st.integers(5, 9)}, optional=OPTIONS))
def test_any_settings_give_generates_output(options):
    assert_writes_as_generate(*pair("lstm"), options)


def test_an_untrained_head_is_kept_from_looping_on_a_slot():
    model, tokenizer = pair("t5", trained=False)
    options = {"max_new_tokens": 8, "force_p_gen": 0.1}
    assert_writes_as_generate(model, tokenizer, options)
    limited, free = (UntracedModel(model, tokenizer, options | {"limit_slot_repeats": on}) for on in (None, False))
    assert limited(tiny.SOURCES) != free(tiny.SOURCES)


def test_what_is_lost_gets_a_note_and_a_blank_text_its_place():
    options = {"max_new_tokens": 3, "min_new_tokens": 3, "max_source_length": 12, "suppress_tokens": [1]}
    results = UntracedModel(*pair("lstm"), options)([" ", "一二三四五六七八九十百千万", "a dog"])
    kinds = [[note["kind"] for note in result["notes"]] for result in results]
    assert kinds == [[], ["source_cut", "too_many_oovs", "output_cut"], ["output_cut"]]
    assert results[0]["generated_text"] == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "is None"), ("a\0b", "UTF-8"), ("\udcff", "UTF-8"), ("a" * 1_000_001, "Split it up")],
    ids=lambda value: ascii(value)[:9],
)
def test_a_bad_text_is_named(text, message):
    with pytest.raises(ValueError, match=f"Text 2 .*{message}"):
        UntracedModel(*pair("lstm"), {})(["a", text])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"do_sample": True}, "do_sample=True"),
        ({"num_return_sequences": 2}, "num_return_sequences=2"),
        ({"sequence_bias": [[[5], 1.0]]}, "sequence_bias"),
        ({"max_new_tokens": 65}, "at most the backbone's 64 positions"),
    ],
)
def test_a_setting_that_the_runner_lacks_is_refused(options, message):
    model, _ = pair("bart")
    with pytest.raises(ValueError, match=message):
        search_settings(model, settings_of(model, options))
