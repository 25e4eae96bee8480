import json

import pandas as pd
import pytest

from pgn_hf.data.labelled import LabelledTable, read_labelled
from pgn_hf.data.reader import read_rows
from pgn_hf.records.schema import read_schema

TEXT = {"type": "string"}
FIELDS = {
    "title": TEXT,
    "total": {"type": "number"},
    "buyer": {"type": "object", "properties": {"name": TEXT}},
    "items": {"type": "array", "items": {"type": "object", "properties": {"name": TEXT}}},
}
SCHEMA = read_schema({"type": "object", "properties": FIELDS})
SOURCES = ["Ann, 007 tea\n9,50", "no sale"]
FULL = {"title": "007", "total": "9.5", "buyer": {"name": "Ann"}, "items": [{"name": "tea"}]}
CELLS = {"Title": ["007", None], "total": ["9.5", None], "buyer.name": ["Ann", None]}
CELLS["items"] = [json.dumps(FULL["items"]), None]
LAYOUTS = {
    "objects.jsonl": {"record": [FULL, {}]},
    "cells.csv": {"record": [json.dumps(FULL), ""]},
    "columns.csv": CELLS,
    "columns.xlsx": CELLS | {"notes": ["a note that is far longer than any of the texts are, and has words", ""]},
    "columns.parquet": {name: [value, None] for name, value in FULL.items()},
    "columns.jsonl": {name: [value, None] for name, value in FULL.items()},
    "prefixed.csv": {"title": ["of the page"] * 2} | {f"record.{name}": cells for name, cells in CELLS.items()},
}


def written(path, columns):
    frame = pd.DataFrame({"content": SOURCES} | columns)
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_records(tmp_path, name):
    pairs = read_labelled(written(tmp_path / name, LAYOUTS[name]), SCHEMA).pairs()
    assert pairs["source"][:] == SOURCES
    assert list(map(json.loads, pairs["target"])) == [FULL, {}]


def test_nan_is_no_label(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"source": "a", "record": {"title": NaN, "buyer": {"name": NaN}}}')
    assert json.loads(read_labelled(path, SCHEMA).pairs()[0]["target"]) == {"title": None, "buyer": {"name": None}}


def test_a_table_that_was_extracted_from_twice_has_its_groups_oldest_first(tmp_path):
    columns = {"record_2.title": ["c", ""], "title": ["a", ""], "record.title": ["b", ""]}
    table = LabelledTable(written(tmp_path / "rows.csv", columns), SCHEMA)
    with pytest.warns(UserWarning, match="has no column 'total', 'buyer.name', 'items.name'"):
        assert [json.loads(table.rows(group).pairs()[0]["target"])["title"] for group in table.groups] == list("abc")


@pytest.mark.filterwarnings("ignore:.*has no column")
def test_labels_are_never_taken_from_a_models_records_by_mistake(tmp_path):
    path = written(tmp_path / "rows.csv", {"title": ["a", ""], "record.title": ["b", ""], "notes": ["", ""]})
    with pytest.raises(ValueError, match="Give `target_column` one of 'title', 'record'"):
        LabelledTable(path, SCHEMA).labels()
    for column, label in ("title", "a"), ("record", "b"):
        assert json.loads(LabelledTable(path, SCHEMA, column).labels().pairs()[0]["target"]) == {"title": label}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"record": ["{}", "{'title': 'x'}"]}, "data row 2: 'record' is .* not JSON"),
        ({"record": ['{"titel": "x"}', ""]}, "data row 1: The schema has no field /titel"),
        ({"record": ["[]", ""]}, "data row 1: The record is .* must be an object"),
        (CELLS | {"items": ["tea", ""]}, "data row 1: 'items' is 'tea', which is not JSON"),
        ({"labels": ["{}", "{}"]}, "has no records: its columns are 'content', 'labels'"),
    ],
)
def test_a_bad_record_is_refused_with_its_row(tmp_path, columns, message):
    with pytest.raises(ValueError, match=message):
        read_labelled(written(tmp_path / "rows.csv", columns), SCHEMA)


def test_records_without_a_schema_ask_for_one(tmp_path):
    with pytest.raises(ValueError, match="Give their `schema`"):
        read_rows(written(tmp_path / "rows.jsonl", LAYOUTS["objects.jsonl"]), need_target=True)
