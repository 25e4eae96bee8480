"""The real client, against a stand-in Hub."""

import os
import re
import subprocess
import sys

import copy_task
import pytest
import stand_in_hub
import tiny
import torch
from datasets import Dataset
from huggingface_hub import HfApi, ModelCard
from stand_in_hub import TOKEN, USER
from transformers import AutoModel, AutoTokenizer

from pgn_hf import PointerGeneratorCallback, add_copy_head
from pgn_hf.loading.models import load
from pgn_hf.training import run
from pgn_hf.training.hub import is_public_dataset
from pgn_hf.training.lstm import LstmArguments, build_lstm

REPO = f"{USER}/names"
quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def hub(tmp_path):
    with stand_in_hub.serving(tmp_path / "home") as hub:
        yield hub


@pytest.fixture
def train(tmp_path):
    backbone = copy_task.save_backbone(tmp_path / "tiny-t5")
    file = copy_task.write_rows(tmp_path / "rows.jsonl", copy_task.pairs(20))
    return lambda *flags: copy_task.train(backbone, file, tmp_path / "names", *flags)


def check_nothing_private(hub, folder):
    assert not any(TOKEN.encode() in body for body in hub.bodies)
    for files in hub.commits[REPO]:
        for path, data in files.items():
            # torch.save writes a zip file, and a bare pickle starts with its protocol.
            assert path.endswith(".safetensors") or not data.startswith((b"PK", b"\x80")), path
            assert TOKEN.encode() not in data and str(folder).encode() not in data, path


def check_loads_as(name, model, tokenizer):
    loaded, its_tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    torch.testing.assert_close(
        loaded(**tiny.batch(its_tokenizer, targets=tiny.TARGETS)).logits, model.eval()(**rows).logits
    )


def reloaded(folder):
    """A model and tokenizer that know a local path."""
    for part in tiny.wrapped():
        part.save_pretrained(folder)
    return AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("while_saving", [False, True])
def test_model_and_tokenizer(hub, tmp_path, while_saving):
    parts = reloaded(tmp_path / "start")
    for part in parts:
        if while_saving:
            part.save_pretrained(tmp_path / "names", push_to_hub=True, token=TOKEN)
        else:
            part.push_to_hub("names", token=TOKEN)
    check_nothing_private(hub, tmp_path)
    assert {"modeling_pointer_generator.py", "tokenization_pointer_generator.py"} < hub.files(REPO).keys()
    check_loads_as(REPO, *parts)


@pytest.mark.parametrize("strategy", ["every_save", "checkpoint"])
def test_trainer_with_the_callback(hub, tmp_path, strategy):
    model, tokenizer = reloaded(tmp_path / "start")
    folder = tmp_path / "names"
    folder.mkdir()
    (folder / ".gitignore").write_text("notes.txt")
    (folder / "notes.txt").write_text("mine")
    settings = {"push_to_hub": True, "hub_token": TOKEN, "hub_strategy": strategy, "save_strategy": "steps"}
    trainer = copy_task.trainer(
        model, tokenizer, folder, copy_task.pairs(8), callbacks=[PointerGeneratorCallback()], **settings
    )
    trainer.train()
    trainer.push_to_hub()

    assert TOKEN.encode() in (folder / "training_args.bin").read_bytes()
    check_nothing_private(hub, tmp_path)
    assert "notes.txt" not in hub.files(REPO)
    in_mid_run = hub.commits[REPO][1]
    assert "README.md" not in in_mid_run
    assert {path.name for path in (tmp_path / "start").iterdir()} <= in_mid_run.keys()
    check_loads_as(REPO, model, tokenizer)


def test_the_command_uploads_a_model_whose_card_runs_without_pgn_hf(hub, train, tmp_path):
    folder = tmp_path / "names"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    flags = ["--hub-token", TOKEN, "--hub-private-repo", "true", "--hub-revision", "v1", "--overwrite-output-dir"]
    assert train("--push-to-hub", "--prefix", "copy: ", "--card-example", "name 京", *flags) == 0

    assert hub.private[REPO] and hub.revisions == ["v1"]
    local = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name != "notes.txt"}
    assert hub.files(REPO) == local
    check_nothing_private(hub, tmp_path)
    assert not any(TOKEN.encode() in path.read_bytes() for path in folder.glob("checkpoint-*/*"))

    card = ModelCard.load(REPO).text
    usage, printed = re.findall(r"```\w+\n(.*?)```", card, re.DOTALL)
    assert f"name = '{REPO}'" in usage and "revision='v1'" in usage
    script = "import sys; sys.modules['pgn_hf'] = None\n" + usage
    environment = os.environ | hub.environment | {"PYTHONIOENCODING": "utf-8"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, encoding="utf-8")
    assert done.stdout == printed, done.stderr


def test_a_later_push_keeps_the_cards_example_and_licence(hub, train, tmp_path):
    assert train("--card-example", "name Søren", "--card-data-name", "Names (CC0)") == 0
    card = ModelCard.load(tmp_path / "names/README.md")
    card.data.license = "mit"
    card.save(tmp_path / "names/README.md")
    for flags, status in ([], 0), ([], 1), (["--overwrite"], 0):
        assert train("--push-to-hub", "--resume", *flags) == status
        pushed = ModelCard(hub.files(REPO)["README.md"].decode())
        assert "text = 'name Søren'" in pushed.text and "Names (CC0)" in pushed.text and pushed.data.license == "mit"


def test_a_push_takes_the_old_models_files_away_and_no_others(hub, train, tmp_path):
    old = ["adapter_config.json", "adapter_model.safetensors", "added_tokens.json", "model-00001-of-00002.safetensors"]
    others = [".gitattributes", "LICENSE", "onnx/config.json", "model-cards/a-of-b.safetensors", "results.json"]
    HfApi().create_repo(REPO)
    hub.commits[REPO].append(dict.fromkeys(old + others, b'{"x": 999}'))
    assert train("--push-to-hub", "--overwrite") == 0
    assert hub.files(REPO).keys() == {*copy_task.facts(tmp_path / "names")["files"], "training_run.json", *others}
    check_loads_as(REPO, *load(tmp_path / "names"))


@pytest.mark.parametrize("flags", [[], ["--save-strategy", "no"], ["--save-only-model"]], ids=str)
def test_a_failed_upload_keeps_the_model_and_can_be_repeated(hub, train, tmp_path, capsys, flags):
    hub.refused_commits = 1
    assert train("--push-to-hub", *flags) == 1
    assert "repeat the command with --resume" in capsys.readouterr().err
    weights = (tmp_path / "names/model.safetensors").read_bytes()
    assert train("--push-to-hub", *flags, "--resume") == 0
    assert hub.files(REPO)["model.safetensors"] == weights


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--push-to-hub", "--hub-token", "hf_wrong"], "hf auth login"),
        (["--push-to-hub", "--hub-model-id", "a/b/c"], "a/b/c"),
        (["--push-to-hub", "--hub-model-id", "模型"], "Check --hub-model-id"),
        (["--push-to-hub", "--hub-private-repo", "true"], "exists and is public"),
        (["--push-to-hub", "--hub-strategy", "checkpoint"], "uploads once, at the end"),
        (["--hub-model-id", "names"], "--hub-model-id goes with --push-to-hub"),
    ],
)
def test_what_would_fail_is_refused_before_training(hub, train, tmp_path, capsys, flags, message):
    HfApi().create_repo(REPO)
    assert train(*flags) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "names").exists()


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin", "README.md"])
def test_nothing_on_the_hub_is_replaced_unasked(hub, train, tmp_path, capsys, file):
    HfApi().create_repo(REPO)
    hub.commits[REPO].append({file: b"mine"})
    assert train("--push-to-hub", "--overwrite-output-dir") == 1
    assert f"has {file}, which this push would replace" in capsys.readouterr().err
    assert not (tmp_path / "names").exists()
    with pytest.raises(FileExistsError, match=r"PointerGeneratorCallback\(overwrite=True\)"):
        pushing_trainer(tiny.wrapped(), tmp_path).train()
    with pytest.raises(FileExistsError):
        pushing_trainer(tiny.wrapped(), tmp_path, push_to_hub=False).push_to_hub()
    assert hub.files(REPO) == {file: b"mine"}
    pushing_trainer(tiny.wrapped(), tmp_path, PointerGeneratorCallback(overwrite=True)).push_to_hub()
    assert {name: hub.files(REPO)[name] for name in ("model.safetensors", "README.md")} == {
        name: (tmp_path / "names" / name).read_bytes() for name in ("model.safetensors", "README.md")
    }


def test_nor_is_a_model_that_came_during_the_run_but_a_new_branch_is_free(hub, train, monkeypatch, capsys):
    monkeypatch.setattr(run, "plot_curves", lambda *_: hub.commits[REPO].append({"config.json": b"theirs"}))
    assert train("--push-to-hub") == 1
    assert "or give --overwrite" in capsys.readouterr().err and hub.files(REPO) == {"config.json": b"theirs"}
    assert train("--push-to-hub", "--resume", "--hub-revision", "v2") == 0 and hub.revisions == ["v2"]


def pushing_trainer(parts, tmp_path, callback=None, **settings):
    callbacks = [callback or PointerGeneratorCallback()]
    settings = {"push_to_hub": True, "save_strategy": "steps"} | settings
    return copy_task.trainer(*parts, tmp_path / "names", copy_task.pairs(8), callbacks=callbacks, **settings)


@pytest.fixture
def patients(tmp_path):
    rows = [{"secret_note": f"the secretname {n} has secretitis", "secret_code": "secretitis"} for n in range(20)]
    file = copy_task.write_rows(tmp_path / "secret_patients.jsonl", rows)
    columns = ["--source-column", "secret_note", "--target-column", "secret_code"]
    return lambda model, *flags: copy_task.train(model, file, tmp_path / "names", *columns, "--push-to-hub", *flags)


def test_no_row_file_or_column_is_named_to_the_hub(hub, patients, tmp_path):
    assert patients(copy_task.save_backbone(tmp_path / "tiny-t5")) == 0
    assert not hub.private[REPO] and "README.md" in hub.files(REPO)
    assert not any(b"secret" in data for data in (*hub.files(REPO).values(), *hub.bodies))


def test_only_a_public_data_set_is_named(hub):
    hub.public_datasets.add("someone/open")
    assert is_public_dataset("someone/open") and not is_public_dataset("someone/closed")


@pytest.mark.filterwarnings("ignore:.*start at random")
def test_a_vocabulary_of_the_users_words_is_public_only_by_choice(hub, patients, tmp_path, capsys):
    (vectors := tmp_path / "secret_vectors.txt").write_text("the 1 2 3\n")
    small = ["--encoder-hidden-size", 8, "--embeddings", vectors, "--learning-rate", 0.3]
    assert patients("lstm", *small) == 0 and hub.private[REPO]
    assert [path for path, data in hub.files(REPO).items() if b"secret" in data] == ["tokenizer.json"]

    HfApi().create_repo(public := f"{USER}/public")
    flags = ["--hub-model-id", public, "--overwrite-output-dir"]
    for model, its_flags in ("lstm", small), (tmp_path / "names", []):
        assert patients(model, *its_flags, *flags) == 1 and not hub.files(public)
        assert "set --hub-private-repo to false" in capsys.readouterr().err
    assert patients("lstm", *small, *flags, "--hub-private-repo", "false") == 0 and hub.files(public)


def test_so_it_is_with_the_tokenizer_alone(hub, tmp_path):
    _, built = add_copy_head(*build_lstm(Dataset.from_list(copy_task.pairs(8)), LstmArguments(encoder_hidden_size=8)))
    built.save_pretrained(tmp_path / "start")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "start")
    tokenizer.push_to_hub("names")
    assert hub.private[REPO] and "tokenizer.json" in hub.files(REPO)

    HfApi().create_repo(public := f"{USER}/public")
    for private in None, True:
        with pytest.raises(ValueError, match="pass private=False"):
            built.push_to_hub("public", private=private)
    with pytest.raises(ValueError, match="pass private=False"):
        tokenizer.save_pretrained(tmp_path / "public", push_to_hub=True)
    assert not hub.files(public)
    tokenizer.push_to_hub("public", private=False)
    assert "tokenizer.json" in hub.files(public)


def test_so_it_is_with_the_callback(hub, tmp_path):
    parts = add_copy_head(*build_lstm(Dataset.from_list(copy_task.pairs(8)), LstmArguments(encoder_hidden_size=8)))
    with pytest.raises(ValueError, match="vocabulary is made of the words"):
        pushing_trainer(parts, tmp_path, push_to_hub=False).push_to_hub()
    with pytest.raises(ValueError, match="vocabulary is made of the words"):
        pushing_trainer(parts, tmp_path).train()
    with pytest.raises(ValueError, match="exists and is public"):
        pushing_trainer(tiny.wrapped(), tmp_path, hub_private_repo=True).train()
    assert not hub.files(REPO)
    for name, private in ("names", False), ("closed", True):
        pushing_trainer(parts, tmp_path, hub_model_id=name, hub_private_repo=private).push_to_hub()
        assert "tokenizer.json" in hub.files(f"{USER}/{name}") and hub.private[f"{USER}/{name}"] == private


@pytest.mark.parametrize("name", ["predictions.txt", "logs/config.json", "rows.pkl", "train.py"])
def test_the_callback_publishes_a_users_file_only_when_told(hub, tmp_path, name):
    trainer = pushing_trainer(tiny.wrapped(), tmp_path)
    trainer.save_metrics("train", trainer.train().metrics)
    (path := tmp_path / "names" / name).parent.mkdir(exist_ok=True)
    path.write_text("secret")
    with pytest.raises(ValueError, match=f"{name} there is no part of the model"):
        trainer.push_to_hub()
    assert not any(b"secret" in body or name.encode() in body for body in hub.bodies)
    pushing_trainer(tiny.wrapped(), tmp_path, PointerGeneratorCallback(overwrite=True, upload=[name])).push_to_hub()
    assert (name in hub.files(REPO)) == (name != "rows.pkl")


def test_a_checkpoint_that_goes_up_before_the_gitignore_has_no_token(hub, tmp_path):
    hub.refused_commits = 1
    pushing_trainer(tiny.wrapped(), tmp_path, hub_token=TOKEN, hub_strategy="checkpoint").train()
    assert "last-checkpoint/config.json" in hub.files(REPO) and ".gitignore" not in hub.files(REPO)
    assert not any(TOKEN.encode() in data for data in hub.files(REPO).values())
