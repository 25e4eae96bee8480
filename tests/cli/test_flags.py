"""The library names Python arguments, and the command shows their flags."""

import ast
import re
import shlex
from pathlib import Path

import pytest

import pgn_hf
from pgn_hf.cli import main
from pgn_hf.cli.flags import with_flags

PACKAGE = Path(pgn_hf.__file__).parent


def messages(node):
    """Every string but docstrings and the help of a flag."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_help = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "flag"
    is_heading = isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "_argument_group_name"
    is_command = isinstance(node, ast.keyword) and node.arg == "flags"  # The one that a hull model's card shows.
    if not (is_docstring or is_help or is_heading or is_command):
        for child in ast.iter_child_nodes(node):
            yield from messages(child)


def test_the_library_spells_no_flag():
    files = [file for file in PACKAGE.rglob("*.py") if not file.is_relative_to(PACKAGE / "cli")]
    texts = [(file.name, text) for file in files for text in messages(ast.parse(file.read_text(encoding="utf-8")))]
    assert any("`source_columns`" in text for _, text in texts)
    texts.remove(("damage.py", " --force-download"))  # It is one of the command `hf`.
    assert [(name, text) for name, text in texts if re.search(r"(^|[\s(`])--([a-z]|$)", text)] == []


@pytest.mark.parametrize(
    "value",
    [repr("`encoding`"), repr("it's `encoding` here"), repr("'\" `encoding` "), "`encoding`.csv", "a/`encoding`"],
)
def test_a_users_value_stays(value):
    message = f"The file's {value} is odd. Pass `encoding`, or don't (`as_json`)."
    assert (
        with_flags(message, ["--encoding", "--json"])
        == f"The file's {value} is odd. Pass --encoding, or don't (--json)."
    )


def test_errors_and_warnings_show_the_commands_flags(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("`split`,name\n1,Anna\n")
    assert main(["generate", "--model", "none", "--input", str(tmp_path / "a.csv")]) == 1
    error = capsys.readouterr().err
    assert "Its columns are '`split`', " in error and error.endswith("Name one with --source-column.\n")
    assert main(["generate", "--model", "none", str(tmp_path / "a.csv")]) == 1
    assert capsys.readouterr().err.startswith("warning: Taking ")


def test_only_the_running_commands_flags_are_shown(monkeypatch, capsys):
    def fail(*_):
        raise ValueError("`num_beams`, `steps`, `repo_id`")

    monkeypatch.setattr("pgn_hf.hull.solve.load_model", fail)
    assert main(["hull", "solve", "--input", "a"]) == 1
    assert capsys.readouterr() == ("", "pgn-hf hull: error: --num-beams, `steps`, `repo_id`\n")


@pytest.mark.parametrize(
    ("words", "typed", "likely"),
    [
        ("generate --modle m a", "--modle", "--model"),
        ("summarize --model_name_or_path=m", "--model-name-or-path", "--model"),
        ("translate -model m", "-model", "--model"),
        ("translate —model m", "—model", "--model"),
        ("translate --Model m", "--Model", "--model"),
        ("extract --model m --questoin Who? a", "--questoin", "--question"),
        ("generate --model m --prefx='a b' c", "--prefx", "--prefix"),
        ("explain --model m --ouptut a.html a", "--ouptut", "--output"),
        ("evaluate --prediction a.txt", "--prediction", "--predictions"),
        ("train --mode lstm --train-file a --output-dir b", "--mode", "--model"),
        ("train --model m --learning-rat 1", "--learning-rat", "--learning-rate"),
        ("hull solve --imput a", "--imput", "--input"),
        ("--verison", "--verison", "--version"),
    ],
)
def test_a_mistyped_flag_is_named_with_the_likely_one(words, typed, likely, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(words))
    assert capsys.readouterr().err.endswith(f"unrecognized arguments: {typed}. Did you mean {likely}?\n")


def test_texts_and_values_are_not_taken_for_flags(capsys):
    assert main(["generate", "--model", "./none", "--length-penalty", "-1", "—so", "-a b", "--", "--modle"]) == 1
    assert "Found no model" in capsys.readouterr().err
