"""Measure the verbatim guard on any file of sources and targets. Prints one JSON object.

Each batch is written with and without the guard, in turns and from the same seed. Time is the process's CPU time on one
thread, for the whole pipeline call. Numbers are counted by a plain pattern, not by the guard's own code.

With --masks-only no model runs: the guard is made for each source, and follows that source's first 64 tokens.
"""

import argparse
import json
import re
import time
import unicodedata
import warnings
from collections import Counter

import torch
from transformers import AutoTokenizer

from pgn_hf import VerbatimLogitsProcessor
from pgn_hf.cli.data_flags import add_column_flags, add_encoding_flag, reader_options
from pgn_hf.cli.generate_flags import add_generate_flags, generate_options, load_pipeline
from pgn_hf.data.reader import read_rows
from pgn_hf.training import metrics

SIDES = ("without", "with")


def numbers(text: str) -> list[str]:
    return re.findall(r"\d+(?:[.,]\d+)*", unicodedata.normalize("NFKC", text))


def time_masks(model: str, sources: list[str]) -> dict[str, float]:
    """The first third of the sources is timed apart, since it fills the caches that all sources share."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    scores, seconds, tokens, refused = torch.zeros(1, len(tokenizer)), [0.0, 0.0], 0, 0
    for number, source in enumerate(sources):
        ids = [tokenizer.eos_token_id, *tokenizer(source, add_special_tokens=False, verbose=False)["input_ids"][:64]]
        rows, is_warm, start = torch.tensor([ids]), number >= len(sources) // 3, time.process_time()
        guard = VerbatimLogitsProcessor(tokenizer, [source])
        for at in range(1, len(ids)):
            refused += bool(guard(rows[:, :at], scores)[0, ids[at]] < 0) and ids[at] != tokenizer.unk_token_id
        seconds[is_warm] += time.process_time() - start
        tokens += is_warm * (len(ids) - 1)
    cost = round(1000 * seconds[1] / max(tokens, 1), 3)
    return {"warm_up_seconds": round(seconds[0], 2), "ms_per_token": cost, "tokens": tokens, "refused": refused}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--rows", type=int, default=200, help="from the top of the file")
    parser.add_argument("--show-changes", action="store_true", help="also list the outputs that the guard changed")
    parser.add_argument("--masks-only", action="store_true", help="time the masks, with only the model's tokenizer")
    add_column_flags(parser)
    add_encoding_flag(parser)
    add_generate_flags(parser)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    try:
        pairs = read_rows(arguments.file, need_target=True, **reader_options(arguments)).pairs()[: arguments.rows]
        if arguments.masks_only:
            print(json.dumps(time_masks(arguments.model, pairs["source"])))
            return
        pipeline = load_pipeline(arguments)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    warnings.filterwarnings("ignore", r"\d+ of \d+ ")
    sources, size = pairs["source"], arguments.batch_size or 8
    options = {side: generate_options(arguments) | {"verbatim": side == "with"} for side in SIDES}

    start = time.process_time()
    VerbatimLogitsProcessor(pipeline.tokenizer, sources[:1])
    set_up = time.process_time() - start
    pipeline(sources[:size], **options["with"])

    outputs: dict[str, list[str]] = {side: [] for side in SIDES}
    seconds: Counter[str] = Counter()
    for number, first in enumerate(range(0, len(sources), size)):
        for side in SIDES[:: 1 if number % 2 else -1]:
            torch.manual_seed((arguments.seed or 0) + number)
            start = time.process_time()
            results = pipeline(sources[first : first + size], **options[side])
            seconds[side] += time.process_time() - start
            outputs[side] += [result["generated_text"] for result in results]

    report: dict[str, object] = {"rows": len(sources), "set_up_seconds": round(set_up, 2)}
    scores = {side: metrics.statistics(outputs[side], pairs["target"]) for side in SIDES}
    per_token = {}
    for side, texts in outputs.items():
        known = [n in numbers(source) for text, source in zip(texts, sources, strict=True) for n in numbers(text)]
        tokens = sum(map(len, pipeline.tokenizer(texts, verbose=False)["input_ids"]))
        per_token[side] = 1000 * seconds[side] / tokens
        report[side] = {
            "invented_numbers": known.count(False),
            "supported_numbers": known.count(True),
            "rougeL": round(scores[side].scores()["rougeL"] or 0, 2),
            "tokens": tokens,
            "ms_per_token": round(per_token[side], 3),
        }
    gain = scores["with"].intervals(minus=scores["without"])["rougeL"] or []
    report["rougeL_gain_interval"] = [round(end, 2) for end in gain]
    report["percent_more_time_per_token"] = round(100 * (per_token["with"] / per_token["without"] - 1), 1)
    changes = [row for row in zip(sources, *outputs.values(), strict=True) if row[1] != row[2]]
    report["changed_outputs"] = len(changes)
    if arguments.show_changes:
        report["changes"] = [dict(zip(("source", *SIDES), row, strict=True)) for row in changes]
    print(json.dumps(report, ensure_ascii=False))


if __name__ == "__main__":
    main()
