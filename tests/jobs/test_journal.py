from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results import TABLES, generated, open_results, write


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
    """Return how many results were there already."""
    with suppress(KeyboardInterrupt), open_results(path, resume=True) as results:
        kept = results.journal.count
        fresh = ({"generated_text": text, "notes": []} for text in texts[kept:stop_after])
        for text, result in zip(texts, results.journal.followed_by(fresh), strict=False):
            results.write({"id": "007", "text": text}, text, {"generated_text": result["generated_text"]})
        if stop_after is not None:
            raise KeyboardInterrupt
    return kept


def cut(path, data, keep=0):
    path.write_bytes(path.read_bytes()[: data.draw(st.integers(keep, path.stat().st_size))])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [*TABLES, ".txt"])
@settings(max_examples=15)
@given(texts=st.lists(st.text("a好😀=' \",\t\r\n\x1b\ufeff", max_size=6), min_size=1, max_size=5), data=st.data())
def test_a_run_goes_on_from_wherever_it_was_killed(tmp_path_factory, suffix, texts, data):
    whole, path = (tmp_path_factory.mktemp("run") / f"out{suffix}" for _ in range(2))
    write(whole, texts)
    rows = data.draw(st.integers(0, len(texts)))
    go_on(path, texts, stop_after=rows)
    record = path.with_name(f".{path.name}.resume")
    if rows and suffix not in (".xlsx", ".json") and data.draw(st.booleans()):
        cut(path, data)
        cut(record, data, keep=record.read_bytes().index(b"\n") + 1)
        assert go_on(path, texts) <= rows
    else:
        assert go_on(path, texts) == rows
    assert rows_of(path) == rows_of(whole)
    assert b"generated_text" not in record.read_bytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [*TABLES, ".txt"])
@pytest.mark.parametrize("edit", [lambda old: b"x" + old, lambda old: old + b"my own row\n" * 9], ids=["start", "end"])
def test_an_edited_output_stays_and_a_removed_one_comes_back(tmp_path, suffix, edit):
    go_on(path := tmp_path / f"out{suffix}", "abc", stop_after=2)
    path.write_bytes(edited := edit(path.read_bytes()))
    with pytest.raises(ValueError, match="has been changed since its run"):
        go_on(path, "abc")
    assert path.read_bytes() == edited
    path.unlink()
    assert go_on(path, "abc") >= 2
    assert suffix == ".txt" or generated(path) == list("abc")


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
