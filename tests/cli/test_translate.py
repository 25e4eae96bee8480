import csv
import io
import json
import re
from pathlib import Path

import polib
import pytest
from scripted import Scripted

from pgn_hf.cli import job_flags, main
from pgn_hf.jobs.pipelines import TranslationFilePipeline

SCRIPT = {"The cat.": "Die Katze.", "A dog X1.": "Ein Hund X1.", "It was 2025.": "Es war damals."}
PACKAGE = '{"name": "shop", "version": "1.0.0", "description": "The cat."}'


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


def test_format_overrides_the_suffix_and_the_content(run):
    assert run("--input", "a.rst", "--format", "text", a_rst="The cat.")[:2] == (0, "Die Katze.")
    assert run("--input", "p.json", "--format", "json", p_json=PACKAGE)[1] == PACKAGE.replace("The cat", "Die Katze")


def test_a_printed_page_declares_what_it_is_in(run):
    page = "<meta charset={}><p>{}"
    output = run("--input", "a.html", script={"Size": "Größe"}, a_html=page.format("latin1", "Size"))[1]
    assert output == page.format("UTF-8", "Größe")


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_folder_is_translated_and_updated(run, monkeypatch):
    Path("en/sub").mkdir(parents=True)
    files = {"a.md": "# The cat.\n", "sub/b.md": "[The cat.](../a.md#the-cat)\n", "c.css": "a {}", "p.json": PACKAGE}
    for name, text in (files | {"gone.txt": "The cat.", "mine.txt": "The cat."}).items():
        Path("en", name).write_text(text)
    flags = "--input", "en", "--output", "en/de", "--strict"
    status, _, errors = run(*flags)
    assert (status, errors.count("copied: ")) == (0, 2)
    assert contents("en/de")["a.md"] == '# <a id="the-cat"></a>Die Katze.\n'
    assert contents("en/de")["p.json"] == PACKAGE
    assert "--update" in run(*flags)[2]

    Path("en/de/a.md").write_text('# <a id="the-cat"></a>Der Kater.\n')
    Path("en/de/mine.txt").write_text("Meins.")
    before = contents("en/de")
    monkeypatch.setattr(job_flags, "load_pipeline", lambda *_: pytest.fail("The model was loaded."))
    assert main(["translate", "--model", "any", "--tgt-lang", "de", *flags, "--update"]) == 0
    assert contents("en/de") == before

    Path("en/a.md").write_text("# The cat.\n\nA dog %s.\n")
    Path("en/c.css").write_text("b {}")
    Path("en/sub/broken.po").write_text("what")
    for name in "gone.txt", "mine.txt":
        Path("en", name).unlink()
    status, _, errors = run(*flags, "--update")
    after = contents("en/de")
    assert (status, "broken.po, line 1" in errors, "mine.txt stays" in errors) == (1, True, True)
    assert after["a.md"] == '# <a id="the-cat"></a>Der Kater.\n\nEin Hund %s.\n'
    assert (after["c.css"], after["mine.txt"], "gone.txt" in after) == ("b {}", "Meins.", False)


def test_a_locale_file_that_comes_to_look_like_settings_has_a_note(run):
    Path("en").mkdir()
    for text, status in ('{"a": "The cat."}', 0), (PACKAGE, 1):
        Path("en/a.json").write_text(text)
        assert run("--input", "en", "--output", "de", "--update", "--strict")[0] == status


def test_the_pipeline_updates_a_file(tmp_path):
    class Files(Scripted, TranslationFilePipeline):
        pass

    source, target = tmp_path / "en.yml", tmp_path / "de.yml"
    source.write_text("en:\n  a: The cat.\n")
    translate = Files(SCRIPT, tgt_lang="de")
    assert translate.file(source, target) == []
    target.write_text(target.read_text().replace("Die Katze", "Der Kater"))
    source.write_text("en:\n  b: A dog %s.\n  a: The old cat.\n")
    (note,) = translate.file(source, target, update=True)
    assert (note["kind"], note["file"], note["place"]) == ("outdated", str(source), "key a")
    assert target.read_text() == "de:\n  b: Ein Hund %s.\n  a: Der Kater.\n"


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
        ("--input a.rst", "name that with --format: text, markdown"),
        ("--input p.json", "p.json is no locale file"),
        ("--input a.md --update", "--update needs the earlier translation"),
        ("--input a.md --output b.md --update --overwrite", "Give one of the two"),
        ("--input . --output .", "is the input folder"),
        ("--keep-pattern ( cat", "--keep-pattern has '('"),
    ],
)
def test_errors(run, words, message):
    status, _, errors = run(
        *words.split(), a_po='msgid "a"\nwhat\n', a_md="a", a_rst="a", p_json=PACKAGE, g_csv="cat,Katze"
    )
    assert (status, message in errors) == (1, True), errors
