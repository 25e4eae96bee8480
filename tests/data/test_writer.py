import csv
import io
import json
import sys

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape
from results import TABLES, generated, open_results, write

from pgn_hf.data import workbook_writer


@pytest.mark.filterwarnings("ignore:.*apostrophe")
@pytest.mark.parametrize("suffix", TABLES)
@settings(max_examples=25)
@given(texts=st.lists(st.text("a好😀=-'\",\t\n\x1b\u2028", max_size=6).map(str.strip), min_size=1, max_size=5))
def test_results_read_back(tmp_path, suffix, texts):
    write(tmp_path / f"out{suffix}", texts, overwrite=True)
    assert generated(tmp_path / f"out{suffix}") == texts


def test_csv_opens_in_excel_and_keeps_every_column(tmp_path):
    with pytest.warns(UserWarning, match="2 cell.*apostrophe"), open_results(tmp_path / "a.CSV") as results:
        results.write({"正文": "=1+1", "generated_text": "-5"}, "=1+1", {"generated_text": "@北京", "missing": ["京"]})
    content = (tmp_path / "a.CSV").read_text(encoding="utf-8")
    assert list(csv.reader(content.splitlines())) == [
        ["\ufeff正文", "generated_text", "generated_text_2", "missing"],
        ["'=1+1", "-5", "'@北京", '["京"]'],
    ]


def test_workbook_cells_are_text(tmp_path):
    write(tmp_path / "a.xlsx", texts := ["=1+1", "#N/A", "https://example.org", "{=1}", "<r>a & b</r>"])
    assert generated(tmp_path / "a.xlsx") == texts
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert list(sheet.values)[:2] == [("id", "text", "generated_text"), ("007", "=1+1", "=1+1")]
    assert {cell.data_type for row in sheet.rows for cell in row} == {"s"}
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]


@pytest.mark.parametrize(
    "text", ["0123456789" * 7000, "😀" * 20_000, "a\x1b" * 17_000], ids=["long", "emoji", "escaped"]
)
def test_a_cell_too_long_for_excel_goes_on_in_the_next_column(tmp_path, text):
    write(tmp_path / "a.xlsx", ["short", text])
    header, short, long = openpyxl.load_workbook(tmp_path / "a.xlsx").active.values
    assert header[:3] == ("id", "text", "text (continued 1)")
    assert short[header.index("generated_text")] == "short"
    assert all(len(unescape(cell).encode("utf-16-le")) <= 2 * 32_767 for cell in long)
    assert generated(tmp_path / "a.xlsx") == ["short", text]


def test_rows_past_excels_limit_go_to_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_writer, "MAX_ROWS", 3)
    write(tmp_path / "a.xlsx", "abc")
    sheets = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert [[row[1] for row in sheet.values] for sheet in sheets] == [["text", "a", "b"], ["text", "c"]]


def test_a_json_file_is_one_list(tmp_path):
    write(tmp_path / "a.json", ["a", "b"])
    assert [row["generated_text"] for row in json.loads((tmp_path / "a.json").read_text())] == ["a", "b"]


def test_one_line_for_each_row(capsys):
    with pytest.warns(UserWarning, match="1 output.*line breaks"):
        write(None, ["a\r\nb", "", "c"])
    assert capsys.readouterr().out == "a b\n\nc\n"


def test_json_keeps_our_keys_and_the_inputs_values(capsys):
    with open_results(None, as_json=True) as results:
        results.write({"source": "a"}, "a", {"generated_text": "好"})
        results.write({"source": "CNN", "text": "a"}, "a", {"generated_text": "b", "trace": [1]})
    first, second = capsys.readouterr().out.splitlines()
    assert first == '{"source": "a", "generated_text": "好"}'
    assert json.loads(second) == {
        "input_source": "CNN",
        "text": "a",
        "source": "a",
        "generated_text": "b",
        "trace": [1],
    }


def test_json_is_valid_on_a_gbk_console(monkeypatch):
    console = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console, "gbk", errors="backslashreplace"))
    write(None, ["好😀"], as_json=True)
    assert json.loads(console.getvalue().decode("gbk"))["generated_text"] == "好😀"
