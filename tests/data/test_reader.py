import argparse
import csv
import datetime
import io
import json
import tempfile
import warnings

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgn_hf.cli import data_flags
from pgn_hf.data.reader import read_rows
from pgn_hf.data.text import MAX_ROW_CHARACTERS

ROWS = [["北京是中国的首都，也是一座历史名城。", "N/A"], ["None", "0042"], ["Łódź", "3.10"]]
PAIRS = [{"source": source, "target": target} for source, target in ROWS]
CSV = "source,target\n" + "".join(",".join(row) + "\n" for row in ROWS)
JSONL = "".join(json.dumps(pair) + "\n" for pair in PAIRS)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(tmp_path / name, **options)

    return read


def cells(rows):
    return [list(pair.values()) for pair in rows.pairs()]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                value, shown = value if isinstance(value, tuple) else (value, None)
                cell = sheet.cell(number, column, value)
                cell.number_format = shown or cell.number_format
    book.save(file)
    return file.getvalue()


def parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


ALIKE = {
    "plain.CSV": CSV,
    "bom.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "gb.csv": CSV.encode("gb18030"),
    "semicolons.csv": CSV.replace(",", ";"),
    "sep.csv": "sep=^\n" + CSV.replace(",", "^"),
    "empty-rows.csv": "\n" + CSV.replace("\n", ",\n,,\n \n"),
    "spaces.csv": CSV.replace("source,target", " Source ,TARGET").replace(",", ", "),
    "plain.tsv": CSV.replace(",", "\t"),
    "excel-unicode.txt": CSV.replace(",", "\t").encode("utf-16"),
    "plain.jsonl": JSONL + "\n",
    "lines.json": JSONL,
    "piped": JSONL,
    "number.jsonl": JSONL.replace('"3.10"', "3.10"),
    "list.JSON": json.dumps(PAIRS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"version": "1", "data": PAIRS, "count": 3}),
    "plain.parquet": parquet(PAIRS),
    "plain.xlsx": workbook(notes=[["Read me"]], data=[[], [None, "正 文", "摘要"], *([None, *row] for row in ROWS)]),
}


@pytest.mark.parametrize("name", ALIKE)
def test_files_read_alike(read, name):
    with warnings.catch_warnings(action="error", category=UserWarning):
        rows = read(name, ALIKE[name], need_target=True)
    assert rows.pairs().to_list() == PAIRS
    assert rows.table.num_columns == 2


@pytest.mark.parametrize("title", ["My data, 2024\n\n", "Text\n", "Source,a newspaper\n"])
def test_a_title_above_the_header(read, title):
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert cells(read("a.csv", title + CSV)) == ROWS


@pytest.mark.parametrize(
    ("header", "options", "expected"),
    [
        ("id,Article,Highlights", {}, (("Article",), "Highlights")),
        ("title,content", {}, (("content",), "title")),
        ("source,text,title,summary", {}, (("text",), "summary")),
        ("正文,标题", {}, (("正文",), "标题")),
        ("id,text", {}, (("text",), None)),
        ("title,body", {"source_columns": ["title", "body"]}, (("title", "body"), None)),
        ("Long Text,b", {"source_columns": ["long_text"], "target_column": "B"}, (("Long Text",), "b")),
    ],
)
def test_columns(read, header, options, expected):
    rows = read("a.csv", f"{header}\n{','.join('x' for _ in header.split(','))}", **options)
    assert (rows.source_columns, rows.target_column) == expected


def test_flags_join_columns_and_empty_sides_stay(read):
    parser = argparse.ArgumentParser()
    data_flags.add_column_flags(parser)
    data_flags.add_encoding_flag(parser)
    data_flags.add_dataset_flags(parser)
    flags = parser.parse_args(["--source-column", "b", "--source-column", "a", "--target-column", "c"])
    rows = read("a.csv", "a,b,c\n1,2,3\n4,,\n,,5\n", **data_flags.reader_options(flags))
    assert cells(rows) == [["2 1", "3"], ["4", ""], ["", "5"]]


def test_columns_with_no_name_or_the_same_name_are_kept(read):
    rows = read("a.csv", ",text,note,note,\n0,a,b,c,\n")
    assert rows.table.to_list() == [{"column_1": "0", "text": "a", "note": "b", "note_2": "c"}]


@pytest.mark.parametrize(
    "rows",
    [
        [['"He said', "a"], ["b", "c"]],
        [['"Hi" she said', 'a 5" nail']],
        [["a", '"open'], ["b", 'shut"']],
        [['"open', 'shut"']],
        [['"Hamlet"', "a play"]],
    ],
)
def test_bare_quotes_in_a_tsv(read, rows):
    assert cells(read("a.tsv", "source\ttarget\n" + "\n\n".join(map("\t".join, rows)))) == rows


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(*[st.text('a好,;" \n').map("<{}>".format)] * 2), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_csv_writes_comes_back(read, rows, separator, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("source", "target"), *rows])
    assert cells(read("a.csv", file.getvalue())) == [list(row) for row in rows]


def test_short_rows_are_padded_only_on_request(read):
    assert cells(read("a.csv", "source,target\na\n", pad_rows=True)) == [["a", ""]]
    assert cells(read("a.csv", "source,target,,\na,b\n")) == [["a", "b"]]


def test_json_values_become_text(read):
    rows = read("a.jsonl", '{"text": null, "n": 1e3, "ok": true, "in": {"en": "x"}, "all": [1, "好"], "no": NaN}')
    assert rows.table[0] == {"text": "", "n": "1e3", "ok": "true", "in.en": "x", "all": '[1, "好"]', "no": ""}


def test_a_long_json_list_on_one_line_with_a_late_key(read):
    rows = (
        [{"source": f"{number} " + "x" * 30_000} for number in range(120)]
        + [{"source": "c"}] * 300
        + [{"source": "a", "target": "b"}]
    )
    assert read("a.json", json.dumps(rows)).table.to_list() == [{"target": ""} | row for row in rows]


def test_a_long_csv_cell(read):
    assert cells(read("a.csv", f'text\n"{"x" * 200_000}"\n')) == [["x" * 200_000]]


def test_workbook_cells_are_what_their_author_sees(read):
    values = [(42, "0000"), (0.15, "0.00\\ %"), 7, datetime.date(2024, 1, 2), True]
    rows = read("a.xlsx", workbook(data=[["text", "sum"], *([value, "=1+1"] for value in values)]))
    assert list(rows.pairs()["source"]) == ["0042", "15.00 %", "7", "2024-01-02", "TRUE"]
    assert rows.table[0]["sum"] == "=1+1"


SHEETS = workbook(train=[["text"], ["a"]], test=[["text"], ["b"]])


def test_a_sheet_by_name(read):
    assert cells(read("a.xlsx", SHEETS, sheet="test")) == [["b"]]


def test_plain_text_keeps_every_line(read):
    assert cells(read("a.txt", 'text\n\n"a", b\tc\n\n')) == [["text"], [""], ['"a", b\tc'], [""]]


def test_aligned_files(read, tmp_path):
    (tmp_path / "a.tgt").write_text("1\n2\n\n\n")
    assert cells(read("a.src", "a\n\nc\n", target_path=tmp_path / "a.tgt")) == [["a", "1"], ["", "2"], ["c", ""]]
    with pytest.raises(ValueError, match=r"has 1 lines and .*a\.tgt has 4"):
        read("a.src", "a\n", target_path=tmp_path / "a.tgt")


def test_a_data_set_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "pairs"
    folder.mkdir()
    (folder / "train.parquet").write_bytes(parquet([{"translation": {"en": "train", "zh": "训练"}}] * 2))
    (folder / "test.parquet").write_bytes(parquet([{"translation": {"en": "test", "zh": "测试"}}]))
    options = {"dataset": str(folder), "source_columns": ["translation.en"], "target_column": "translation.zh"}
    assert cells(read_rows(split="train[:1]", **options)) == [["train", "训练"]]
    rows = read_rows(**options)
    assert (cells(rows), rows.name) == ([["test", "测试"]], f"{folder} (test)")
    with pytest.raises(ValueError, match=r"(?s)dev.*train.*`split`"):
        read_rows(split="dev", **options)

    (folder := tmp_path / "texts").mkdir()
    (folder / "test.csv").write_text("source,target\nN/A,0042\nNone,3.10\n")
    assert cells(read_rows(dataset=str(folder))) == [["N/A", "0042"], ["None", "3.10"]]


LONG = "x" * (MAX_ROW_CHARACTERS + 1)
BAD = {
    "unknown.csv": ("My title\nq,a\n1,2\ntext,4\n", {}, "columns are 'q', 'a'.*`source_columns`"),
    "unsure.csv": ("source,text\n1,2\n", {}, "any of 'source', 'text'.*`source_columns`"),
    "no-target.csv": ("text,a\n1,2\n", {"need_target": True}, "columns are 'text', 'a'.*`target_column`"),
    "typo.jsonl": (JSONL, {"target_column": "trget"}, "no column 'trget'.*'source', 'target'.*`target_column`"),
    "no-target.txt": ("a\n", {"need_target": True}, "plain text, which has no targets"),
    "wide.csv": (CSV + "a, b,c\n", {}, "line 5: the row has 3 cell.* and the header 2"),
    "short.csv": (CSV + "a text that\nwas broken,b\n", {}, "line 5: the row has 1 cell.*`pad_rows`"),
    "twice.csv": ("text,text\na,b\n", {}, "two columns 'text'.*`source_columns` 'text' or 'text_2'"),
    "formula.xlsx": (workbook(data=[["text"], ["=1+1"]]), {}, "row 2: 'text' holds a formula with no stored result"),
    "sheets.xlsx": (SHEETS, {}, "any of the sheets 'train', 'test'.*`sheet`"),
    "no-sheet.xlsx": (SHEETS, {"sheet": "dev"}, "no `sheet` 'dev'.*'train', 'test'"),
    "quote.csv": (CSV + '"a,b\nc,d\n', {}, "line 5: a cell starts with a double quote"),
    "header.csv": ("source,target\n", {}, "has no rows"),
    "empty.csv": ("", {}, "has no rows"),
    "empty.json": ("[]", {}, "has no rows"),
    "broken.jsonl": (JSONL + '{"source": "a"\n' + JSONL, {}, "line 5: broken JSON"),
    "broken.json": ('[\n{"source":\n oops}]', {}, "line 3: broken JSON at 'oops"),
    "cut.json": (json.dumps(PAIRS)[:-1], {}, "broken JSON at 'the end'"),
    "deep.json": ("[" * 100_000, {}, "nested too deeply"),
    "numbers.jsonl": ("1\n", {}, "line 1: 1 is not an object"),
    "columns.json": ('{"source": ["a", "b"]}', {}, "line 1: 'source' holds a list"),
    "nested.jsonl": (JSONL + '{"source": {"en": "a"}}', {}, "line 4: 'source' holds an object"),
    "half.jsonl": (JSONL + '{"source": "\\ud83d"}', {}, "line 4: .*half of a character"),
    "long.jsonl": (JSONL + json.dumps({"source": LONG * 3}), {}, "line 4: .*1,000,000"),
    "long.csv": ('text\n"' + "x\n" * 600_000, {}, "line 2: .*limit of 1,000,000"),
    "long.parquet": (parquet([{"text": LONG}]), {}, "row 1: .*limit of 1,000,000"),
    "keys.json": (json.dumps({str(key): "a" for key in range(1001)}), {}, "limit of 1,000 columns"),
    "text.xlsx": (CSV, {}, "not an xlsx workbook"),
    "text.parquet": (CSV, {}, "not a Parquet file"),
    "old.xls": (CSV, {}, r"cannot read \.xls"),
    "split.csv": (CSV, {"split": "test"}, "go with `dataset`"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input(read, name):
    content, options, message = BAD[name]
    with pytest.raises(ValueError, match=message) as error:
        read(name, content, **options)
    assert name in str(error.value)


def test_a_changed_file_is_never_stale(read):
    def upper(rows):
        return rows.pairs().map(lambda row: {"source": row["source"].upper()}).to_list()

    first, second = read("a.txt", "a\n"), read("a.txt", "b\n")
    assert (upper(first), upper(second)) == ([{"source": "A"}], [{"source": "B"}])


def test_rows_take_no_memory_and_leave_no_file(read, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = pa.total_allocated_bytes()
    rows = read("a.jsonl", f'{{"text": "{"x" * 1000}"}}\n' * 5000 + '{"text": "y", "summary": "z"}')
    assert rows.pairs()[-2:] == {"source": ["x" * 1000, "y"], "target": ["", "z"]}
    assert pa.total_allocated_bytes() - before < 100_000
    assert not any(scratch.iterdir())
