import json
from pathlib import Path

import pytest

from pgn_hf.cli import main

COMMAND = ["summarize", "--model", str(Path(__file__).parents[1] / "stored" / "v1" / "t5"), "--max-new-tokens", "4"]
TEXT = "the cat met Anna Berg and sat on the mat"


def test_each_document_is_one_source(tmp_path, capsys):
    files = {
        "a.md": "# Cats\n\nThe *cat* met [Anna](x.html).\n",
        "b.html": "<h1>Cats</h1><script>var x</script><p>The <b>cat</b> met<br>Anna.</p>",
        "LICENSE": "Cats\r\n\r\nThe cat met Anna.\r\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, newline="")
    paths = [str(tmp_path / name) for name in files]
    assert main([*COMMAND, "--json", "--document", *paths]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["document"], row["source"]) for row in rows] == [(path, "Cats\n\nThe cat met Anna.") for path in paths]
    assert list(rows[0]) == ["document", "source", "summary_text", "support", "notes"]


def test_strict_writes_all_and_then_fails(capsys):
    assert main([*COMMAND, "--strict", "Hi."]) == 0
    assert main([*COMMAND, "--strict", "--min-new-tokens", "4", "--no-guard-names", "--no-verbatim", TEXT, TEXT]) == 1
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 3
    assert "--strict" in printed.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([TEXT, "--document", "a.md"], "and --document. Give one"),
        (["--document", "missing.md"], "missing.md"),
        (["--document", "a.md", "--output", "a.md", "--overwrite"], "is the input file"),
    ],
)
def test_bad_documents(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.md").write_text(TEXT)
    assert main([*COMMAND, *flags]) == 1
    assert message in capsys.readouterr().err
    assert Path("a.md").read_text() == TEXT
