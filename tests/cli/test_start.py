"""The command reads its flags before it imports anything large."""

import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from pgn_hf.cli import COMMANDS, main
from pgn_hf.cli.generate_flags import GUARDS
from pgn_hf.constraints.options import OPTIONS
from pgn_hf.documents.reader import FORMATS, SUFFIXES
from pgn_hf.tasks.extraction import DEFAULT_THRESHOLD
from pgn_hf.tasks.translation.pipeline import MARKUPS

SCRIPT = str(Path(sys.executable).with_name("pgn-hf"))
LARGE = {"torch", "transformers", "datasets", "numpy", "pyarrow", "huggingface_hub"}


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ([SCRIPT, "--help"], "commands:"),
        ([SCRIPT, "genrate"], "invalid choice"),
        ([SCRIPT, "generate", "--model", "m", "--nun-beams", "2"], "unrecognized arguments: --nun-beams"),
        ([SCRIPT, "--version"], "pgn-hf 0"),
        *(([SCRIPT, command, "--help"], f"usage: pgn-hf {command}") for command in COMMANDS if command != "train"),
    ],
)
def test_help_and_mistakes_import_nothing_large(command, answer):
    done = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert answer in done.stdout + done.stderr
    assert "argparse" in imported and not imported & LARGE


def test_what_the_parsers_repeat_of_the_library_is_true(capsys):
    assert GUARDS == OPTIONS
    for command in "translate", "extract":
        with pytest.raises(SystemExit):
            main([command, "--help"])
    shown = " ".join(capsys.readouterr().out.split())
    assert f"ends in {', '.join(SUFFIXES)} comes" in shown
    assert f"--format {{{','.join(FORMATS)}}}" in shown
    assert f"--markup {{{','.join(MARKUPS)}}}" in shown
    assert f"(default: {DEFAULT_THRESHOLD} for a question)" in shown


@pytest.mark.parametrize(
    ("command", "module"), [("generate", "argparse"), ("generate", "transformers"), ("train", "transformers")]
)
def test_ctrl_c_during_the_imports_gives_no_traceback(command, module):
    started = [sys.executable, "-X", "importtime", SCRIPT, command, "--model", "m"]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(started, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as process:
        next(line for line in process.stderr if module in line)
        process.send_signal(signal.SIGINT)
        said = [line for line in process.stderr if not line.startswith("import time:")]
    assert (process.returncode, said) == (-signal.SIGINT, [])


def test_ctrl_c_that_a_library_turns_into_another_error(monkeypatch, capsys):
    def load(*_):
        raise RuntimeError("Failed to import a model") from KeyboardInterrupt()

    monkeypatch.setattr("pgn_hf.cli.job_flags.load_pipeline", load)
    assert main(["generate", "--model", "m", "a"]) == 130
    assert capsys.readouterr().err == "pgn-hf generate: interrupted\n"
