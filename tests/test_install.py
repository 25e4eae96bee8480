import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tiny

ROOT = Path(__file__).parents[1]


def test_the_command_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "pgn_hf", source / "pgn_hf", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "_pgn_hf_command.py", "setup.py", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    wanted = {path.relative_to(source) for path in (source / "pgn_hf").rglob("*") if path.is_file()}
    # pip builds a wheel, and installs that.
    install = ["install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert not [path for path in wanted if not (site / path).is_file()]

    for part in tiny.wrapped():
        part.save_pretrained(tmp_path / "model")
    command = [site / "bin/pgn-hf", "generate", "--model", "model", "--max_new_tokens", "3", "--json"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, input="a 李\n", cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith('{"source": "a 李", "generated_text": '), done.stderr


def test_the_package_runs_as_a_module_with_the_commands_status(monkeypatch, capsys):
    """`torchrun -m pgn_hf` starts it this way."""
    monkeypatch.setattr(sys, "argv", ["pgn_hf", "evaluate", "--predictions", "no-such.csv"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_module("pgn_hf", run_name="__main__")
    assert "no-such.csv" in capsys.readouterr().err
