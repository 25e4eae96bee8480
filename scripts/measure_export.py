"""Compare exported folders with `model.generate`, in outputs and in speed. docs/benchmarks.md has the method."""

import argparse
import json
import re
import time
from pathlib import Path

import onnxruntime
import torch

from pgn_hf.deploy.export.run import Model
from pgn_hf.loading.models import load

BATCH = 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="JSON Lines with a `source`, whose tags are taken out")
    parser.add_argument("model")
    parser.add_argument("folders", nargs="+", type=Path, help="that model's exports, with its own decoding")
    parser.add_argument("--count", type=int, default=200, help="take the first so many rows")
    arguments = parser.parse_args()
    lines = arguments.rows.read_text("utf-8").splitlines()[: arguments.count]
    texts = sorted((re.sub(r"<[^>]+>", "", json.loads(line)["source"]) for line in lines), key=len, reverse=True)
    # One thread each: in one process, a library's idle threads spin while the other works.
    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runners = {folder: Model(folder, sess_options=options) for folder in arguments.folders}
    prefix = runners[arguments.folders[0]].settings["prefix"]
    model, tokenizer = load(arguments.model)

    def generate(texts):
        limit = {"truncation": True, "max_length": model.config.max_source_length, "verbose": False}
        batch = tokenizer([prefix + text for text in texts], padding=True, return_tensors="pt", **limit)
        written = tokenizer.batch_decode(model.generate(**batch), True, source_oovs=batch["source_oovs"])
        return [{"generated_text": text.strip()} for text in written]

    ways = {"model.generate": generate, **runners}
    seconds, outputs = dict.fromkeys(ways, 0.0), {name: [] for name in ways}
    for start in range(0, len(texts), BATCH):
        # In turns, so that a change in the machine's load meets them all.
        for name, way in ways.items():
            before = time.process_time()
            outputs[name] += [result["generated_text"] for result in way(texts[start : start + BATCH])]
            seconds[name] += time.process_time() - before
    for name in ways:
        equal = sum(map(str.__eq__, outputs[name], outputs["model.generate"]))
        size = f", {sum(file.stat().st_size for file in name.glob('*.onnx*')) / 1e6:.1f} MB" if name in runners else ""
        print(f"{name}: {equal} of {len(texts)} equal, {len(texts) / seconds[name]:.1f} texts a CPU second{size}")


if __name__ == "__main__":
    main()
