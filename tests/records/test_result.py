import pytest
from pydantic import BaseModel, field_validator, model_validator

from pgn_hf.records.entries import Entry
from pgn_hf.records.flat import flattened, nested
from pgn_hf.records.placing import place
from pgn_hf.records.result import result_of
from pgn_hf.records.schema import read_schema
from pgn_hf.text.values import read_values

STRING = {"type": "string"}
NAMES = {"type": "array", "items": STRING}
TEXT = "Ada Lind paid Bo 2.5 for tea, and Cy 1.250 for jam. Bo left."


def value(field, written, score=1.0, window=(0, 60)):
    start = TEXT.index(written)
    return Entry(field, span=(start, start + len(written)), score=score, window=window)


def result(schema, entries, threshold=0):
    values = {kind: {each.span: each for each in read_values(TEXT, kind)} for kind in ("number", "integer")}
    found = result_of(schema, TEXT, entries, values, threshold)
    return found | {"kinds": [note["kind"] for note in found["notes"]]}


def schema_of(**fields):
    schema = read_schema({"properties": fields})
    return schema, *schema.root.fields


@pytest.mark.parametrize(
    ("field", "written", "expected", "kinds"),
    [
        ({"type": "number", "multipleOf": 0.1, "minimum": 2.5}, ["2.5"], 2.5, []),
        ({"type": "number", "exclusiveMaximum": 2.5}, ["2.5"], None, ["invalid"]),
        ({"type": "integer"}, ["2.5"], None, ["invalid"]),
        ({"type": "number"}, ["1.250"], 1.25, ["ambiguous"]),
        ({"type": "string", "pattern": r"^\p{Lu}"}, ["tea", "Bo"], "Bo", ["invalid"]),
        ({"type": "string", "format": "email"}, ["tea"], None, ["invalid"]),
        (NAMES, ["Cy", "Bo", "Cy"], ["Bo", "Cy"], []),
        (NAMES, [], [], []),
        (NAMES | {"maxItems": 1}, ["Bo", "Cy"], ["Bo"], ["invalid"]),
        (NAMES | {"minItems": 2}, ["Bo"], None, ["invalid"]),
    ],
)
def test_a_value_satisfies_its_field_or_is_left_out_with_a_note(field, written, expected, kinds):
    schema, only = schema_of(a=field)
    found = result(schema, [value(only, each) for each in written])
    assert (found["record"], found["kinds"]) == ({"a": expected}, kinds)


def test_a_class_own_validators_hold_and_a_required_field_has_a_note():
    class Payment(BaseModel):
        payer: str
        payee: str | None = None

        @field_validator("payer", "payee")
        @classmethod
        def has_two_words(cls, name):
            assert " " in name.strip()
            return name

        @model_validator(mode="after")
        def has_one_party(self):
            assert not self.payee
            return self

    schema = read_schema(Payment)
    payer, payee = schema.root.fields
    found = result(schema, [value(payer, "Ada Lind"), value(payee, "Bo left", 0.5)])
    assert (found["record"], found["kinds"]) == ({"payer": "Ada Lind", "payee": None}, ["invalid"])
    found = result(schema, [value(payer, "Bo")])
    assert (found["record"], found["kinds"]) == ({"payer": None, "payee": None}, ["invalid", "missing"])


def test_a_validator_runs_beside_a_none_and_may_count_on_a_value_that_is_missing():
    class Payment(BaseModel):
        payer: str
        payee: str = ""
        bank: str | None

        @field_validator("payee")
        @classmethod
        def is_another(cls, name, info):
            assert name != info.data["payer"]
            return name

        @model_validator(mode="after")
        def is_shorter(self):
            assert len(self.payee) < len(self.payer)
            return self

    schema = read_schema(Payment)
    payer, payee, _ = schema.root.fields
    assert result(schema, [value(payee, "Bo")])["record"] == {"payer": None, "payee": "Bo", "bank": None}
    assert result(schema, [value(payer, "Bo"), value(payee, "Ada", 0.5)])["record"]["payee"] is None


@pytest.mark.parametrize(("score", "second"), [(0.5, None), (0.9, "Bo")])
def test_two_fields_share_a_span_only_if_the_model_insists(score, second):
    schema, a, b = schema_of(a=STRING, b=STRING)
    assert result(schema, [value(b, "Bo", score), value(a, "Bo")])["record"] == {"a": "Bo", "b": second}


def test_repeated_mentions_take_their_own_places_and_one_value_follows_the_pointer():
    schema, names, unique = schema_of(names=NAMES, unique=NAMES | {"uniqueItems": True})
    places = [(14, 16), (52, 54)]
    entries = [Entry(names, places=places) for _ in range(3)]
    place(entries, TEXT)
    assert result(schema, entries)["spans"] == {"/names/0": [14, 16], "/names/1": [52, 54]}
    assert result(schema, [Entry(unique, span=span) for span in places])["record"]["unique"] == ["Bo"]
    place([pointed := Entry(names, places=places, weights=[0.1, 0.6])], TEXT)
    assert pointed.span == (52, 54)


def test_windows_are_merged():
    item = {"properties": {"who": STRING, "what": STRING}}
    schema, payer, items = schema_of(payer=STRING, items={"type": "array", "items": item})
    (who, what), first, second = items.fields, (0, 37), (4, len(TEXT))
    entries = [
        value(payer, "Lind", 0.9, second),
        value(payer, "Ada Lind", 0.6, first),
        value(payer, "left", 0.7, second),
        Entry(items, entries=[value(who, "Cy", window=second), value(what, "jam", window=second)], window=second),
        Entry(items, entries=[value(who, "Bo", window=second), value(what, "for", 0.5, second)], window=second),
        Entry(items, entries=[value(who, "Bo", window=first), value(what, "tea", window=first)], window=first),
        Entry(items, entries=[value(who, "Cy", window=first)], window=first),
    ]
    found = result(schema, entries)
    assert found["record"] == {
        "payer": "Ada Lind",
        "items": [{"who": "Bo", "what": "tea"}, {"who": "Cy", "what": "jam"}],
    }
    assert found["scores"]["/payer"] == 0.9 and found["spans"]["/items/1/what"] == [47, 50]
    assert result(schema, entries, threshold=0.95)["record"]["payer"] is None


def test_windows_that_share_an_inner_item_have_one_outer_item():
    inner = {"type": "array", "items": {"properties": {"who": STRING}}}
    schema, groups = schema_of(groups={"type": "array", "items": {"properties": {"people": inner}}})
    (people,) = groups.fields

    def group(names, window):
        members = [Entry(people, entries=[value(people.fields[0], name, window=window)]) for name in names]
        return Entry(groups, entries=members, window=window)

    found = result(schema, [group(["Ada", "Bo"], (0, 20)), group(["Bo", "Cy"], (10, 60))])
    assert found["record"] == {"groups": [{"people": [{"who": "Ada"}, {"who": "Bo"}, {"who": "Cy"}]}]}


def test_flat_answers_are_nested_by_their_places():
    schema, _ = schema_of(items={"type": "array", "items": {"properties": {"what": STRING, "who": STRING}}})
    what, who = flattened(schema.root).fields
    values = [value(what, "tea"), value(what, "jam"), value(who, "Bo"), value(who, "Cy")]
    entries = nested(schema.root, [*values, value(who, "for", 0.05), value(who, "jam", 0.5)], threshold=0.1)
    assert result(schema, entries)["record"] == {"items": [{"what": "tea", "who": "Bo"}, {"what": "jam", "who": "Cy"}]}
