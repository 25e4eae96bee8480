"""Killed, resumed, repeated, diverging and distributed runs."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import copy_task
import pytest
import torch
from copy_task import facts, train, train_flags, weights, write_rows

from pgn_hf import PointerGeneratorForConditionalGeneration
from pgn_hf.cli import main
from pgn_hf.tasks import generation
from pgn_hf.training import run

quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return copy_task.save_backbone(tmp_path_factory.mktemp("models") / "tiny-t5", dropout=0.1)


@pytest.fixture
def file(tmp_path):
    return write_rows(tmp_path / "rows.jsonl", copy_task.pairs(60))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(backbone, file, tmp_path, out, warm_command):
    # An epoch has 4 steps, so checkpoints fall within later epochs.
    flags = ["--max-steps", 30, "--save-steps", 7, "--coverage-weight", 1, "--learning-rate", 1e-3, "--resume"]
    command = ["pgn-hf", *train_flags(backbone, file, out, *flags, "--card-example", "public")]
    with subprocess.Popen(command) as process:
        while not any(out.glob("checkpoint-*/origin.json")) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert process.returncode != 0 and not (out / "model.safetensors").exists()
    (out / "checkpoint-28").mkdir(exist_ok=True)
    (out / "checkpoint-28" / "model.safetensors").write_bytes(b"cut short")

    assert train(backbone, file, out, *flags) == 0
    assert train(backbone, file, tmp_path / "unbroken", *flags) == 0
    assert facts(out)["saved_step"] == 30 and facts(out)["card"] == {"card_example": "public"}
    torch.testing.assert_close(weights(out), weights(tmp_path / "unbroken"), atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["lstm", "--lora", "--no-copy"])
def test_every_kind_of_run_resumes_exactly(backbone, file, tmp_path, out, kind):
    model, flags = ("lstm", ["--encoder-hidden-size", 8]) if kind == "lstm" else (backbone, [kind])
    flags += ["--max-steps", 7, "--save-steps", 5, "--eval-strategy", "no"]
    assert train(model, file, out, *flags) == 0
    assert train(model, file, tmp_path / "resumed", *flags, "--resume-from-checkpoint", out / "checkpoint-5") == 0
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(out), atol=0, rtol=0)

    # From the last checkpoint there is nothing left to do but to load it.
    assert train(model, file, tmp_path / "over", *flags, "--resume-from-checkpoint", out / "checkpoint-7") == 0
    torch.testing.assert_close(weights(tmp_path / "over"), weights(out), atol=0, rtol=0)


def test_an_earlier_result_is_replaced_only_when_told(backbone, file, tmp_path, out, capsys):
    train(backbone, file, out, "--max-steps", 3, "--save-steps", 2)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    other = write_rows(tmp_path / "other.jsonl", copy_task.pairs(60, seed=1))
    for model, rows, flags, message in (
        (backbone, file, [], "--overwrite-output-dir to replace"),
        (backbone, other, ["--resume"], "comes from a run with other train and validation rows"),
        (backbone, file, ["--resume", "--no-copy"], "comes from a run with another model: {'copy_head': True"),
        (backbone, file, ["--resume", "--prefix", "x"], "comes from a run with other settings: {'prefix': ''}"),
        (backbone, file, ["--resume", "--learning-rate", 1], "other settings: {'learning_rate': 0.0003}"),
        (backbone, file, ["--resume", "--patience", 9], "other settings: {'patience': 3}"),
        (backbone, file, ["--resume", "--generation-num-beams", 2], "other settings: {'generation_num_beams': None}"),
        (out / "checkpoint-3", file, ["--overwrite-output-dir"], "checkpoint-3, which it reads"),
        (backbone, file, ["--resume-from-checkpoint", out / "checkpoint-2"], "--overwrite-output-dir to replace"),
        (tmp_path / "no" / "model", file, ["--overwrite-output-dir"], "Found no model"),
    ):
        assert train(model, rows, out, *flags) == 1
        assert message in capsys.readouterr().err
        assert contents(out) == before

    assert train(backbone, file, out, "--resume", "--max-steps", 3, "--warmup-steps", 1) == 0
    assert "nothing is trained" in capsys.readouterr().err
    assert (facts(out)["steps"], facts(out)["settings"]["warmup_steps"]) == (3, 0)
    assert train(backbone, file, out, "--resume", "--max-steps", 4) == 0
    assert "other settings: {'max_steps': 3}" in capsys.readouterr().err and facts(out)["steps"] == 4

    (out / "spiece.model").write_text("of the earlier run")
    (out / "training_run.json").write_text(json.dumps(facts(out) | {"files": [*facts(out)["files"], "spiece.model"]}))
    assert train(out, file, out, "--overwrite-output-dir") == 0
    left = {path.name for path in out.iterdir()} - set(facts(out)["files"])
    assert left == {"notes.txt", "checkpoint-2", "training_run.json", "before-training"}


def test_resuming_clears_away_a_checkpoint_that_was_cut_short_and_not_a_users_own(backbone, file, out, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    own = shutil.copytree(backbone, out.with_name("own") / "checkpoint-9")
    assert train(backbone, file, own.parent, "--resume") == 1 and own.is_dir()
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", interrupt)
        assert train(backbone, file, out) == 130 and (out / "checkpoint-2/model.safetensors").exists()
    assert train(backbone, file, out, "--resume") == 0 and not list(out.glob(".*"))


def test_resuming_keeps_a_card_that_was_edited(backbone, file, out, capsys):
    assert train(backbone, file, out) == 0
    card = out / "README.md"
    written = card.read_text(encoding="utf-8")
    for edited in written.replace("## Use", "## Use at home"), written + "Thanks.", "# Mine":
        card.write_text(edited, encoding="utf-8")
        assert train(backbone, file, out, "--resume") == 1
        assert "has been edited" in capsys.readouterr().err and card.read_text(encoding="utf-8") == edited
    card.write_text(written, encoding="utf-8", newline="\r\n")
    assert train(backbone, file, out, "--resume") == 0


def test_a_run_in_its_models_folder_keeps_that_model_and_resumes_from_it(backbone, file, out):
    shutil.copytree(backbone, out)
    flags = ["--overwrite-output-dir", "--lora", "--learning-rate", 0.01]
    assert train(out, file, out, *flags) == 0
    trained = weights(out)
    assert train(out, file, out, *flags, "--resume") == 0
    torch.testing.assert_close(weights(out), trained, atol=0, rtol=0)
    kept = {path.name: data for path, data in contents(out / "before-training").items()}
    assert kept == {path.name: data for path, data in contents(backbone).items()}


@pytest.mark.parametrize("name", ["checkpoint-1/rows.jsonl", "vocab.json"])
def test_rows_that_a_run_would_delete_are_refused(backbone, file, out, name, capsys):
    (out / name).parent.mkdir(parents=True)
    assert train(backbone, file.rename(out / name), out, "--overwrite-output-dir") == 1
    assert f"would delete {out / name}" in capsys.readouterr().err and (out / name).exists()


def test_an_interruption_while_scoring_keeps_the_model(backbone, file, out, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "predict", interrupt)
    assert train(backbone, file, out) == 130
    assert facts(out)["scores"] is None and weights(out)["copy_head.gate_weight"].any()


@pytest.mark.parametrize(
    ("fault", "step", "message"),
    [("loss", 5, "The training loss is nan at step 6"), ("gradient", 6, "is not finite at step 6")],
)
def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(
    backbone, file, out, monkeypatch, capsys, fault, step, message
):
    steps = []

    def spoil(module, _, output):
        if isinstance(module, PointerGeneratorForConditionalGeneration) and module.training:
            steps.append(1)
            if len(steps) == step and fault == "loss":
                output.loss = output.loss * torch.nan
            elif len(steps) == step:
                output.loss.register_hook(lambda gradient: gradient * torch.nan)

    flags = ["--max-steps", 20, "--save-steps", 3, "--save-total-limit", 1, "--logging-strategy", "no"]
    with torch.nn.modules.module.register_module_forward_hook(spoil):
        assert train(backbone, file, out, *flags) == 1
    said = capsys.readouterr().err
    assert message in said and f"The last good checkpoint is {out / 'checkpoint-3'}" in said
    assert [path.name for path in out.iterdir()] == ["checkpoint-3"]
    assert all(weight.isfinite().all() for weight in weights(out / "checkpoint-3").values())


def test_two_processes_give_the_result_of_one(tmp_path, out, warm_command):
    backbone = copy_task.save_backbone(tmp_path / "model")
    # In each step, one process gets short rows with no OOV, and the other long rows with several.
    plain = [{"source": f"cat {number}", "target": "cat"} for number in range(4)]
    named = [{"source": f"{name} met 京 and 都 in {name}ź", "target": f"{name} met 都"} for name in "李王张刘"]
    file = write_rows(tmp_path / "rows.jsonl", plain + named)
    validation = write_rows(tmp_path / "validation.jsonl", named[:2] + plain[:1])
    flags = ["--validation-file", validation, "--max-steps", 4, "--coverage-weight", 1, "--use-cpu"]
    flags += ["--optim", "sgd", "--learning-rate", 0.02, "--max-grad-norm", 0, "--metric-for-best-model", "rougeL"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    two = train_flags(
        backbone, file, out, *flags, "--per-device-train-batch-size", 4, "--per-device-eval-batch-size", 1
    )
    done = subprocess.run(
        [sys.executable, "-m", *launch, "--no-python", "pgn-hf", *two],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
    )
    assert done.returncode == 0, done.stderr

    assert train(backbone, file, tmp_path / "one", *flags, "--per-device-train-batch-size", 8) == 0
    assert facts(out)["settings"]["processes"] == 2 and weights(out)["copy_head.gate_weight"].abs().max() > 1e-4
    torch.testing.assert_close(weights(out), weights(tmp_path / "one"))
    assert json.loads(done.stdout)["chrf"] == facts(tmp_path / "one")["scores"]["chrf"]
    assert facts(out)["log_history"][-2]["eval_rougeL"] == facts(tmp_path / "one")["log_history"][-2]["eval_rougeL"]


def test_an_interrupted_generate_keeps_what_it_had(backbone, file, tmp_path, monkeypatch):
    flags = ["generate", "--model", str(backbone), "--input", str(file), "--batch-size", "1", "--max-new-tokens", "2"]
    assert main([*flags, "--output", str(tmp_path / "whole.jsonl")]) == 0
    output, on_disk, result = tmp_path / "part.jsonl", [], generation._result

    def interrupt_row_40(*arguments, **options):
        on_disk.append(output.read_bytes().splitlines())
        if len(on_disk) == 40:
            raise KeyboardInterrupt
        return result(*arguments, **options)

    monkeypatch.setattr(generation, "_result", interrupt_row_40)
    assert main([*flags, "--output", str(output)]) == 130
    # Read before the interruption, so a killed run would have them too.
    assert on_disk[-1] == (tmp_path / "whole.jsonl").read_bytes().splitlines()[:39] == output.read_bytes().splitlines()
