import random

import pytest

from pgn_hf.records.entries import leaves
from pgn_hf.records.form import short_form, shown
from pgn_hf.records.labels import find_labels, missing, within
from pgn_hf.records.schema import read_schema

STRING = {"type": "string"}
ITEM = {"properties": {"name": STRING, "count": {"type": "integer"}, "price": {"type": "number"}}}
SCHEMA = read_schema(
    {
        "properties": {
            "tags": {"type": "array", "items": {"enum": ["to_go", "外卖"]}},
            "shopName": STRING,
            "日期": {"type": "string", "format": "date"},
            "items": {"type": "array", "items": ITEM},
            "guests": {"type": "array", "items": STRING},
        }
    }
)
TEXT = "İDA  CAFE\nGMBH\n3. März 2020\n1 x Green tea 2,50\n1 x Coffee 2,50\nAnna, Annabel, Anna"
RECORD = {
    "tags": ["To_Go", "外卖"],
    "guests": ["Anna", "Anna", "Nobody"],
    "items": [{"name": "Coffee", "count": 1, "price": 2.5}, {"name": "green tea", "count": "1", "price": "2.5"}],
    "日期": "2020-03-03",
    "shopName": "İda Cafe GmbH",
}


def test_the_short_form_stays_as_checkpoints_have_learnt_it():
    entries, form = find_labels(SCHEMA, TEXT, RECORD), short_form(SCHEMA, lambda label: not label.isascii())
    target = form.write(within(entries, (0, len(TEXT))), shown(TEXT))
    assert target == (
        "shop Name: ida cafe gmbh | field 3: 3. März 2020 | items [ count: 1 | name: Green tea | price: 2,50 ] | "
        "items [ count: 1 | name: Coffee | price: 2,50 ] | guests: Anna | guests: Anna | tags: to go | tags: option 2"
    )
    assert sorted(leaf.span[0] for leaf in leaves(entries) if leaf.span) == [0, 15, 28, 32, 42, 47, 51, 58, 63, 78]
    assert [leaf.value for leaf in missing(entries)] == ["Nobody"]
    assert form.write(within(entries, (47, 62)), TEXT).startswith("items [ count: 1 | name: Coffee | price: 2,50 ] | t")
    assert form.write([], TEXT) == "none"


@pytest.mark.parametrize("row", ["{name}\t{count}\t{price}", "{number} {name}   {count}   {price}   {price}"])
def test_an_items_labels_are_found_in_one_row_of_a_table_that_repeats_them(row):
    pick = random.Random(0).choice
    items = [
        {"name": pick(["tea", "hot chocolate"]), "count": pick([1, 2]), "price": pick([2.5, 9.5])} for _ in range(12)
    ]
    text = "\n".join(row.format(number=number, **item) for number, item in enumerate(items))
    found = find_labels(SCHEMA, text, {"items": items[::-1]})
    rows = [{text.count("\n", 0, leaf.span[0]) for leaf in item.entries} for item in found]
    assert sorted(map(sorted, rows)) == [[number] for number in range(12)]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"shop": "a"}, "no field /shop"),
        ({"tags": ["x"]}, "one of"),
        ({"items": ["a"]}, "object"),
        ({"日期": [1]}, "one date"),
    ],
)
def test_a_label_that_the_schema_has_no_place_for_is_an_error(record, message):
    with pytest.raises(ValueError, match=message):
        find_labels(SCHEMA, TEXT, record)
