"""The masks for names and quotations, on every kind of tokenizer. No model is involved."""

import random
import re

import pytest
import tiny
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from pgn_hf import PointerGeneratorTokenizer, build_word_tokenizer
from pgn_hf.constraints.options import FAITHFUL, rules_for
from pgn_hf.constraints.processor import ConstraintProcessor
from pgn_hf.modeling.oov_maps import read_map

SOURCE = 'Anna Berg of Freyvolt AS met Tom Lund in Łódź and said " the cat sat on the mat " .'
CORPUS = [SOURCE.replace("Łódź", ""), "Ann Annabel SA A Germany Frey , dog"] * 3


def byte_level():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "special_tokens": [*special.values()]}
    backend.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=320, show_progress=False, **options))
    return transformers.TokenizersBackend(tokenizer_object=backend, **special)


def wordpiece():
    words = sorted({*" ".join(CORPUS).split(), "##a", "##volt", "##bel", "##S"})
    tokens = ["[PAD]", "[SEP]", "[UNK]", "[CLS]", "[MASK]", *words]
    return transformers.BertTokenizer(vocab={token: id_ for id_, token in enumerate(tokens)}, do_lower_case=False)


BUILDERS = {
    "unigram": tiny.unigram_tokenizer,
    "byte-level": byte_level,
    "byt5": lambda: transformers.ByT5Tokenizer(extra_ids=0),
    "wordpiece": wordpiece,
    "words": lambda: build_word_tokenizer(CORPUS, segment="space"),
}


@pytest.fixture(scope="module", params=BUILDERS)
def tokenizer(request):
    plain = BUILDERS[request.param]()
    return PointerGeneratorTokenizer(plain, len(plain), max_oovs=16)


class Search:
    def __init__(self, tokenizer, no_repeat_ngram_size=None):
        self.tokenizer, self.encoded = tokenizer, tokenizer(SOURCE, add_special_tokens=False)
        self.oovs = read_map(self.encoded["source_oovs"])
        constraints = [rule(tokenizer, SOURCE, self.oovs) for rule in rules_for(FAITHFUL)]
        self.processor = ConstraintProcessor(tokenizer, [constraints], no_repeat_ngram_size)
        self.end = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id

    def allowed(self, ids):
        scores = torch.zeros(1, self.tokenizer.first_oov_id + len(self.oovs))
        return self.processor(torch.tensor([[self.tokenizer.pad_token_id, *ids]]), scores)[0].isfinite().nonzero()[:, 0]

    def text(self, ids):
        return self.tokenizer.decode(ids, source_oovs=self.encoded["source_oovs"], skip_special_tokens=True)


def test_the_source_itself_may_be_written(tokenizer):
    search = Search(tokenizer)
    ids = [*search.encoded["input_ids"], search.end]
    assert all(id_ in search.allowed(ids[:at]) for at, id_ in enumerate(ids))


@pytest.mark.parametrize("no_repeat_ngram_size", [None, 2])
def test_any_walk_ends_with_the_sources_names_and_quotations(tokenizer, no_repeat_ngram_size):
    search, chance = Search(tokenizer, no_repeat_ngram_size), random.Random(0)
    ends = tokenizer.convert_tokens_to_ids(".")
    texts = {id_: search.text([ends, id_, ends])[1:-1] for id_ in range(tokenizer.first_oov_id + len(search.oovs))}
    # Each kind of token is as likely as another, or names and quotations would be rare.
    kinds = [r" ?[A-ZŁ][a-zA-Z]* ?", r" ?[a-zóź]+ ?", " ", " ", ' ?" ?']
    groups = [{id_ for id_, text in texts.items() if re.fullmatch(kind, text)} for kind in kinds]
    names, quotations = [], []
    for _ in range(40):
        ids = []
        while search.end not in (allowed := set(search.allowed(ids).tolist())) or len(ids) < 20:
            liked = [each & allowed for each in groups if each & allowed]
            ids.append(chance.choice(sorted(chance.choice(liked or [allowed]))))
            assert len(ids) < 80, search.text(ids)
        text = search.text(ids)
        for constraint in search.processor.constraints_of(1)[0]:
            text, _ = constraint.finish(text)
        names += re.findall(r"(?<=[a-z] )[A-ZŁ][^\W_]*", text)
        quotations += re.findall(r'^[^"]*(?<!\S)"([\w ]*)', text)
    assert len(set(names)) > 2
    assert quotations
    assert [name for name in names if name not in [*SOURCE.split(), "As"]] == []
    words = " ".join(re.findall(r"\w+", SOURCE.lower()))
    quoted = [" ".join(each.replace("_", " ").lower().split()) for each in quotations]
    assert [each for each in quoted if f" {each} " not in f" {words} "] == []


def test_a_name_that_the_vocabulary_cannot_finish_is_not_begun():
    tokenizer = tiny.unigram_tokenizer()
    (rule,) = rules_for({"guard_names": True})
    names = rule(tokenizer, "Dvořák met Berg", [])
    place = names.start
    for id_ in tokenizer.convert_tokens_to_ids(["▁the", "▁"]):
        place = names.step(place, id_)
    allowed = tokenizer.convert_ids_to_tokens(names.choices(place).allowed[:-1].nonzero()[0].tolist())
    assert [token for token in allowed if token.isupper()] == ["B"]


def test_what_got_past_the_masks_gets_a_note_with_its_span():
    constraints = [rule(tiny.unigram_tokenizer(), SOURCE, []) for rule in rules_for(FAITHFUL)]
    notes = [note for each in constraints for note in each.report('so Anna Lund said "the dog"').notes]
    assert notes == [
        {"kind": "unsupported", "message": "The source lacks the name 'Anna Lund'.", "span": [3, 12]},
        {"kind": "unsupported", "message": "The source lacks the quotation '\"the dog\"'.", "span": [18, 27]},
    ]
