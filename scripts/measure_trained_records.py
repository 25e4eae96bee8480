"""What a model that was trained on records is compared with. Rows have a `source` and a `record` of strings.

python scripts/measure_trained_records.py schema snips/train.jsonl > snips.json
python scripts/measure_trained_records.py unconstrained snips/validation.jsonl --model snips-model
python scripts/measure_trained_records.py tagger snips/validation.jsonl --train snips/train.jsonl --seconds 800
"""

import argparse
import json
import random
import time
from functools import partial
from itertools import islice
from pathlib import Path

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from pgn_hf.engine.onednn import has_bfloat16
from pgn_hf.records.form import SHORT, short_form
from pgn_hf.records.labels import find_labels
from pgn_hf.records.schema import read_schema
from pgn_hf.tasks.records import record_windows, stored_schema
from pgn_hf.text.prompt import Prompt
from pgn_hf.text.words import overlap
from pgn_hf.training.record_metrics import record_report

TAGGER, TAGGER_BATCH, TAGGER_RATE, WARMUP = "google-bert/bert-base-cased", 32, 1e-4, 0.05


def read(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def schema_of(rows):
    return {"type": "object", "properties": {name: {"type": "string"} for row in rows for name in row["record"]}}


def unconstrained(rows, model):
    """The same weights, windows and greedy search. A value that the text has gets the text's own case."""
    write = pipeline("pointer-generator", model=model, num_beams=1, restore=False)
    config, schema = write.model.config, stored_schema(write.model)
    names = {label: field.name for field, label in short_form(schema, write.tokenizer.find_oovs).labels.items()}
    layout = partial(Prompt.of, config.prefix), write.generator.length, config.max_source_length
    windows = [record_windows(row["source"], *layout) for row in rows]
    outputs = iter(write([window.prompt.source for of_row in windows for window in of_row]))
    records, invented = [], 0
    for row, of_row in zip(rows, windows, strict=True):
        record = {}
        for output in islice(outputs, len(of_row)):
            for part in output["generated_text"].split(SHORT.separator.strip()):
                key, _, value = map(str.strip, part.partition(":"))
                if key in names and value:
                    record.setdefault(names[key], value)
        for entry in find_labels(schema, row["source"], record):
            invented += entry.span is None
            record[entry.field.name] = row["source"][slice(*entry.span)] if entry.span else entry.value
        records.append(record)
    return records, {"not_in_the_source": invented}


def tagger(rows, train, seconds):
    """BIO tags on each token, from batches of like length, with a learning rate that falls to 0 as the time ends."""
    torch.manual_seed(0)
    schema, shuffler = read_schema(schema_of(train)), random.Random(0)
    tags = ["O", *(f"{kind}-{field.name}" for field in schema.root.fields for kind in "BI")]
    tokenizer = AutoTokenizer.from_pretrained(TAGGER)
    model = AutoModelForTokenClassification.from_pretrained(TAGGER, num_labels=len(tags)).train()
    model.base_model.embeddings.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)

    def encoded(some):
        texts = [row["source"] for row in some]
        batch = tokenizer(texts, padding=True, truncation=True, return_offsets_mapping=True, return_tensors="pt")
        return batch, batch.pop("offset_mapping").tolist()

    def labels(row, offsets):
        found = [0 if start < end else -100 for start, end in offsets]
        for entry in find_labels(schema, row["source"], row["record"]):
            tokens = [at for at, token in enumerate(offsets) if entry.span and overlap(token, entry.span)]
            for at in tokens:
                found[at] = tags.index(f"{'B' if at == tokens[0] else 'I'}-{entry.field.name}")
        return found

    def batches():
        lengths = [len(ids) for ids in tokenizer([row["source"] for row in train])["input_ids"]]
        while True:
            order = sorted(range(len(train)), key=lambda at: (lengths[at], shuffler.random()))
            groups = [order[at : at + TAGGER_BATCH] for at in range(0, len(order), TAGGER_BATCH)]
            yield from ([train[at] for at in group] for group in shuffler.sample(groups, len(groups)))

    start, seen = time.perf_counter(), 0
    for some in batches():
        if (done := (time.perf_counter() - start) / seconds) >= 1:
            break
        optimizer.param_groups[0]["lr"] = TAGGER_RATE * min(done / WARMUP, (1 - done) / (1 - WARMUP))
        batch, offsets = encoded(some)
        with torch.autocast("cpu", enabled=has_bfloat16()):
            loss = model(**batch, labels=torch.tensor(list(map(labels, some, offsets)))).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        seen += len(some)

    records = []
    for at in range(0, len(rows), TAGGER_BATCH):
        batch, offsets = encoded(some := rows[at : at + TAGGER_BATCH])
        with torch.no_grad():
            chosen = model.eval()(**batch).logits.argmax(-1).tolist()
        records += map(tagged_record, some, offsets, ([tags[tag] for tag in row] for row in chosen))
    return records, {"epochs": round(seen / len(train), 2)}


def tagged_record(row, offsets, tags):
    """A word has the tag of its first token, and a field its first run of words."""
    text, runs, field, last = row["source"], [], "", 0
    for (start, end), tag in zip(offsets, tags, strict=True):
        if start == end:
            continue
        is_in_a_word = start == last > 0 and text[start - 1 : start + 1].isalnum()
        if not is_in_a_word and tag != f"I-{field}":
            runs.append([field := tag[2:], start, end])
        runs[-1][2] = last = end
    return {name: text[start:end] for name, start, end in reversed(runs) if name}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("schema", "unconstrained", "tagger"))
    parser.add_argument("rows", type=read)
    parser.add_argument("--model")
    parser.add_argument("--train", type=read)
    parser.add_argument("--seconds", type=float)
    arguments = parser.parse_args()
    rows = arguments.rows
    if arguments.what == "schema":
        print(json.dumps(schema_of(rows)))
        return
    if arguments.what == "tagger":
        records, facts = tagger(rows, arguments.train, arguments.seconds)
    else:
        records, facts = unconstrained(rows, arguments.model)
    report = record_report(records, [row["record"] for row in rows])
    print(json.dumps({name: value for name, value in report.items() if name != "fields"} | facts))


if __name__ == "__main__":
    main()
