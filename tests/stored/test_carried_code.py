"""Runs the code that a format-1 checkpoint carries: `v1-code.zip`, which is the released `pgn_hf/modeling`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from stored.store import EXPECTED

HERE = Path(__file__).parent
PROGRAM = """
import json, sys, torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

def generated(folder):
    inputs = json.load(open(f"{folder}/expected.json", encoding="utf-8"))["inputs"]
    if "vectors" in inputs:
        model = AutoModel.from_pretrained(folder, trust_remote_code=True)
        return model.generate(torch.tensor(inputs["vectors"])).tolist()
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    batch = tokenizer([model.config.prefix + text for text in inputs["sources"]], padding=True, return_tensors="pt")
    ids = model.generate(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
    maps = {key: batch[key] for key in batch if key == "source_oovs"}
    return [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True, **maps)]

sys.modules["pgn_hf"] = None
results = {folder: generated(folder) for folder in sys.argv[1:]}

# A model that was loaded before the package keeps its checkpoint's classes, and today's pipeline must run them.
loaded = {
    folder: [auto.from_pretrained(folder, trust_remote_code=True) for auto in (AutoModel, AutoTokenizer)]
    for folder in ("t5", "lstm")
}
del sys.modules["pgn_hf"]
import pgn_hf
for folder, (model, tokenizer) in loaded.items():
    pipes = pipeline("pointer-generator", model, tokenizer=tokenizer), pipeline("pointer-generator", folder)
    for options in {}, {"num_beams": 1, "batch_size": 1, "verbatim": True, "trace": True}:
        carried, ours = (pipe(["the cat met 李 in Łódź", "a dog"], **options) for pipe in pipes)
        assert carried == ours
print(json.dumps(results))
"""


def test_the_carried_code_gives_the_stored_outputs_without_the_package(tmp_path):
    expected = {}
    for folder in (HERE / "v1").iterdir():
        shutil.copytree(folder, tmp_path / folder.name)
        shutil.unpack_archive(HERE / "v1-code.zip", tmp_path / folder.name)
        expected[folder.name] = json.loads((folder / EXPECTED).read_text(encoding="utf-8"))["outputs"]["generated"]
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    command = [sys.executable, "-c", PROGRAM, *expected]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
