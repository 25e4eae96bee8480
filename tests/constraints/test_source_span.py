import functools

import pytest
import tiny
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import ByteLevelBPETokenizer

from pgn_hf import PointerGeneratorTokenizer, build_word_tokenizer
from pgn_hf.constraints.source_span import SourceSpan
from pgn_hf.modeling.oov_maps import read_map
from pgn_hf.text.words import word_spans

SOURCE = "The cat (Jiří Dvořák) met a dog-cat in 北京, to ﬁnd Łódź and café 6½."
KINDS = ["unigram", "uncased", "words", "bytes", "byte pairs"]


@functools.cache
def tokenizer_of(kind):
    if kind == "byte pairs":
        pairs = ByteLevelBPETokenizer()
        special = {"eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
        texts = [*tiny.WORDS, " 北 匙 ř ø"] * 2
        pairs.train_from_iterator(texts, special_tokens=list(special.values()), show_progress=False)
        return PointerGeneratorTokenizer(transformers.TokenizersBackend(tokenizer_object=pairs._tokenizer, **special))
    make = {
        "unigram": tiny.unigram_tokenizer,
        "uncased": tiny.uncased_wordpiece_tokenizer,
        "words": lambda: build_word_tokenizer([*tiny.WORDS, "北 京 . -"]),
        "bytes": transformers.ByT5Tokenizer,
    }
    return PointerGeneratorTokenizer(make[kind](), split_oovs=True)


def constraint(kind, source):
    tokenizer = tokenizer_of(kind)
    oovs = tokenizer(source)["source_oovs"]
    return tokenizer, oovs, SourceSpan(tokenizer, source, read_map(oovs), word_spans(source), "amiss")


def end_id(tokenizer):
    return tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id


def spans(kind, source, output):
    """Where `output` stands, or None if it may not be written."""
    tokenizer, oovs, held = constraint(kind, source)
    ids = tokenizer(text_target=output, source_oovs=oovs, add_special_tokens=False, verbose=False)["input_ids"]
    state = held.start
    for id_ in [*ids, end_id(tokenizer)]:
        if not held.choices(state).allowed[id_]:
            return None
        state = held.step(state, id_)
    return held.spans(ids)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(st.lists(st.sampled_from(word_spans(SOURCE)), min_size=2, max_size=2).map(sorted))
def test_any_run_of_words_can_be_written_as_it_is_tokenized_alone(kind, words):
    start, end = words[0][0], words[1][1]
    assert (start, end) in spans(kind, SOURCE, SOURCE[start:end])


@pytest.mark.parametrize("kind", ["unigram", "bytes", "byte pairs"])
@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_any_walk_through_the_masks_ends_and_spells_whole_words(kind, random):
    source = "The cat (in) met a dog-cat, to name 12 mats." + " 北京 ø" * (kind != "unigram")
    tokenizer, oovs, held = constraint(kind, source)
    state, ids = held.start, []
    while end_id(tokenizer) not in ids:
        ids.append(int(random.choice(held.choices(state).allowed.nonzero()[0])))
        state = held.step(state, ids[-1])
    written = "".join(tokenizer.decode(ids, skip_special_tokens=True, source_oovs=oovs).casefold().split())
    starts, ends = zip(*word_spans(source), strict=True)
    assert held.spans(ids)
    for start, end in held.spans(ids):
        assert start in starts
        assert end in ends
        assert "".join(source[start:end].casefold().split()) == written


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("output", ["", "the dog", "cat cat", "in", "a"])
def test_what_is_no_run_of_whole_words_is_refused(kind, output):
    assert spans(kind, "the cat inside and dog", output) is None


@pytest.mark.parametrize(
    ("output", "expected"), [("Ji Dvok", ["Jiří Dvořák"]), ("ód", ["ód"]), ("cafe", ["café"]), ("CAT", ["cat", "cat"])]
)
def test_a_model_may_skip_what_it_cannot_spell_and_change_case(output, expected):
    assert [SOURCE[start:end] for start, end in spans("unigram", SOURCE, output)] == expected


def test_a_refusals_first_token_starts_a_span_only_if_the_source_is_read_with_it():
    assert spans("unigram", "the cat and dog", "a nd") is None
    assert spans("unigram", "a cat and dog", "a nd") == [(6, 9)]
