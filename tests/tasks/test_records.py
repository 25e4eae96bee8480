import datetime
import re
from functools import cache
from typing import Literal

import pytest
import tiny
import tiny_chat
import torch
from pydantic import BaseModel, Field
from transformers import LogitsProcessor, pipeline

from pgn_hf import add_copy_head, build_word_tokenizer
from pgn_hf.records.form import short_form
from pgn_hf.records.schema import read_schema

pytestmark = pytest.mark.filterwarnings("ignore:.* of .* (records|outputs) ")


class Pet(BaseModel):
    name: str | None = None
    age: int | None = Field(None, ge=2)


class Visit(BaseModel):
    who: str | None = Field(None, alias='名/"~', description="{context} {0} <|end|>")
    day: datetime.date | None = None
    pets: list[Pet] = Field([], max_length=2)
    kinds: list[Literal["cat", "dog"]] = []


TEXTS = ["THE CAT\nmet 李 (3) on 2020-03-04 <|end|>", " ", "a dog, 1"]


@cache
def extractor(kind, is_trained):
    torch.manual_seed(0)
    if kind == "lstm":
        words = build_word_tokenizer([*tiny.WORDS, *short_form(read_schema(Visit)).words])
        model, tokenizer = add_copy_head(*tiny.lstm(words, std=0.5))
    else:
        model, tokenizer = tiny_chat.wrapped(max_position_embeddings=2048) if kind == "chat" else tiny.wrapped(kind)
    if is_trained:
        model.config.record_schema, model.config.max_target_length = read_schema(Visit).json, 8
    return pipeline("pointer-extraction", model=model, tokenizer=tokenizer, threshold=0, language="en")


class Writes(LogitsProcessor):
    """Makes a model write a text, if its constraint lets it."""

    def __init__(self, tokenizer, text):
        self.ids = tokenizer(text_target=text)["input_ids"]
        self.ids += [tokenizer.eos_token_id]

    def __call__(self, input_ids, scores):
        scores = scores.clone()
        scores[:, self.ids[min(input_ids.shape[1], len(self.ids)) - 1]] += 1000
        return scores


@pytest.mark.parametrize(
    ("kind", "is_trained"), [("t5", False), ("chat", False), ("t5", True), ("lstm", True), ("chat", True)]
)
def test_whatever_a_model_writes_the_record_validates_and_its_values_are_spans(kind, is_trained):
    results = extractor(kind, is_trained)(context=TEXTS, schema=Visit, max_new_tokens=150)
    assert results[1] == {
        "record": {'名/"~': None, "day": None, "pets": [], "kinds": []},
        "spans": {},
        "scores": {},
        "notes": [],
    }
    assert results[0]["scores"] or results[2]["scores"]
    for text, result in zip(TEXTS, results, strict=True):
        Visit.model_validate(result["record"])
        for pointer, (start, end) in result["spans"].items():
            value = result["record"]
            for step in pointer.split("/")[1:]:
                value = value[int(step) if step.isdigit() else step.replace("~1", "/").replace("~0", "~")]
            assert 0 <= result["scores"][pointer] <= 1
            assert text[start:end] == value or (isinstance(value, int) and value == int(text[start:end]))


def test_json_may_have_a_number_or_a_date_in_its_plain_form_and_a_cut_has_a_note():
    extract, text = extractor("chat", False), "ADA paid 1.250,00 € on 4 March 2020"
    fields = {"who": {"type": "string"}, "sum": {"type": "number"}, "on": {"type": "string", "format": "date"}}
    writes = Writes(extract.tokenizer, '{"who": "Ada", "sum": 1250.0, "on": "2020-03-04"}')
    options = {"context": text, "schema": {"properties": fields}, "logits_processor": [writes]}
    result = extract(**options)
    assert result["record"] == {"who": "ADA", "sum": 1250.0, "on": "2020-03-04"}
    assert (result["spans"], result["notes"]) == ({"/who": [0, 3], "/sum": [9, 17], "/on": [23, 35]}, [])
    result = extract(**options, max_new_tokens=len(writes.ids) - 6)
    assert result["record"] == {"who": "ADA", "sum": 1250.0, "on": None}
    assert [note["kind"] for note in result["notes"]] == ["output_cut"]


def test_a_long_text_is_read_whole_and_each_mention_is_listed_once():
    extract, text = extractor("chat", True), "A cat sat on the mat. It met Rex. " * 6
    writes = Writes(extract.tokenizer, "pets [ name: Rex ] | pets [ name: Rex ]")
    asked = {"properties": {"pets": {"type": "array", "items": {"properties": {"name": {"type": "string"}}}}}}
    done = []
    (result,) = extract.stream(
        [text], schema=asked, logits_processor=[writes], max_source_length=56, on_batch=done.append
    )
    assert list(result["spans"].values()) == [list(found.span()) for found in re.finditer("Rex", text)]
    assert sum(done) == 1


@pytest.mark.parametrize("kind", ["t5", "chat"])
def test_descriptions_and_examples_reach_the_prompt_as_text(kind):
    examples = [{"source": "Rex is 3 {}", "record": Visit(pets=[Pet(name="rex", age=3)])}]
    frame = extractor(kind, False).settings(schema=Visit, examples=examples).task["plan"].frame
    prompt = frame.text + "".join(content for _, content in frame.history)
    assert "{context} {0} <|end|>" in prompt and "Rex is 3 {}" in prompt
    assert ('[{"name": "Rex", "age": "3"}]' if kind == "chat" else "A: 1. unknown 2. unknown 3. Rex 4. 3") in prompt


@pytest.mark.parametrize(
    ("is_trained", "arguments", "message"),
    [
        (False, {"question": "a", "context": "b", "schema": Visit}, "takes no question"),
        (False, {"context": ["a", None], "schema": Visit}, "Context 2 is None"),
        (
            False,
            {"context": "a", "schema": Visit, "examples": [{"source": "a", "record": {"b": 1}}]},
            "Example 1: .* /b",
        ),
        (False, {"question": "a", "context": "b", "examples": []}, "Pass a `schema`"),
        (True, {"context": "a", "schema": Pet}, "not trained on the field /name"),
    ],
)
def test_bad_arguments(is_trained, arguments, message):
    with pytest.raises(ValueError, match=message):
        extractor("t5", is_trained)(**arguments)
