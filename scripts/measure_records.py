"""An untrained chat model's records, beside the JSON that it writes freely. docs/benchmarks.md has the figures.

The data is a folder with train.jsonl, whose field names make the schema, and validation.jsonl. Rows have a `source` and
a `record` of strings. Times are CPU seconds. The methods take turns, and totals are printed as they grow.
"""

import argparse
import json
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from measure_trained_records import read, schema_of
from transformers import pipeline

from pgn_hf.data.columns import column_key
from pgn_hf.records.labels import find_labels
from pgn_hf.records.schema import read_schema
from pgn_hf.text.folding import letters
from pgn_hf.text.prompt import Prompt
from pgn_hf.training.record_metrics import record_report

PLAIN_PROMPT = (
    "Extract these fields from the text, as one JSON object: {}. Copy each value exactly as the text has it, "
    "and leave out the fields that the text doesn't give.\n\nText: "
)
PAIR = re.compile(r"""["']?(\w[\w -]*)["']?\s*:\s*\[?\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^,\n}\]{"]+))""")
NOTHING = re.compile(r"(?i)\W*(null|none|n/?a|unknown|not \w+)?\W*")
TURN = 16


def parsed(reply, schema, source):
    """Broken JSON, keys in another spelling, keys of no field and words for "nothing" all cost the model nothing.

    Neither does a value's case or spacing: one that the source has gets the source's.
    """
    names, record = {column_key(field.name): field.name for field in schema.root.fields}, {}
    for key, *forms in PAIR.findall(reply):
        value = "".join(forms).strip()
        with suppress(ValueError):
            value = json.loads(f'"{value}"', strict=False)
        if column_key(key) in names and not NOTHING.fullmatch(value):
            record.setdefault(names[column_key(key)], value)
    found = find_labels(schema, source, record)
    return record | {entry.field.name: source[slice(*entry.span)] for entry in found if entry.span}


def free(extract, schema, frame):
    """The same weights, engine and greedy search. A pipeline of its own keeps it from reusing another's prompts."""
    write = pipeline("pointer-generator", model=extract.model, tokenizer=extract.tokenizer)
    longest = 128 + 10 * len(schema.root.fields)
    search = {"do_sample": False, "num_beams": 1, "max_new_tokens": longest, "max_source_length": 4096}
    settings = write.settings(**search, listen=lambda _, reply: reply.count("}") > reply.count("{"))

    def records(texts):
        prompts = [replace(frame, source=text) for text in texts]
        replies = (frame.reply + output.text for (output,) in write.generator.write(prompts, settings))
        return [parsed(reply, schema, text) for reply, text in zip(replies, texts, strict=True)]

    return records


def summary(records, rows):
    report = record_report(records, [row["record"] for row in rows])
    pairs = zip(records, rows, strict=True)
    lacking = sum(
        letters(value) not in letters(row["source"]) for record, row in pairs for value in record.values() if value
    )
    return {name: report[name] for name in ("rows", "precision", "recall", "f1", "values")} | {"lacking": lacking}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, help="the first so many (default: all)")
    arguments = parser.parse_args()
    train, rows = read(arguments.data / "train.jsonl"), read(arguments.data / "validation.jsonl")[: arguments.rows]
    schema = read_schema(schema_of(train))
    extract = pipeline("pointer-extraction", model=arguments.model, schema=schema)
    plan, names = extract.settings().task["plan"], ", ".join(field.name for field in schema.root.fields)
    # Unless its reply is begun, a small model talks first, or takes the keys of the prompt's demonstration.
    first_key = plan.form.labels[schema.root.fields[0]]
    own = replace(plan.frame, reply=f'{{"{first_key}":' if plan.form.is_dense else '{"')
    plain = Prompt("", PLAIN_PROMPT.format(names), reply="{")
    methods = {
        "ours": lambda texts: [result["record"] for result in extract(context=texts)],
        "free, our prompt": free(extract, schema, own),
        "free, a plain prompt": free(extract, schema, plain),
    }
    for method in methods.values():  # Each engine is set up in its first call.
        method([train[0]["source"][:100]])
    records, seconds = {name: [] for name in methods}, Counter()
    for first in range(0, len(rows), TURN):
        for name, method in methods.items():
            start = time.process_time()
            records[name] += method([row["source"] for row in rows[first : first + TURN]])
            seconds[name] += time.process_time() - start
            print(name, summary(records[name], rows[: first + TURN]), f"{seconds[name]:.1f} s", flush=True)


if __name__ == "__main__":
    main()
