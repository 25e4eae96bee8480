import random
from functools import cache

import pytest
import tiny
import tiny_chat
import transformers

from pgn_hf import PointerGeneratorTokenizer, build_word_tokenizer
from pgn_hf.constraints.record import RecordConstraint
from pgn_hf.loading.chat import ChatTokenizer
from pgn_hf.modeling.oov_maps import read_map
from pgn_hf.records.entries import leaves
from pgn_hf.records.flat import flattened
from pgn_hf.records.form import JSON, NUMBERED, SHORT, Form, short_form, shown
from pgn_hf.records.labels import find_labels
from pgn_hf.records.schema import read_schema
from pgn_hf.text.values import read_values

STRING = {"type": "string"}
ITEM = {"properties": {"name": STRING, "price": {"type": "number"}}}
SCHEMA = read_schema(
    {
        "properties": {
            "name": STRING,
            "名字": {"type": "array", "items": STRING},
            'a/"b"': {"properties": {"name": STRING, "on": {"type": "string", "format": "date"}}},
            "items": {"type": "array", "items": ITEM},
            "tags": {"type": "array", "items": {"enum": ["cat", "猫", 2]}},
        }
    }
)
TEXT = 'THE CAT\nmet "Jiří" | 李 , a dog on 3 May 2020 . mat 2.50 dog -3 李'
RECORD = {
    "name": "the cat",
    "名字": ["李", "李"],
    'a/"b"': {"name": '"Jiří" | 李', "on": "2020-05-03"},
    "items": [{"name": "mat", "price": 2.5}, {"name": "dog", "price": -3}],
    "tags": ["猫", 2],
}
KINDS = ["unigram", "bytes", "chat", "char", "space"]


@cache
def tokenizer_of(kind):
    if kind == "chat":
        return ChatTokenizer(tiny_chat.tokenizer(), 304)
    if kind in ("char", "space"):
        return PointerGeneratorTokenizer(build_word_tokenizer([*tiny.WORDS, *short_form(SCHEMA).words], segment=kind))
    make = {"unigram": tiny.unigram_tokenizer, "bytes": transformers.ByT5Tokenizer}
    return PointerGeneratorTokenizer(make[kind](), split_oovs=True)


def held(tokenizer, form, text):
    oovs = tokenizer(text)["source_oovs"]
    values = {kind: read_values(text, kind, "en") for kind in ("number", "date")}
    return RecordConstraint(tokenizer, text, read_map(oovs), form, values), oovs


def is_accepted(constraint, ids):
    return all(constraint.choices(constraint.after(ids[:at])).allowed[id_] for at, id_ in enumerate(ids))


def values_of(written):
    for member in written.members:
        yield from values_of(member) if member.field.fields else [member]


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("record", [RECORD, {}])
def test_a_training_target_is_accepted_and_read_back(kind, record):
    tokenizer, entries = tokenizer_of(kind), find_labels(SCHEMA, TEXT, record)
    form = short_form(SCHEMA, tokenizer.find_oovs)
    constraint, oovs = held(tokenizer, form, shown(TEXT))
    ids = tokenizer(text_target=form.write(entries, shown(TEXT)), source_oovs=oovs)["input_ids"]
    assert is_accepted(constraint, ids)
    written, _, is_whole = constraint.read(ids)
    found = [(value.field, value.option or list(value.places)) for value in values_of(written)]
    wanted = [(leaf.field, leaf.places or leaf.value) for leaf in leaves(entries)]
    assert is_whole and sorted(found, key=repr) == sorted(wanted, key=repr)


@pytest.mark.parametrize(
    ("kind", "marks", "is_dense"),
    [
        *((kind, SHORT, False) for kind in KINDS),
        ("chat", JSON, True),
        ("chat", JSON, False),
        ("unigram", NUMBERED, True),
    ],
)
def test_any_walk_through_the_masks_closes_its_record(kind, marks, is_dense):
    tokenizer, choose = tokenizer_of(kind), random.Random(0).choice
    constraint, _ = held(
        tokenizer,
        Form(flattened(SCHEMA.root) if marks is NUMBERED else SCHEMA.root, marks, is_dense, tokenizer.find_oovs),
        shown(TEXT),
    )
    for _ in range(5):
        state, ids = constraint.start, []
        while tokenizer.eos_token_id not in ids:
            ids.append(int(choose(constraint.choices(state).allowed.nonzero()[0])))
            state = constraint.step(state, ids[-1])
        written, steps, is_whole = constraint.read(ids)
        assert is_whole and len(steps) == len(list(values_of(written)))
        assert all(value.option or list(value.places) for value in values_of(written))


@pytest.mark.parametrize(
    ("output", "is_allowed"),
    [
        ("名字: 李 | 名字: 李 | 名字: dog", True),
        ("名字: 李 | 名字: 李 | 名字: 李 | 名字: dog", False),
        ("name: cat | name: dog", False),
        ("name: the dog", False),
        ("name: ca", False),
        ("items [ price: 2 ]", False),
        ("items [ price: cat ]", False),
        ("items [ price: 2.50", False),
        ("tags: dog", False),
    ],
)
def test_what_the_form_allows(output, is_allowed):
    tokenizer = tokenizer_of("bytes")
    constraint, _ = held(tokenizer, short_form(SCHEMA), TEXT)
    ids = tokenizer(text_target=output)["input_ids"]
    assert is_accepted(constraint, ids) == is_allowed


@pytest.mark.parametrize(("value", "is_allowed"), [(".NET", True), (", .NET", False), (". SQL", False)])
def test_a_stock_models_value_starts_with_no_punctuation(value, is_allowed):
    tokenizer = tokenizer_of("bytes")
    constraint, _ = held(tokenizer, Form(SCHEMA.root, JSON, False), "Skills. SQL, .NET")
    assert is_accepted(constraint, tokenizer(text_target=f'{{"name": "{value}"}}')["input_ids"]) == is_allowed


def test_a_stock_model_that_gives_every_field_one_value_must_stop():
    tokenizer, schema = tokenizer_of("bytes"), read_schema({"properties": dict.fromkeys("abcde", STRING)})
    constraint, _ = held(tokenizer, Form(schema.root, JSON, False), TEXT)
    for last, goes_on in ("cat", True), ("dog", False):
        output = f'{{"a": "dog", "b": "dog", "c": "dog", "d": "{last}", "e": "met"}}'
        assert is_accepted(constraint, tokenizer(text_target=output)["input_ids"]) == goes_on


def test_a_key_of_json_is_forced_and_named_for_drafting():
    tokenizer = tokenizer_of("chat")
    constraint, _ = held(tokenizer, Form(read_schema({"properties": {"dog": STRING}}).root, JSON, True), TEXT)
    choices = constraint.choices(constraint.after(tokenizer('{"', add_special_tokens=False)["input_ids"]))
    assert choices.allowed.nonzero()[0].tolist() == list(choices.continuing)
    assert len(choices.continuing) == 1
