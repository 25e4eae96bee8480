"""Measure `summarize`. Prints one JSON object. Time is the process's CPU time on one thread.

With a table, each batch is summarized without the guards and with them, in turns and from the same seed. A row that the
guards changed is also written under their masks alone. --show lists what each way forced in, for you to label.
With --words, the table's sources are joined into one text of each length, and each is summarized once.
"""

import argparse
import json
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, takewhile
from typing import Any

import torch

from pgn_hf.cli.data_flags import add_column_flags, add_encoding_flag, reader_options
from pgn_hf.cli.generate_flags import add_generate_flags, generate_options, load_pipeline
from pgn_hf.constraints.options import FAITHFUL
from pgn_hf.data.reader import read_rows
from pgn_hf.inference.guarding import forced
from pgn_hf.tasks.summarization import SummarizationPipeline
from pgn_hf.training import metrics

SIDES = {"without": dict.fromkeys(FAITHFUL, False), "with": {}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--rows", type=int, default=200, help="from the top of the file")
    parser.add_argument("--words", type=int, nargs="+", metavar="N", help="time one source of each length instead")
    parser.add_argument("--show", action="store_true", help="also list the summaries that the guards changed")
    add_column_flags(parser)
    add_encoding_flag(parser)
    add_generate_flags(parser)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    try:
        pairs = read_rows(arguments.file, need_target=True, **reader_options(arguments)).pairs()
        summarize = load_pipeline(arguments, SummarizationPipeline)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    warnings.filterwarnings("ignore", r"\d+ of \d+ ")
    # The first call reads the vocabulary and packs the weights.
    summarize(pairs[0]["source"], **generate_options(arguments) | {"max_new_tokens": 4, "min_new_tokens": 2})

    if arguments.words:
        report = {words: timed(summarize, pairs[:]["source"], words, arguments) for words in arguments.words}
    else:
        report = compared(summarize, pairs[: arguments.rows], arguments)
    print(json.dumps(report, ensure_ascii=False))


def timed(summarize: Any, paragraphs: list[str], words: int, arguments: argparse.Namespace) -> dict[str, Any]:
    count = len(list(takewhile(lambda total: total < words, accumulate(len(each.split()) for each in paragraphs)))) + 1
    source = "\n\n".join(paragraphs[:count])
    start = time.process_time()
    (result,) = summarize(source, **generate_options(arguments))
    seconds, words = time.process_time() - start, len(source.split())
    report = {"words": words, "seconds": round(seconds, 1), "ms_per_word": round(1000 * seconds / words, 2)}
    return report | result if arguments.show else report


def compared(summarize: Any, pairs: dict[str, list[str]], arguments: argparse.Namespace) -> dict[str, Any]:
    sources, size = pairs["source"], arguments.batch_size or 8
    results: dict[str, list[Any]] = {side: [] for side in SIDES}
    seconds: Counter[str] = Counter()
    for number, first in enumerate(range(0, len(sources), size)):
        for side in list(SIDES)[:: 1 if number % 2 else -1]:
            torch.manual_seed((arguments.seed or 0) + number)
            start = time.process_time()
            results[side] += summarize(sources[first : first + size], **generate_options(arguments) | SIDES[side])
            seconds[side] += time.process_time() - start

    texts = {side: [result["summary_text"] for result in results[side]] for side in SIDES}
    scores = {side: metrics.statistics(texts[side], pairs["target"]) for side in SIDES}
    report: dict[str, Any] = {"rows": len(sources)}
    for side in SIDES:
        report[side] = {
            "rougeL": round(scores[side].scores()["rougeL"] or 0, 2),
            "seconds": round(seconds[side], 1),
            "notes": Counter(note["kind"] for result in results[side] for note in result["notes"]),
        }
    gain = scores["with"].intervals(minus=scores["without"])["rougeL"] or []
    report["rougeL_gain_interval"] = [round(end, 2) for end in gain]
    changed = [row for row in zip(sources, *texts.values(), strict=True) if row[1] != row[2]]
    report["changed"] = list(shown(summarize, changed, arguments)) if arguments.show else len(changed)
    return report


def shown(summarize: Any, rows: list[tuple[str, ...]], arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    generator, settings = summarize.generator, summarize.settings(**generate_options(arguments))
    masked = generator.write((settings.prompt(row[0]) for row in rows), settings)
    for (source, draft, guarded), (output,) in zip(rows, masked, strict=True):
        yield {"source": source, "without": draft} | {
            way: {"text": text, "forced": [text[slice(*span)] for span in forced(generator, draft, text, settings)]}
            for way, text in (("masks_alone", output.text), ("with", guarded))
        }


if __name__ == "__main__":
    main()
