"""Interrupted runs, full disks and several processes, for each command that writes."""

import csv
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import copy_task
import openpyxl
import pytest
import tiny

from pgn_hf.cli import job_flags, main
from pgn_hf.jobs import job
from pgn_hf.jobs.journal import FileJournal

TEXTS = [f"the cat met {name} on the mat." for name in ("Anna", "李", "Bo", "Łódź", "Cy", "Di", "Ed")]
TASKS = {
    "generate": ["generate", "--force-p-gen=0.1"],
    "sample": ["generate", "--do-sample", "--seed=3"],
    "summarize": ["summarize"],
    "translate": ["translate", "--tgt-lang=de", "--prefix=a "],
    "extract": ["extract", "--question=who=a cat?", "--question=where=a mat?", "--threshold=0"],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for part in tiny.wrapped("bart", trained=False):
        part.save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def _folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "model")
    Path("in.csv").write_text("id,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate(TEXTS)), encoding="utf-8")


def command(*flags, task="generate"):
    return [*TASKS.get(task, [task]), "--model=model", "--input=in.csv", "--max-new-tokens=4", *flags]


@pytest.fixture
def run(capsys, monkeypatch):
    """Gives the status and the messages. With `stop_after`, Ctrl-C comes when the output has that many rows."""
    followed_by = FileJournal.followed_by

    def run(*flags, task="generate", stop_after=None):
        def stopping(journal, results):
            yield from islice(followed_by(journal, results), stop_after)
            if stop_after is not None:
                raise KeyboardInterrupt

        monkeypatch.setattr(FileJournal, "followed_by", stopping)
        return main(command(*flags, task=task)), capsys.readouterr().err

    monkeypatch.setattr(job, "MOST_INPUTS", 3)
    return run


def content(name):
    return list(openpyxl.load_workbook(name).active.values) if name.endswith(".xlsx") else Path(name).read_bytes()


def files():
    return {path.name for path in Path().iterdir()} - {"model", "in.csv"}


@pytest.mark.parametrize(
    ("task", "suffix"),
    [("generate", "txt"), ("sample", "jsonl"), ("summarize", "xlsx"), ("translate", "csv"), ("extract", "tsv")],
)
def test_a_resumed_run_writes_what_a_whole_one_does(run, task, suffix, monkeypatch):
    whole, out = f"whole.{suffix}", f"out.{suffix}"
    assert run("--output", whole, task=task)[0] == 0
    assert files() == {whole}
    status, said = run("--output", out, task=task, stop_after=4)
    assert status == 130 and f"The rows so far are in {out}. Add --resume" in said
    assert "--resume goes on" in run("--output", out, task=task)[1]
    status, said = run("--output", out, "--resume", "--batch-size=16", "--device=cpu", task=task)
    assert status == 0 and "has 4 of its 7 rows" in said
    assert content(out) == content(whole)

    monkeypatch.setattr(job_flags, "load_pipeline", lambda *_: pytest.fail("A finished run loaded its model."))
    assert run("--output", out, "--resume", task=task)[0] == 0
    assert content(out) == content(whole)


def edit(name, old, new):
    return lambda: Path(name).write_bytes(Path(name).read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (None, ["--num-beams=2"], "differed in --num-beams (was not given)"),
        (None, ["--max-new-tokens=5", "--overwrite"], "differed in --max-new-tokens (was 4)"),
        (None, ["--prefix=a"], "differed in --prefix"),
        (None, ["--source-column=id"], "differed in the input"),
        (edit("in.csv", b"Ed", b"Eve"), [], "differed in the input"),
        (edit("in.csv", b"\n6,", b"\n7,"), [], "differed in the input"),
        (edit("terms.txt", b"dog", b"mat"), [], "differed in --verbatim-terms"),
        (edit("model/generation_config.json", b"{", b'{"num_beams": 2,'), [], "differed in --model"),
        (edit("out.csv", b"Bo on", b"Bob on"), [], "out.csv has been changed since its run: row 3"),
        (edit(".out.csv.resume", b"}", b""), [], "is damaged"),
        (lambda: Path(".out.csv.resume").unlink(), [], "no record of an unfinished run"),
        (None, ["--output=-"], "Name one with --output"),
    ],
)
def test_resume_refuses_what_has_changed(run, change, flags, message):
    Path("terms.txt").write_text("dog\n")
    same = "--output=out.csv", "--verbatim-terms=terms.txt"
    assert run(*same, stop_after=3)[0] == 130
    if change:
        change()
    before = content("out.csv")
    status, said = run(*same, "--resume", *flags)
    assert status == 1 and message in said, said
    assert content("out.csv") == before


def test_strict_remembers_an_earlier_runs_loss(run):
    Path("in.csv").write_text(f"id,text\n1,\n2,{TEXTS[0]}\n3,\n")
    flags = "--output=out.txt", "--strict", "--min-new-tokens=4", "--resume"
    assert run(*flags, task="summarize", stop_after=2)[0] == 130
    status, said = run(*flags, task="summarize")
    assert status == 1 and "The first is on row 2" in said


def test_a_loss_is_told_when_its_run_stops_and_when_it_goes_on(run):
    Path("in.csv").write_text("text\n" + "cat " * 99 + "\na\nb\n")
    assert "1 of 2 sources were cut" in run("--output=out.txt", stop_after=2)[1]
    assert "1 of 3 sources were cut" in run("--output=out.txt", "--resume")[1]
    assert run("--output=out.txt", "--resume", "--strict")[0] == 1


def test_one_warning_counts_all_windows(run):
    Path("in.csv").write_text("text\n" + "".join("cat " * length + "\n" for length in (1, 99, 1, 1, 99)))
    assert run()[1].count("2 of 5 sources were cut to 64 tokens (max_source_length). See row 2, row 5.") == 1


@pytest.mark.parametrize("task", ["generate", "summarize", "translate", "extract", "explain"])
def test_no_input_is_replaced(run, task):
    Path("terms.html").write_text("dog\n")
    for name in "terms.html", *(() if task == "explain" else ("in.csv", "model/config.json")):
        before = content(name)
        status, said = run("--verbatim-terms=terms.html", f"--output=./{name}", "--overwrite", task=task)
        assert status == 1 and "is the input file" in said
        assert content(name) == before


@contextmanager
def room_for(size):
    """No file may grow past `size` bytes, which to a program is much like a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("task", "name"), [("explain", "a.html"), ("generate", "a.jsonl"), ("generate", "a.xlsx")])
def test_a_full_disk_leaves_the_old_file(run, task, name):
    Path(name).write_text("precious")
    with room_for(4000):
        status, said = run("--output", name, "--overwrite", *["--trace"] * (name == "a.jsonl"), task=task)
    assert status == 1 and f"Cannot write {name}: File too large. Free some space" in said, said
    assert Path(name).read_text() == "precious"
    assert files() - {f".unfinished.{name}", f".{name}.resume"} == {name}


def test_on_a_full_disk_a_table_ends_in_a_whole_row_and_can_go_on(run):
    with room_for(4000):
        status, said = run("--output=out.csv", "--trace")
    assert status == 1 and "Cannot write out.csv" in said
    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True)))
    assert 0 < len(rows) < len(TEXTS) and json.loads(rows[-1]["trace"]) and content("out.csv").endswith(b"\r\n")
    assert run("--output=out.csv", "--trace", "--resume")[0] == run("--output=whole.csv", "--trace")[0] == 0
    assert content("out.csv") == content("whole.csv")


@pytest.mark.parametrize("share", [0.5, 1.5], ids=["weights", "optimizer"])
def test_training_on_a_full_disk_names_the_folder(share, capsys):
    backbone = copy_task.save_backbone(Path("backbone"))
    flags = "--train-file=in.csv --validation-file=in.csv --target-column=id --max-steps=1 --output-dir=out --use-cpu"
    with room_for(int(share * Path(backbone, "model.safetensors").stat().st_size)):
        assert main(["train", f"--model={backbone}", *flags.split()]) == 1
    assert "error: Cannot write out: " in capsys.readouterr().err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gives_one_error(warm_command):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(["pgn-hf", *command()], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    (said,) = messages(done.stderr)
    assert "Cannot write standard output: No space left" in said


def messages(said):
    """Without the progress bar."""
    return [line for line in said.splitlines() if line.strip() and "%|" not in line]


def in_two_processes(*flags):
    """With the variables that both launchers set. Each process's status and messages."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    both = [subprocess.Popen(["pgn-hf", *flags], env=shared | {"RANK": n, "LOCAL_RANK": n}, **pipes) for n in "01"]
    try:
        return [(process.communicate(timeout=120)[0], process.returncode)[::-1] for process in both]
    finally:
        for process in both:
            process.kill()


@pytest.mark.parametrize("task", ["sample", "summarize", "extract", "document"])
def test_two_processes_write_what_one_does(task, warm_command, capsys):
    flags = command("--json", task=task)
    if task == "document":
        Path("in.md").write_text("\n\n".join(f"*{text}* `x` [a dog](a.html)" for text in TEXTS), encoding="utf-8")
        flags = command("--input=in.md", task="translate")
    elif task == "sample":  # Three windows, so the second round leaves a process idle.
        Path("in.csv").write_text("text\n" + "a cat\n" * (2 * job.MOST_INPUTS + 1))
        flags += ["--max-new-tokens=1", "--batch-size=512", "--no-restore"]
    assert main([*flags, "--output=one.txt"]) == 0
    (status, said), second = in_two_processes(*flags, "--output=two.txt")
    assert (status, messages(said), second) == (0, messages(capsys.readouterr().err), (0, ""))
    assert files() - {"in.md"} == {"one.txt", "two.txt"}
    if task in ("extract", "summarize"):  # Scores differ in their last digits from batch to batch.
        one, two = (
            [json.loads(line, parse_float=lambda text: round(float(text), 3)) for line in content(name).splitlines()]
            for name in ("one.txt", "two.txt")
        )
        assert one == two
    else:
        assert content("one.txt") == content("two.txt")


def test_only_the_first_process_explains(warm_command):
    (status, said), second = in_two_processes(*command("--output=a.html", task="explain"))
    assert (status, "Wrote a.html" in said, second) == (0, True, (0, ""))


def test_an_error_ends_both_processes(warm_command):
    first, second = in_two_processes(*command("--input=missing.csv"))
    assert first[0] == second[0] == 1
    assert "missing.csv does not exist" in first[1] and "Process 0 has stopped" in second[1]


def test_torchrun_goes_on_with_one_processs_run(run, warm_command):
    assert (run("--output=one.csv")[0], run("--output=two.csv", stop_after=2)[0]) == (0, 130)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "--no-python", "pgn-hf"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *command("--output=two.csv", "--resume")],
        capture_output=True,
        timeout=300,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
    )
    assert done.returncode == 0, done.stderr
    assert content("two.csv") == content("one.csv")
