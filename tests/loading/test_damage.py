import re
import shutil

import copy_task
import peft
import pytest
import stand_in_hub
import tiny
from huggingface_hub import HfApi
from safetensors.torch import load_file, save_file
from transformers import AutoModel, GenerationConfig, pipeline

import pgn_hf
from pgn_hf.cli import main
from pgn_hf.hull.solve import SHIPPED_WEIGHTS, load_model
from pgn_hf.loading.damage import folder_of
from pgn_hf.loading.models import load

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
DAMAGE = {
    "is cut short": lambda data: data[: len(data) // 2],
    "is empty": lambda _: b"",
    "is only a Git LFS pointer": lambda _: POINTER,
}
FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole")
    for part in pgn_hf.add_copy_head(copy_task.save_backbone(root / "stock")):
        part.save_pretrained(root / "ours")
    return root


@pytest.fixture(params=["stock", "ours"])
def folder(saved, tmp_path, request):
    return shutil.copytree(saved / request.param, tmp_path / "model")


@pytest.mark.parametrize("file", FILES)
def test_a_damaged_file_is_named(folder, file):
    whole = (folder / file).read_bytes()
    for fault, damage in DAMAGE.items():
        (folder / file).write_bytes(damage(whole))
        with pytest.raises(OSError, match=re.escape(f"{folder / file} {fault}")):
            load(folder)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_missing_file_is_named(folder, file, capsys):
    (folder / file).unlink()
    assert main(["generate", "--model", str(folder), "a"]) == 1
    said = capsys.readouterr().err
    assert file in said and "sentencepiece" not in said


def test_a_damaged_generation_config_stops_the_pipeline_too(folder):
    (folder / "generation_config.json").write_text('{"num_beams":')
    # `pipeline` puts an error of `from_pretrained` inside one of its own.
    with pytest.raises((OSError, ValueError), match=r"generation_config\.json is cut short"):
        pipeline("pointer-generator", model=str(folder))


@pytest.mark.parametrize("kind", ["head", "lstm", "hull"])
def test_a_damaged_generation_config_stops_the_auto_classes(tmp_path, kind):
    model = {"head": tiny.wrapped, "lstm": tiny.lstm, "hull": lambda: [load_model(SHIPPED_WEIGHTS)]}[kind]()[0]
    model.save_pretrained(tmp_path / "inner")
    (path := tmp_path / "inner/generation_config.json").write_text('{"num_beams":')
    with pytest.raises(OSError, match=re.escape(f"{path} is cut short")):
        AutoModel.from_pretrained(tmp_path, subfolder="inner")
    model = AutoModel.from_pretrained(path.parent, generation_config=GenerationConfig(num_beams=3))
    assert model.generation_config.num_beams == 3


@pytest.mark.filterwarnings("error::UserWarning")
def test_only_ours_is_sure_to_have_had_a_generation_config(saved, tmp_path):
    shutil.copytree(saved, tmp_path / "copy", ignore=shutil.ignore_patterns("generation_config.json"))
    load(tmp_path / "copy/stock")
    for loader in load, AutoModel.from_pretrained:
        with pytest.raises(OSError, match=r"generation_config\.json is missing"):
            loader(tmp_path / "copy/ours")


def test_a_missing_weight_is_not_filled_in_at_random(folder):
    weights = load_file(folder / "model.safetensors")
    del weights[lost := next(name for name in weights if "decoder" in name and "embed" not in name)]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ValueError, match=f"lacks 1 of the model's weights, such as {lost}"):
        load(folder)


def test_an_adapters_folder_needs_no_generation_config(saved, tmp_path):
    lora = peft.LoraConfig(target_modules="all-linear", modules_to_save=["copy_head"])
    peft.get_peft_model(AutoModel.from_pretrained(saved / "ours"), lora).save_pretrained(tmp_path)
    assert AutoModel.from_pretrained(tmp_path).generation_config.max_new_tokens


def test_a_file_of_the_users_is_not_blamed(folder):
    (folder / "results.json").write_text("{}\n{}\n")
    (folder / "model.safetensors").unlink()
    with pytest.raises(OSError, match=r"model\.safetensors"):
        load(folder)


def test_a_shard_is_named(tmp_path):
    tiny.backbone("t5").save_pretrained(tmp_path, max_shard_size="20KB")
    shard = sorted(tmp_path.glob("model-*"))[1]
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(OSError, match=f"{shard.name} is cut short"):
        pgn_hf.add_copy_head(tmp_path)


def test_a_damaged_download_is_named(saved, tmp_path):
    with stand_in_hub.serving(tmp_path / "home"):
        name = HfApi().create_repo("tiny").repo_id
        HfApi().upload_folder(repo_id=name, folder_path=saved / "stock")
        load(name)
        (folder_of(name) / "generation_config.json").write_text("{")
        with pytest.raises(OSError, match=f"hf download {name} generation_config.json --force-download"):
            load(name)


@pytest.mark.parametrize("file", FILES[:3])
def test_a_hull_model(tmp_path, file):
    path = shutil.copytree(SHIPPED_WEIGHTS, tmp_path / "hull") / file
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(OSError, match=f"{file} is cut short"):
        load_model(path.parent)
