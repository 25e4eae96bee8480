"""A checkpoint's own code, run where nothing but Transformers, torch and their needs can be imported."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import tiny
import torch

import pgn_hf
from pgn_hf.training.word_vocabulary import build_word_tokenizer

RUN = """
import json, sys, torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

def outputs(folder, auto_class, again=None):
    model = auto_class.from_pretrained(folder, trust_remote_code=again is not None)
    parts = [model]
    if model.config.model_type == "pointer-network":
        result = model.generate(torch.tensor([[[0.0, 0.1], [0.9, 0.3], [0.4, 0.8], [0.5, 0.4]]])).tolist()
    else:
        parts.append(tokenizer := AutoTokenizer.from_pretrained(folder, trust_remote_code=again is not None))
        batch = tokenizer(["the cat met 李 in Łódź", "北京是大城市"], padding=True, return_tensors="pt")
        ids = model.generate(**batch, num_beams=2, max_new_tokens=6)
        maps = {key: batch[key] for key in batch if key == "source_oovs"}
        result = [batch["input_ids"].tolist(), tokenizer.batch_decode(ids, **maps)]
    for part in parts if again else []:
        part.save_pretrained(again)
    return result
"""
WITHOUT_THE_PACKAGE = f"""
import sys
for name in "pgn_hf accelerate datasets peft scipy matplotlib".split() + sys.argv[1].split():
    sys.modules[name] = None
{RUN}
results = {{}}
for folder in sys.argv[2:]:
    try:
        results[folder] = [outputs(folder, AutoModel, folder + "2"), outputs(folder + "2", AutoModelForSeq2SeqLM, "")]
    except ImportError as error:
        results[folder] = str(error)
print(json.dumps(results))
"""


def lstm(segment):
    tokenizer = build_word_tokenizer(["the cat met a dog", "北京是大城市"], segment=segment)
    return tiny.lstm(tokenizer, match_length=2)


def run_without_the_package(tmp_path, checkpoints, blocked):
    for name, parts in checkpoints.items():
        for part in parts:
            part.save_pretrained(tmp_path / name)
    command = [sys.executable, "-c", WITHOUT_THE_PACKAGE, blocked, *checkpoints]
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_kind_gives_the_same_output_without_the_package(tmp_path):
    marian = tiny.marian_tokenizer(tmp_path)
    checkpoints = {
        "t5": tiny.wrapped("t5"),
        "general": tiny.wrapped("t5gemma"),
        "composite": tiny.wrapped("encoder-decoder"),
        "marian": pgn_hf.add_copy_head(tiny.backbone("marian", len(marian)), marian),
        "lstm": pgn_hf.add_copy_head(*lstm("char")),
        "jieba": pgn_hf.add_copy_head(*lstm("jieba")),
        "bare_lstm": lstm("char"),
        "bare_jieba": lstm("jieba"),
        "pointer_network": [pgn_hf.PointerNetworkModel(pgn_hf.PointerNetworkConfig(input_size=2, hidden_size=8))],
    }
    results = run_without_the_package(tmp_path, checkpoints, blocked="")
    installed = {"torch": torch}
    exec(RUN, installed)
    for name in checkpoints:
        assert results[name] == [installed["outputs"](tmp_path / name, installed["AutoModel"])] * 2, name


def test_a_tokenizer_names_the_package_that_it_needs(tmp_path):
    marian = tiny.marian_tokenizer(tmp_path)
    checkpoints = {
        "marian": pgn_hf.add_copy_head(tiny.backbone("marian", len(marian)), marian),
        "jieba": pgn_hf.add_copy_head(*lstm("jieba")),
        "t5": tiny.wrapped("t5"),
    }
    results = run_without_the_package(tmp_path, checkpoints, blocked="jieba sentencepiece")
    assert "pip install jieba" in results["jieba"]
    assert "sentencepiece" in results["marian"].lower()
    assert isinstance(results["t5"], list)


def test_shipped_files_import_only_what_travels_with_them():
    allowed = sys.stdlib_module_names | {"torch", "transformers", "huggingface_hub", "tokenizers", "regex", "jieba"}
    for file in (Path(pgn_hf.__file__).parent / "modeling").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level == 1 and node.module and "." not in node.module, file.name
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert {name.split(".")[0] for name in names} <= allowed, file.name
