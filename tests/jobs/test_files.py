"""The pipelines' `file`, and what a path means to each command."""

import csv
import io
import json
from pathlib import Path

import pytest
import tiny
from transformers import pipeline

from pgn_hf.cli import main
from pgn_hf.jobs.files import run_job
from pgn_hf.jobs.inputs import Input
from pgn_hf.jobs.job import Job
from pgn_hf.jobs.journal import Destination

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAGE = "<!DOCTYPE html>\n<html>\n<script>var x</script>\n<h1>Cats</h1>\n<p>The <b>cat</b> met\nAnna.</p>\n</html>\n"
TEXT = "Cats\n\nThe cat met Anna."
TASKS = {
    "generate": ("pointer-generator", {}),
    "summarize": ("pointer-summarization", {}),
    "extract": ("pointer-extraction", {"question": "a cat?"}),
    "translate": ("pointer-translation", {"tgt_lang": "de", "prefix": "a "}),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for part in tiny.wrapped("bart", trained=False):
        part.save_pretrained(folder)
    return str(folder)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(name, model, *flags):
    own = [f"--{key}={value}" for key, value in TASKS[name][1].items()]
    return main([name, f"--model={model}", "--max-new-tokens=3", *own, *flags])


def table(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines(keepends=True)))


@pytest.mark.parametrize("name", TASKS)
def test_file_writes_what_the_command_does(name, model):
    Path("in.csv").write_text("id,body\n1,the cat met Anna on the mat.\n2,\n3,a dog sat in the mat with a cat.\n")
    task, options = TASKS[name]
    assert command(name, model, "--input=in.csv", "--source-column=body", "--output=command.jsonl") == 0
    pipe = pipeline(task, model=model, max_new_tokens=3)
    notes = pipe.file("in.csv", Path("python.jsonl"), source_columns=["body"], **options)
    assert Path("python.jsonl").read_bytes() == Path("command.jsonl").read_bytes()
    rows = list(map(json.loads, Path("python.jsonl").read_text(encoding="utf-8").splitlines()))
    assert notes == [
        note | {"file": "in.csv", "place": f"row {row['id']}"} for row in rows for note in row.get("notes", ())
    ]
    with pytest.raises(FileExistsError, match="`overwrite`"):
        pipe.file("in.csv", "python.jsonl", source_columns=["body"], **options)


def test_a_documents_notes_have_their_lines(model):
    Path("a.md").write_text("`code`\n\nThe cat met the dog in the house, and it was there.\n")
    translate = pipeline("pointer-translation", model=model, tgt_lang="de", prefix="a ", max_new_tokens=1)
    with pytest.warns(UserWarning, match=r"a\.md, line 3: "):
        notes = translate.file("a.md", "b.md")
    assert {(note["file"], note["place"]) for note in notes} == {("a.md", "line 3")}
    assert Path("b.md").read_text(encoding="utf-8").startswith("`code`\n\n")
    assert sorted(path.name for path in Path().iterdir()) == [".b.md.pgn-hf.lock", "a.md", "b.md"]


def test_documents_get_a_row_each_and_a_column_a_question(model):
    Path("a.html").write_text(PAGE)
    Path("b.txt").write_text("a dog\nsat\n")
    extract = pipeline("pointer-extraction", model=model, max_new_tokens=3)
    extract.file(["a.html", "b.txt"], "out.csv", question={"who": "a cat?", "where": "a mat?"})
    assert list(table("out.csv")[0]) == ["document", "who", "where", "notes"]
    assert [row["document"] for row in table("out.csv")] == ["a.html", "b.txt"]


@pytest.mark.parametrize("name", ["generate", "summarize", "extract"])
def test_a_page_is_one_source_however_it_is_given(name, model, capsys, monkeypatch):
    for path in "a.html", "page":
        Path(path).write_text(PAGE)
    Path("a.md").write_text("# Cats\n\n```\nvar x\n```\n\nThe *cat* met\n[Anna](x.html).\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(PAGE.encode()))))
    for flag in "--input=a.html", "--input=a.md", "--input=page", "--document=a.html", "--input=-":
        assert command(name, model, "--json", flag) == 0
        assert json.loads(capsys.readouterr().out)["source"] == TEXT


@pytest.mark.parametrize(("name", "text"), [("a.xml", "<a>\nthe cat\n</a>"), ("a.yml", "a:\n  b: the cat")])
def test_the_lines_of_a_structured_file_are_no_rows(name, text, model, capsys):
    Path(name).write_text(text)
    assert command("summarize", model, "--json", f"--input={name}") == 0
    assert json.loads(capsys.readouterr().out)["source"] == text


def test_explain_reads_a_page_as_one_source(model):
    Path("a.html").write_text(PAGE)
    assert main(["explain", f"--model={model}", "--max-new-tokens=2", "--input=a.html", "--output=b.html"]) == 0
    assert Path("b.html").read_text(encoding="utf-8").count('<p class="source"') == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("summarize --document a.csv", "a.csv is a table"),
        ("summarize --input a.html --source-column text", "a.html is a document"),
        ("translate --tgt-lang de --input a.html --source-column text", "a.html is a document"),
        ("evaluate --input a.html --target-file a.txt", "a.html is one document"),
        ("evaluate --input a.csv --predictions a.html", "a.html is one document"),
    ],
)
def test_a_file_is_not_read_as_what_it_is_not(words, message, capsys):
    Path("a.html").write_text(PAGE)
    Path("a.csv").write_text("text,summary\na,b\n")
    assert main([*words.split(), "--model=unread"]) == 1
    assert message in capsys.readouterr().err


def test_generates_table_has_the_notes_and_strict_counts_them(model):
    Path("in.txt").write_text("a cat\n" + "cat " * 99)
    for flags, status in ([], 0), (["--strict"], 1), (["--trace"], 0):
        assert command("generate", model, "--input=in.txt", "--output=out.csv", "--overwrite", *flags) == status
        assert ["source_cut: " in row["notes"] for row in table("out.csv")] == [False, True]


@pytest.mark.parametrize("name", ["summarize", "extract", "translate"])
def test_long_rows_are_written_before_the_next_are_begun(name, model):
    task, options = TASKS[name]
    pipe, written = pipeline(task, model=model), []

    def stream(inputs, **_):
        written.append(len(Path("out.txt").read_text().splitlines()))
        return ({"text": "a", "notes": []} for _ in inputs)

    pipe.stream = stream
    job = Job(task, lambda: pipe, model, {}, options)
    list(run_job(job, Input(texts=["cat " * 1000] * 30), Destination("out.txt")))
    assert written == [0, 1, 3, 11, 19, 27]
