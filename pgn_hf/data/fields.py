"""A row's fields as its file has them, so that JSON and Parquet come back with their types and nesting."""

import base64
import json
import math
from collections.abc import Mapping
from decimal import Decimal


class Row(dict[str, object]):
    """A row's cells by column, and the `fields` that they were made from."""

    def __init__(self, cells: Mapping[str, object], fields: Mapping[str, object]) -> None:
        super().__init__(cells)
        self.fields = fields


class Spelled(float):
    """A JSON number that keeps its spelling, so that 3.10 is not read as 3.1."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


DECODER = json.JSONDecoder(parse_float=Spelled, parse_constant=Spelled)


def fields_of(row: Mapping[str, object]) -> Mapping[str, object]:
    return row.fields if isinstance(row, Row) else row


def to_json(value: object) -> str:
    """`json.dumps` would round a long number, and knows no dates or bytes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(str(key))}: {to_json(field)}" for key, field in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Spelled | Decimal):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):  # JSON has no such numbers. NaN is pandas' null.
        value = None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    return json.dumps(value, ensure_ascii=False, default=str)
