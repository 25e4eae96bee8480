"""What a run checks before its first step: its decoding, its end, and the checkpoint that it goes on from."""

import json
import shutil

import copy_task
import pytest
import torch
from copy_task import facts, train, weights

from pgn_hf.cli import main
from pgn_hf.training import run

quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")
REHEARSE = run.TrainingRun._rehearse
STEPS = ["--save-steps", 1, "--learning-rate", 0]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    rows = copy_task.write_rows(folder / "rows.jsonl", copy_task.pairs(20))
    return copy_task.save_backbone(folder / "tiny", dropout=0.1), rows


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def rehearsed(quick, monkeypatch):
    monkeypatch.setattr(run.TrainingRun, "_rehearse", REHEARSE)


@pytest.fixture
def no_step(monkeypatch):
    return lambda: monkeypatch.setattr(run, "build_trainer", lambda *_: pytest.fail("It went on to train."))


def config_flag(tmp_path, **settings):
    (tmp_path / "decoding.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    return "--generation-config", tmp_path / "decoding.json"


def decoding(folder):
    return json.loads((folder / "generation_config.json").read_text()) | {"_from_model_config": False}


def test_a_generation_config_changes_only_what_it_names(start, tmp_path, out, rehearsed):
    assert train(*start, out, *config_flag(tmp_path, num_beams=2)) == 0
    assert decoding(out) == decoding(start[0]) | {"num_beams": 2, "max_new_tokens": 8}
    # The penalty needs the beams that the model has, and one length replaces the other.
    flags = config_flag(tmp_path, length_penalty=2.0, max_length=6)
    assert train(out, start[1], tmp_path / "more", *flags) == 0
    assert decoding(tmp_path / "more") == decoding(start[0]) | {"num_beams": 2, "length_penalty": 2.0, "max_length": 6}


def test_a_model_that_returns_several_sequences_is_trained_and_scored(start, tmp_path, out, rehearsed, capsys):
    model = shutil.copytree(start[0], tmp_path / "several")
    several = {"num_beams": 3, "num_return_sequences": 3, "return_dict_in_generate": True}
    (model / "generation_config.json").write_text(json.dumps(decoding(model) | several))
    assert train(model, start[1], out, "--metric-for-best-model", "rougeL") == 0
    assert "Dropped num_return_sequences=3" in capsys.readouterr().err
    assert decoding(out) == decoding(start[0]) | {"num_beams": 3, "max_new_tokens": 8}
    assert main(["evaluate", "--model", str(model), "--input", str(start[1]), "--max-new-tokens", "2"]) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_beam": 2}, "'num_beam', which is no setting"),
        ({"max_new_tokens": -1}, "can't decode with"),
        ({"repetition_penalty": -1.0}, "Decoding would fail after the training"),
        ({"forced_bos_token_id": 10**6}, "Decoding would fail after the training"),
    ],
    ids=str,
)
def test_decoding_that_would_fail_stops_the_run_first(
    start, tmp_path, out, rehearsed, no_step, capsys, settings, message
):
    no_step()
    assert train(*start, out, *config_flag(tmp_path, **settings)) == 1
    assert message in capsys.readouterr().err
    assert not list(out.glob("*"))


def test_so_does_a_folder_in_a_files_place(start, out, rehearsed, no_step, capsys):
    no_step()
    (out / "README.md").mkdir(parents=True)
    assert train(*start, out, "--overwrite-output-dir") == 1
    assert "README.md is a folder" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["--lora", "lstm"])
def test_the_rehearsal_changes_nothing(start, tmp_path, out, monkeypatch, kind):
    model, flags = ("lstm", ["--encoder-hidden-size", 8]) if kind == "lstm" else (start[0], [kind])
    assert train(model, start[1], tmp_path / "plain", *flags) == 0
    monkeypatch.setattr(run.TrainingRun, "_rehearse", REHEARSE)
    assert train(model, start[1], out, *flags) == 0
    torch.testing.assert_close(weights(out), weights(tmp_path / "plain"), atol=0, rtol=0)
    for name in "config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json":
        assert (out / name).read_text() == (tmp_path / "plain" / name).read_text()


def test_a_damaged_or_missing_file_stops_a_resumed_run(start, out, no_step, capsys):
    assert train(*start, out, *STEPS) == 0
    no_step()
    state = ["model.safetensors", "optimizer.pt", "scheduler.pt", "rng_state.pth", "trainer_state.json"]
    needed = [out / "checkpoint-2" / name for name in state] + [out / "checkpoint-1/model.safetensors"]  # The best.
    for path in *needed, out / "checkpoint-2/origin.json", out / "training_run.json":
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        assert train(*start, out, *STEPS, "--resume", "--max-steps", 3) == 1
        assert f"{path} is cut short" in capsys.readouterr().err
        path.unlink()
        if path in needed:
            assert train(*start, out, *STEPS, "--resume", "--max-steps", 3) == 1
            assert f"{path} is missing" in capsys.readouterr().err
        path.write_bytes(whole)


def test_a_finished_run_with_no_checkpoint_is_only_scored_again(start, tmp_path, out, no_step, monkeypatch, capsys):
    flags = ["--save-strategy", "no", "--resume"]
    assert train(*start, out, *flags) == 0
    first = facts(out)
    # Another library's adapter would be loaded in place of the new model.
    (out / "adapter_config.json").write_text("{}")
    assert train(*start, out, *flags, "--max-steps", 3, "--overwrite-output-dir") == 0
    assert (first["steps"], facts(out)["steps"], (out / "adapter_config.json").exists()) == (2, 3, False)

    no_step()
    before = facts(out)
    (out / "README.md").unlink()
    assert train(*start, out, *flags, "--max-steps", 3) == 0
    assert facts(out) == before and (out / "README.md").is_file()
    assert train(*start, out, *flags, "--max-steps", 4) == 1
    assert "other settings: {'max_steps': 3}" in capsys.readouterr().err
    other = copy_task.write_rows(tmp_path / "other.jsonl", copy_task.pairs(20, seed=1))
    assert train(start[0], other, out, *flags, "--max-steps", 3) == 1
    assert "other train and validation rows" in capsys.readouterr().err
