"""The docs' examples rely on `warm_python` to fail when they do."""

import subprocess

import pytest


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("sys.exit(3)", 3), ("sys.exit('why')", 1), ("1 / 0", 1), ("os.kill(os.getpid(), 9)", 1)],
)
def test_a_script_gets_the_callers_setting_and_gives_its_status(warm_python, tmp_path, ending, status):
    script = f"import os, sys\nprint(input(), sys.argv[1], os.environ['WORD'], flush=True)\n{ending}"
    (tmp_path / "script.py").write_text(script)
    command = [*warm_python, "script.py", "b"]
    done = subprocess.run(command, input="a", cwd=tmp_path, env={"WORD": "c"}, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("a b c\n", status)
