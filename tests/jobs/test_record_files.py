"""Records over files. The pipeline's results are scripted where a test needs values of every shape."""

import csv
import json
from pathlib import Path

import pytest
import tiny
from transformers import pipeline

from pgn_hf.cli import main
from pgn_hf.data.labelled import read_labelled
from pgn_hf.records.schema import read_schema
from pgn_hf.tasks import extraction
from pgn_hf.training.record_metrics import pairs_of

TEXT = {"type": "string"}
PERSON = {"type": "object", "properties": {"name": TEXT}}
FIELDS = {"sum": TEXT, "buyer": PERSON, "tags": {"type": "array", "items": TEXT}}
SCHEMA = {"type": "object", "properties": FIELDS | {"guests": {"type": "array", "items": PERSON}}}
RECORDS = {
    "=1+1 by 李, [a] b": {"sum": "=1+1", "buyer": {"name": "李"}, "tags": ["[a]", "b"], "guests": [{"name": "李"}]},
    '"a" cat': {"sum": '"a"', "buyer": None, "tags": [], "guests": []},
    "a dog": {"sum": None, "buyer": None, "tags": [], "guests": []},
}
COLUMNS = ["sum", "buyer.name", "tags", "guests"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def extract():
    model, tokenizer = tiny.wrapped(max_source_length=512, max_oovs=64)
    return pipeline("pointer-extraction", model, tokenizer=tokenizer)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("schema.json").write_text(json.dumps(SCHEMA))
    write("in.csv", ["text"], *([text] for text in RECORDS))


@pytest.fixture
def calls(monkeypatch):
    """The settings of each scripted call."""

    def scripted(generator, texts, settings, on_batch):
        calls.append(settings)
        return ({"record": RECORDS[text], "spans": {}, "scores": {}, "notes": []} for text in texts)

    calls = []
    monkeypatch.setattr(extraction, "extract_records", scripted)
    return calls


def write(path, *rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def table(path):
    return list(csv.reader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def read_back(path):
    rows = read_labelled(path, read_schema(SCHEMA)).pairs()
    return {row["source"]: pairs_of(json.loads(row["target"])) for row in rows}


def test_a_table_has_a_column_a_field_and_no_formula(extract, calls):
    extract.file("in.csv", "out.csv", schema="schema.json")
    assert table("out.csv") == [
        ["text", *COLUMNS, "notes"],
        ["'=1+1 by 李, [a] b", "'=1+1", "李", '["[a]", "b"]', '[{"name": "李"}]', ""],
        ['"a" cat', '"a"', "", "", "", ""],
        ["a dog", "", "", "", "", ""],
    ]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl", ".json"])
@pytest.mark.parametrize("own", ["id", "Sum", "record.sum", "notes"])
def test_every_output_is_read_back_whatever_columns_the_input_has(extract, calls, suffix, own):
    write("in.csv", ["text", own], *([text, "mine"] for text in RECORDS))
    extract.file("in.csv", f"out{suffix}", schema=SCHEMA)
    assert read_back(f"out{suffix}") == {text: pairs_of(record) for text, record in RECORDS.items()}


@pytest.mark.parametrize(("own", "prefix"), [("SUM", "record."), ("buyer", "record."), ("record.sum", "record_2.")])
def test_the_inputs_own_columns_stay(extract, calls, own, prefix):
    write("in.csv", ["text", own], ["a dog", "mine"])
    extract.file("in.csv", "out.csv", schema=SCHEMA)
    header, row = table("out.csv")
    assert (header, row[1]) == (["text", own, *(prefix + name for name in COLUMNS), "notes"], "mine")


def test_a_table_of_documents_has_their_texts(extract, calls):
    Path("a.txt").write_text("a dog")
    extract.file(["a.txt"], "out.xlsx", schema=SCHEMA)
    assert list(read_back("out.xlsx")) == ["a dog"]


def test_examples_come_from_a_table_and_resuming_notices_a_change_in_either_file(extract, calls):
    write("few.csv", ["source", "sum"], ["pay 17 now", "17"])
    options = {"schema": "schema.json", "examples": "few.csv", "source_columns": "text", "resume": True}
    extract.file("in.csv", "out.csv", **options)
    assert "pay 17 now" in calls[0].task["plan"].frame.text
    Path("schema.json").write_text(json.dumps(SCHEMA, indent=2))
    extract.file("in.csv", "out.csv", **options)
    assert len(calls) == 1
    write("few.csv", ["source", "sum"], ["pay 17 now", "18"])
    Path("schema.json").write_text(json.dumps(SCHEMA | {"required": ["sum"]}))
    with (
        pytest.raises(ValueError, match=r"differed in `schema` .*, `examples`"),
        pytest.warns(UserWarning, match="row 1: the text lacks '18'"),
    ):
        extract.file("in.csv", "out.csv", **options)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.csv", {}, "not trained on records"),
        ("out.csv", {"schema": SCHEMA, "question": "Who?"}, "Give one of"),
        ("out.csv", {"examples": "in.csv"}, "records of a `schema`"),
        ("out.csv", {"schema": {"properties": FIELDS | {"buyer.name": TEXT}}}, "would be the column 'buyer.name'"),
        ("schema.json", {"schema": "schema.json", "overwrite": True}, "is the input file"),
    ],
)
def test_a_refusal_writes_nothing(extract, calls, output, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        extract.file("in.csv", output, **options)
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "schema.json"]


def test_evaluate_scores_our_columns_and_not_the_labels_beside_them(extract, calls, capsys):
    write("in.csv", ["text", "sum"], *([text, text.split()[0]] for text in RECORDS))
    extract.file("in.csv", "out.xlsx", schema=SCHEMA)
    assert main(["evaluate", "--input=in.csv", "--predictions=out.xlsx", "--schema=schema.json"]) == 0
    scores = json.loads(capsys.readouterr().out)["fields"]["sum"]
    assert (scores["precision"], scores["recall"]) == (100, 66.67)


def test_the_commands_use_a_checkpoints_own_schema(capsys):
    model, tokenizer = tiny.wrapped(max_oovs=64)
    model.config.record_schema = json.dumps({"properties": {"cat": TEXT, "dog": TEXT}})
    extract = pipeline("pointer-extraction", model, tokenizer=tokenizer, min_new_tokens=6)
    extract.save_pretrained("model")
    flags = ["--model=model", "--min-new-tokens=6", text := "the dog met a cat"]
    expected = extract(context=text)
    assert main(["extract", *flags]) == main(["explain", *flags, "--output=page.html"]) == 0
    assert json.loads(capsys.readouterr().out) == expected["record"]
    assert Path("page.html").read_text(encoding="utf-8").count('class="closes"') == len(expected["spans"]) > 0
