import csv
import io
import json
import sys
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from pgn_hf.data import workbook_writer
from pgn_hf.data.reader import read_rows
from pgn_hf.data.writer import open_results

TABLES = [".csv", ".tsv", ".xlsx", ".jsonl", ".json"]


def write(path, texts, **options):
    with open_results(path, **options) as results:
        for text in texts:
            results.write({"id": "007", "text": text}, text, {"generated_text": text})


def generated(path):
    return list(read_rows(path, source_columns=["generated_text"]).table["generated_text"])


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
    assert "".join(map(unescape, long[header.index("generated_text") :])) == text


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


@pytest.mark.parametrize("suffix", TABLES)
def test_an_interrupted_run_keeps_its_rows(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    with pytest.raises(KeyboardInterrupt), open_results(path) as results:
        results.write({}, "a", {"generated_text": "1"})
        assert suffix in (".xlsx", ".json") or generated(path) == ["1"]
        results.write({}, "b", {"generated_text": "2"})
        raise KeyboardInterrupt
    assert generated(path) == ["1", "2"]


@pytest.mark.parametrize("suffix", [*TABLES, ".txt"])
def test_a_run_with_no_result_changes_nothing(tmp_path, suffix):
    old = tmp_path / f"old{suffix}"
    old.write_text("precious")
    for path in (old, tmp_path / f"new{suffix}"):
        with pytest.raises(OSError, match="no model"), open_results(path, overwrite=True):
            raise OSError("no model")
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "precious")


def rows_of(path):
    return list(openpyxl.load_workbook(path).active.values) if path.suffix == ".xlsx" else path.read_bytes()


def go_on(path, texts, stop_after=None):
    """Return how many rows were there already."""
    rows = (({"id": "007", "text": text}, text) for text in texts)
    with suppress(KeyboardInterrupt), open_results(path, origin={"input": "a"}, resume=True) as results:
        kept = len(list(results.kept(rows)))
        for row, text in rows:
            if results.rows == stop_after:
                raise KeyboardInterrupt
            results.write(row, text, {"generated_text": text})
    return kept


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [*TABLES, ".txt"])
@settings(max_examples=15)
@given(texts=st.lists(st.text("a好😀=' \",\t\r\n\x1b\ufeff", max_size=6), min_size=1, max_size=5), data=st.data())
def test_a_run_goes_on_from_wherever_it_was_killed(tmp_path_factory, suffix, texts, data):
    whole, path = (tmp_path_factory.mktemp("run") / f"out{suffix}" for _ in range(2))
    write(whole, texts)
    rows = data.draw(st.integers(0, len(texts)))
    go_on(path, texts, stop_after=rows)
    if rows and suffix not in (".xlsx", ".json") and (lost := data.draw(st.integers(0, path.stat().st_size))):
        path.write_bytes(path.read_bytes()[:-lost])
        assert go_on(path, texts) < rows
    else:
        assert go_on(path, texts) == rows
    assert rows_of(path) == rows_of(whole)


def test_two_runs_never_write_one_file(tmp_path):
    with open_results(tmp_path / "a.csv"), pytest.raises(OSError, match=r"Another run is writing .*a\.csv"):
        write(tmp_path / "a.csv", ["a"], overwrite=True)


def test_a_replaced_file_keeps_its_link_and_permissions(tmp_path):
    old, link = tmp_path / "old.txt", tmp_path / "link.txt"
    old.write_text("old")
    old.chmod(0o600)
    link.symlink_to(old)
    write(link, ["new"], overwrite=True)
    assert (old.read_text(), old.stat().st_mode & 0o777, link.is_symlink()) == ("new\n", 0o600, True)


def test_bad_places(tmp_path):
    old, link = tmp_path / "old.txt", tmp_path / "link.txt"
    old.write_text("precious")
    link.symlink_to(old)
    for path, options, message in [
        (old, {}, "exists.*`overwrite`"),
        (link, {"overwrite": True, "inputs": [None, old]}, "is the input file"),
        (tmp_path, {"overwrite": True}, "is a folder"),
        (tmp_path / "no" / "a.xlsx", {}, "there is no folder"),
        (tmp_path / "a.parquet", {}, r"Cannot write \.parquet"),
    ]:
        with pytest.raises((ValueError, OSError), match=message), open_results(path, **options):
            pytest.fail("The place was accepted.")
    assert old.read_text() == "precious"
    write(old, ["new"], overwrite=True)
    assert old.read_text() == "new\n"
