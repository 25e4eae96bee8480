"""A row's fields as text, and as its file has them, so that JSON and Parquet come back with their types and nesting."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal

from .columns import Record
from .text import MAX_ROW_CHARACTERS, too_long

MAX_COLUMNS = 1_000
FIELDS = "<fields as JSON>"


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


class Formula(str):
    """A workbook's formula that has no stored result."""


DECODER = json.JSONDecoder(parse_float=Spelled, parse_constant=Spelled)


_NOT_TEXT: dict[type, str] = {
    list: "a list, which could be sentences or alternatives. Give each row one string.",
    dict: "an object. Name a field inside it with a dot.",
    bytes: "bytes. Give each row a string.",
    Formula: "a formula with no stored result. Open the file in a spreadsheet and save it.",
}


def as_text(records: Iterator[Record], not_text: dict[str, str], keep_fields: bool) -> Iterator[dict[str, str]]:
    """Each record's cells, in all columns so far. With `keep_fields`, the column `FIELDS` has the record as JSON.

    `not_text` gets the columns that can't be a source or a target, each with the reason.
    """
    row: dict[str, str] = {}
    for place, values in records:
        row, texts = dict.fromkeys(row, ""), ""
        try:
            for column, value in flat(values):
                if type(value) in _NOT_TEXT:
                    not_text.setdefault(column, f"{place}: {column!r} holds {_NOT_TEXT[type(value)]}")
                if not isinstance(value, dict):
                    row[column] = cell = value if isinstance(value, str) else _cell(value)
                    texts += "" if isinstance(value, bytes) else cell
            (texts + "".join(row)).encode()
            row |= {FIELDS: to_json(values)} if keep_fields else {}
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            raise ValueError(f"{place}: {half} is half of a character, such as a cut emoji. Remove it.") from None
        except RecursionError:
            raise ValueError(f"{place}: the row is nested too deeply.") from None
        if len(texts) > MAX_ROW_CHARACTERS:
            raise too_long(place)
        if len(row) > MAX_COLUMNS + keep_fields:
            raise ValueError(f"{place}: over the limit of {MAX_COLUMNS:,} columns. Give each text a row of its own.")
        yield row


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


def flat(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        yield prefix + key, value
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{key}.")


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas writes a missing value as NaN.
        return ""
    return to_json(value).strip('"') if isinstance(value, list | bool | bytes) else str(value)
