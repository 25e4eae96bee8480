import csv
import io
import json
import re
from pathlib import Path

import polib
import pytest
from scripted import Scripted

from pgn_hf.cli import job_flags, main

SCRIPT = {"The cat.": "Die Katze.", "A dog X1.": "Ein Hund X1.", "It was 2025.": "Es war damals."}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, script=SCRIPT, **files):
        monkeypatch.setattr(job_flags, "load_pipeline", lambda given, _: Scripted(script, tgt_lang=given.tgt_lang))
        for name, text in files.items():
            Path(name.replace("_", ".")).write_bytes(text.encode())
        return main(["translate", "--model", "any", "--tgt-lang", "de", *words]), *capsys.readouterr()

    return run


def test_texts_and_standard_input_keep_their_lines(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"The cat.\n\n  A dog %s.\n")))
    assert run()[:2] == run("The cat.\n\n  A dog %s.")[:2] == (0, "Die Katze.\n\n  Ein Hund %s.\n")
    assert json.loads(run("--json", "The cat.")[1]) == {
        "source": "The cat.",
        "translation_text": "Die Katze.",
        "notes": [],
    }


def test_a_file_comes_back_in_its_format(run):
    assert run("--input", "a.md", "--output", "b.md", a_md="# The cat.\r\n\r\n- A dog `x`.\r\n")[0] == 0
    assert Path("b.md").read_bytes() == b"# Die Katze.\r\n\r\n- Ein Hund `x`.\r\n"
    assert run("--input", "a.pot", "--output", "de.po", a_pot='msgid "A dog %(a)s."\nmsgstr ""\n')[0] == 0
    assert [(entry.msgstr, entry.fuzzy) for entry in polib.pofile("de.po")] == [("Ein Hund %(a)s.", True)]
    assert json.loads(run("--input", "a.json", a_json='{"a": {"b": "The cat."}}')[1]) == {"a": {"b": "Die Katze."}}


def test_a_table_without_its_suffix_is_still_one(run, monkeypatch):
    Path("a.txt").write_text("id\ttext\r\n1\tThe cat.\r\n", encoding="utf-16")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"id,text\n1,The cat.\n"))))
    assert run("--input", "a.txt")[:2] == run()[:2] == (0, "Die Katze.\n")


def test_a_table_gets_columns(run):
    assert run("--input", "a.csv", "--output", "b.csv", a_csv="id,text\n1,The cat.\n2,It was 2025.\n")[0] == 0
    first, second = csv.DictReader(Path("b.csv").read_text(encoding="utf-8-sig").splitlines())
    assert first == {"id": "1", "text": "The cat.", "translation_text": "Die Katze.", "notes": ""}
    assert second["notes"].startswith("untranslated: ")


@pytest.mark.parametrize(("name", "text", "place"), [("a.md", "", "a.md, line 3"), ("a.csv", "text\n", "row 2")])
def test_strict_writes_everything_and_names_the_place(run, name, text, place):
    Path(name).write_text(f"{text}The cat.\n\nIt was 2025.\n")
    status, _, errors = run("--input", name, "--output", "b.txt", "--strict")
    assert (status, place in errors) == (1, True)
    assert re.search(r"Die Katze\.\s+It was 2025\.", Path("b.txt").read_text())


@pytest.mark.parametrize("name", ["a.md", "a.csv"])
def test_a_failed_run_leaves_the_old_file_and_can_go_on(run, name):
    def fails_late(source):
        if source == "Row 600":
            raise KeyboardInterrupt
        return source

    Path(name).write_text("text\n\n" + "\n\n".join(f"Row {number}" for number in range(700)))
    assert run("--input", name, "--output", "b.txt", "--overwrite", script=fails_late, b_txt="old")[0] == 130
    assert Path("b.txt").read_text() == "old"

    read = []
    flags = "--input", name, "--output", "b.txt", "--overwrite", "--resume"
    assert run(*flags, script=lambda source: read.append(source) or source)[0] == 0
    assert 0 < int(read[0].removeprefix("Row ")) <= 600
    assert re.findall(r"\d+", Path("b.txt").read_text()) == list(map(str, range(700)))
    assert {file.name for file in Path().iterdir()} - {".b.txt.resume"} == {name, "b.txt"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--input a.po", "a.po, line 2"),
        ("--input a.md --output a.md --overwrite", "is the input file"),
        ("--input a.md --output b.csv", "its own format"),
        ("--glossary g.csv --output g.csv --overwrite cat", "is the input file"),
        ("--keep-pattern ( cat", "--keep-pattern has '('"),
    ],
)
def test_errors(run, words, message):
    status, _, errors = run(*words.split(), a_po='msgid "a"\nwhat\n', a_md="a", g_csv="cat,Katze")
    assert (status, message in errors) == (1, True), errors
