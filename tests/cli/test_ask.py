import io
import json
import pickle
import sys
from pathlib import Path

import openpyxl
import pytest
import tiny_chat
from asking import cite_equal_sentences, forcing
from transformers import pipeline

from pgn_hf import cite
from pgn_hf.cli import ask as command
from pgn_hf.cli import main
from pgn_hf.jobs.answering import read_documents, with_marks
from pgn_hf.text.sentences import citable_spans

PO = (
    'msgid ""\nmsgstr "Language: de\\n"\n\n#: a.c:1\nmsgid ""\n"A dog. "\n"The cat sat."\nmsgstr ""\n"Die Katze saß."\n'
)


@pytest.fixture(scope="module")
def pipe(tmp_path_factory):
    model, tokenizer = tiny_chat.wrapped()
    pipe = pipeline("pointer-answering", model, tokenizer=tokenizer)
    pipe.folder = str(tmp_path_factory.mktemp("model"))
    pipe.save_pretrained(pipe.folder)
    return pipe


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cite_equal_sentences(monkeypatch)
    Path("a.md").write_text("# Pets\n\nA dog *went*.\nThe cat sat.\n")
    Path("b.txt").write_text("The cat sat.\n")


@pytest.fixture
def ask(pipe, monkeypatch):
    """The command, with a model that writes `answer`."""

    def ask(answer, *words):
        monkeypatch.setattr(command, "generate_options", lambda _: forcing(pipe.tokenizer, answer))
        return main(["ask", "--model", pipe.folder, "Who?", *words])

    return ask


def test_prints_marks_and_each_cited_sentence_once(ask, pipe, capsys):
    answer = "The cat sat. It is so. A dog went. The cat sat."
    assert ask(answer, "--document", "a.md", "--document", "b.txt") == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [
        "The cat sat. [1][2] It is so. A dog went. [3] The cat sat. [1][2]",
        "",
        "[1] a.md:4: The cat sat.",
        "[2] b.txt:1: The cat sat.",
        "[3] a.md:3: A dog went.",
    ]
    assert printed.err.endswith("unsupported: 'It is so.' rests on no sentence of the documents.\n")
    documents = pickle.loads(pickle.dumps(read_documents(["a.md", Path("b.txt")])))
    with pytest.warns(UserWarning, match="lacks"):
        assert (
            with_marks(pipe(question="Who?", documents=documents, **forcing(pipe.tokenizer, answer))) + "\n"
            == printed.out
        )


@pytest.mark.parametrize(("answer", "status"), [("The cat sat.", 0), ("It is so.", 1)])
def test_strict_writes_all_and_then_fails(ask, capsys, answer, status):
    assert ask(answer, "--document", "b.txt", "--strict") == status
    printed = capsys.readouterr()
    assert printed.out.startswith(answer) and ("--strict" in printed.err) == bool(status)


@pytest.mark.parametrize(
    ("name", "text", "sentence", "line"),
    [
        ("a.txt", "\ufeff\r\nA dog.\r\n\r\nThe cat\r\nsat.", "The cat sat.", 4),
        ("c.md", "---\nid: 1\n---\n```\nThe cat\n```\n> A [dog](The).\n> “The **cat** sat.”", "“The cat sat.”", 8),
        ("c.md", "他住在北京。\n她住在上海。\n它来了。", "她住在上海。", 2),
        ("a.html", "<style>\np {}</style><p>A dog.\n<a\nhref=x>The</a> cat sat.", "The cat sat.", 4),
        ("a.html", "<p>他住在北京。\n她住在<b>上海</b>。</p>", "她住在上海。", 2),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nA dog.\n<i>The cat sat.</i>\n", "The cat sat.", 4),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n- A dog.\n- The cat sat.\n", "The cat sat.", 5),
        ("a.po", PO, "The cat sat.", 7),
        ("a.po", PO, "Die Katze saß.", 9),
        ("a.yml", "pets:\n  dogs: 2\n  cats: 3\n", "cats: 3", 3),
        ("a.json", json.dumps({"dog": {"city": "北京"}}, indent=1), '"city": "北京"', 3),
        ("a.csv", 'name,age,home\n"Rex\nII",2,\nTom,3,\n', "name: Tom; age: 3", 4),
        ("a.jsonl", '{"name": "Rex"}\n\n{"name": "Tom", "is": {"old": true}}\n', "name: Tom; is.old: true", 3),
    ],
)
def test_a_citation_has_its_line_in_the_file(pipe, name, text, sentence, line):
    Path(name).write_text(text, encoding="utf-8", newline="")
    (found,) = cite(pipe.model, pipe.tokenizer, read_documents(name), sentence)
    assert (found["file"], found["line"], found["text"].split()) == (name, line, sentence.split())


def test_a_workbooks_rows_in_the_chosen_columns():
    book = openpyxl.Workbook()
    for row in ("name", "age", "home"), ("Rex", 2, "Oslo"), ("Tom", 3, "Rome"):
        book.active.append(row)
    book.save("a.xlsx")
    (table,) = read_documents("a.xlsx", source_columns=["name", "home"])
    rows = [(table.line(start), table.text[start:end]) for start, end in citable_spans(table.text)]
    assert rows == [(2, "name: Rex; home: Oslo"), (3, "name: Tom; home: Rome")]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_json_from_standard_input_on_any_console(ask, monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("A 👍\x9b dog.\r\nThe cat sat.".encode())))
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    assert ask("The cat sat.", "--document", "-", "--json") == 0
    printed = console.buffer.getvalue().decode(encoding)
    place = {"file": "standard input", "line": 2, "text": "The cat sat."}
    assert "\x9b" not in printed and json.loads(printed) == {
        "answer_text": "The cat sat.",
        "citations": [{"span": [0, 12], "document": 0, "source_span": [10, 22], "score": 0.5, **place}],
        "notes": [],
        "question": "Who?",
        "documents": ["A 👍\x9b dog.\nThe cat sat."],
    }


def test_control_characters_cant_drive_the_terminal(ask, capsys):
    sentence = "The \x1b[K cat\b \x9b \u202e sat."
    Path("\x1b.txt").write_text(sentence, encoding="utf-8")
    assert ask(sentence, "--document", "\x1b.txt") == 0
    shown = r"The \u001b[K cat\u0008 \u009b \u202e sat."
    assert capsys.readouterr().out == f"{shown} [1]\n\n[1] \\u001b.txt:1: {shown}\n"


@pytest.mark.parametrize(
    ("question", "name", "text", "message"),
    [
        ("Who?", "missing.md", None, "missing.md does not exist"),
        ("Who?", "missing.csv", None, "missing.csv does not exist"),
        ("Who?", "a.pdf", "%PDF", "Cannot read a.pdf"),
        ("Who?", "a.po", 'msgid "a', "a.po, line 1"),
        ("Who?", "a.txt", " \n", "The documents have no text"),
        (" ", "a.txt", "A dog.", "The question is empty"),
    ],
)
def test_input_is_checked_before_the_model_loads(capsys, question, name, text, message):
    if text:
        Path(name).write_text(text)
    assert main(["ask", "--model", "./none", "--document", name, question]) == 1
    assert message in capsys.readouterr().err


def test_names_the_file_that_doesnt_fit(pipe, capsys):
    flags = ["--document", "a.md", "--document", "b.txt", "--max-source-length", "20"]
    assert main(["ask", "--model", pipe.folder, *flags, "Who?"]) == 1
    assert "the model reads 20 (--max-source-length). The longest, a.md, has" in capsys.readouterr().err


def test_explain_shows_the_question_and_the_files(pipe, capsys):
    words = ["explain", "--model", pipe.folder, "--max-new-tokens", "3", "--question", "Who <b>?", "--output", "a.html"]
    assert main([*words, "a text"]) == 1
    assert "Give them with --document" in capsys.readouterr().err
    assert main([*words, "--document", "a.md", "b.txt"]) == 0
    page = Path("a.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Who &lt;b&gt;?", ">a.md<", ">b.txt<", "A dog went."))
    assert main([*words, "--document", "a.html", "--overwrite"]) == 1
    assert "is the input file" in capsys.readouterr().err
