"""Store a tiny checkpoint that was trained on records, and its results, for a new format version.

    PYTHONPATH=tests python tests/stored/store_records.py

Its weights have learnt the form in which records are written, so its results change if that does.
"""

import json
import random
import shutil
import tempfile
from pathlib import Path

from copy_task import write_rows
from stored.store import EXPECTED
from transformers import pipeline

from pgn_hf.cli import main
from pgn_hf.modeling.format_version import FORMAT_VERSION

ITEM = {"properties": {"name": {"type": "string"}, "unit_price": {"type": "number"}}}
SCHEMA = {"properties": {"shop": {"type": "string"}, "items": {"type": "array", "items": ITEM}}}
SIZES = "--encoder-hidden-size 16 --embedding-size 24 --match-length 0 --dropout 0 --word-dropout 0"
RUN = "--max-steps 400 --per-device-train-batch-size 16 --learning-rate 0.02 --save-strategy no"


def rows(count, seed):
    chance = random.Random(seed)
    for number in range(count):
        shop, *names = ("".join(chance.choices("bdklmnaeiou", k=6)) for _ in range(1 + number % 3))
        items = [{"name": name, "unit_price": chance.randrange(1000)} for name in names]
        sold = " ".join(f"sold {item['name']} at {item['unit_price']}" for item in items)
        record = {"shop": shop.upper(), "items": items} if items else {}
        yield {"source": f"SHOP {shop.upper()}\n{sold}" if items else f"closed {shop}", "record": record}


def records_outputs(folder, texts):
    results = pipeline("pointer-extraction", model=str(folder), device="cpu")(context=texts)
    return [{name: result[name] for name in ("record", "spans")} for result in results]


def store():
    folder = Path(__file__).with_name(f"records-v{FORMAT_VERSION}")
    folder.mkdir()  # A version that exists must never change.
    with tempfile.TemporaryDirectory() as scratch:
        schema, file = write_rows(Path(scratch, "schema.json"), [SCHEMA]), Path(scratch, "rows.jsonl")
        files = ["--schema", schema, "--train-file", write_rows(file, rows(600, 0)), "--output-dir", f"{scratch}/out"]
        assert main(["train", "--model", "lstm", *map(str, files), *SIZES.split(), *RUN.split()]) == 0
        for pattern in "*config.json", "tokenizer.json", "*.safetensors":
            for path in Path(scratch, "out").glob(pattern):
                shutil.copy(path, folder)
    texts = [row["source"] for row in rows(3, 1)]
    (folder / EXPECTED).write_text(json.dumps({"inputs": texts, "outputs": records_outputs(folder, texts)}) + "\n")


if __name__ == "__main__":
    store()
