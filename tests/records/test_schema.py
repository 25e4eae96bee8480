import datetime
import decimal
import enum
import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from pgn_hf.records.schema import pointer, read_schema

STRING = {"type": "string"}


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Item(BaseModel):
    name: str
    price: decimal.Decimal | None = None


class Order(BaseModel):
    buyer: str = Field(alias="买家/~", description="Who\n pays")
    day: datetime.date | None
    count: int = Field(1, ge=1)
    kind: Literal["sale"]
    sizes: set[Size] = set()
    best: Item | None = Field(None, description="The dearest")
    items: list[Item] | None = None


class Tree(BaseModel):
    children: list["Tree"]


def test_a_class_a_dict_a_file_and_a_checkpoints_text_give_the_same_fields(tmp_path):
    (file := tmp_path / "order.json").write_text(json.dumps(Order.model_json_schema()), encoding="utf-8-sig")
    for given in Order, Order.model_json_schema(), file, json.loads(read_schema(Order).json):
        fields = read_schema(given).root.fields
        assert [(pointer(f.path), f.kind, f.is_list, f.required, f.description, f.options) for f in fields] == [
            ("/买家~1~0", "string", False, True, "Who pays", ()),
            ("/day", "date", False, False, "", ()),
            ("/count", "integer", False, False, "", ()),
            ("/kind", "enum", False, True, "", ("sale",)),
            ("/sizes", "enum", True, False, "", ("s", "l")),
            ("/best", "object", False, False, "The dearest", ()),
            ("/items", "object", True, False, "", ()),
        ]
        assert [(leaf.name, leaf.kind) for leaf in fields[-1].leaves()] == [("name", "string"), ("price", "number")]


def test_an_object_may_extend_another():
    base, own = ({"properties": {name: STRING}, "required": [name]} for name in "ab")
    schema = {"$defs": {"base": base}, "allOf": [{"$ref": "#/$defs/base"}, own], "properties": {"c": STRING}}
    assert [(f.name, f.required) for f in read_schema(schema).root.fields] == [("a", True), ("b", True), ("c", False)]
    with pytest.raises(ValueError, match=r"is no object.*properties"):
        read_schema({"name": "string"})


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"type": "boolean"}, "boolean"),
        ({}, "no `type`"),
        (True, "Give it a schema"),
        ({"type": "object"}, "no `properties`"),
        ({"type": "array"}, "`items`"),
        ({"type": "array", "items": {"type": "array", "items": STRING}}, "list of lists"),
        ({"type": "array", "items": STRING, "contains": STRING}, "`contains`"),
        ({"type": "string", "format": "date-time"}, "date-time"),
        ({"type": "string", "pattern": "("}, "broken `pattern`"),
        ({"type": "number", "minimum": "1"}, "`minimum`"),
        ({"type": "string", "enum": ["a", 1]}, "options"),
        ({"enum": []}, "options"),
        ({"anyOf": [STRING, {"properties": {"a": STRING}}]}, "2 types"),
        ({"maxLength": 3, "allOf": [{"type": "string", "maxLength": 2}]}, "both in and beside"),
        ({"$ref": "other.json#/a"}, "lacks"),
        ({"$ref": "#"}, "recursive"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(field, message):
    with pytest.raises(ValueError, match=f"field /outer/inner .*{message}"):
        read_schema({"properties": {"outer": {"properties": {"inner": field}}}})


def test_recursion_and_references_that_multiply_are_refused():
    with pytest.raises(ValueError, match="/children is recursive"):
        read_schema(Tree)
    levels = {str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcdefghij"}} for n in range(7)}
    with pytest.raises(ValueError, match="past the limit"):
        read_schema({"$ref": "#/$defs/0", "$defs": levels | {"7": STRING}})
