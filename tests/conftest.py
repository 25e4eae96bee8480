import gc
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="module")
def _short_collections():
    """Trainer collects garbage in each run, and would walk the millions of objects that the libraries hold."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def warm_python():
    """A command to use like `[sys.executable]` before a script's path, which starts at once. See warm.py."""
    script = str(Path(__file__).with_name("warm.py"))
    # Not pytest's own folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-P", script, "serve", str(listener.fileno())]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, pass_fds=[listener.fileno()], text=True, **pipes) as server:
            listener.close()  # If the server dies, callers fail and don't wait.
            yield [sys.executable, "-IS", script, "run", address]
            errors = server.communicate()[1]
    assert server.returncode == 0, errors


@pytest.fixture
def warm_command(warm_python, tmp_path_factory, monkeypatch):
    """Makes `pgn-hf` on the PATH run the installed script through `warm_python`, and `python` be this one."""
    installed, stand_in = Path(sys.executable).with_name("pgn-hf"), tmp_path_factory.mktemp("bin") / "pgn-hf"
    stand_in.write_text(f'#!/bin/sh\nexec {shlex.join([*warm_python, str(installed)])} "$@"\n')
    stand_in.chmod(0o755)
    for command in installed, stand_in:
        monkeypatch.setenv("PATH", str(command.parent), prepend=os.pathsep)


@pytest.fixture(scope="module")
def browser():
    """Not one for the session: while Playwright runs, no other test could start an event loop in this thread."""
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("PGN_HF_TEST_BROWSER") else pytest.skip)("needs chromium on PATH")
    expect.set_options(timeout=30_000)  # A busy machine must not fail a test.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
