"""The library names Python arguments, and the command shows their flags."""

import ast
import re
from pathlib import Path

import pytest

import pgn_hf
from pgn_hf.cli import main
from pgn_hf.cli.flags import flag_name, with_flags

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
    assert with_flags(message, flag_name) == f"The file's {value} is odd. Pass --encoding, or don't (--json)."


def test_errors_and_warnings_show_the_commands_flags(tmp_path, capsys):
    (tmp_path / "a.csv").write_bytes("`split`,café\n1,naïve\n".encode("cp1252"))
    assert main(["generate", "--model", "none", "--input", str(tmp_path / "a.csv")]) == 1
    warning, error = capsys.readouterr().err.splitlines()
    assert warning.endswith("If it is wrong, pass --encoding.")
    assert "Its columns are '`split`', " in error and error.endswith("Name one with --source-column.")


def test_only_the_running_commands_flags_are_shown(monkeypatch, capsys):
    def fail(*_):
        raise ValueError("`num_beams`, `steps`, `repo_id`")

    monkeypatch.setattr("pgn_hf.hull.solve.load_model", fail)
    assert main(["hull", "solve", "--input", "a"]) == 1
    assert capsys.readouterr() == ("", "pgn-hf hull: error: --num-beams, `steps`, `repo_id`\n")
