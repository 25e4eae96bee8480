"""Measure restored spelling. Each kind of run prints one JSON object, and takes about a minute on one CPU core.

names    FILE has a name on each line. Each is the answer to a question. Counts those that come out whole.
letters  FILE has sources and a person's translations, which stand for the model's. Of their words that lack a letter,
         the shares that come out right, wrong, and as they were with a note. XLIFF and HTML tags are taken out.
time     FILE has sources. On those with nothing to restore, the CPU time with restoring over the time without.
         The two take turns by batch, after a run that finds those sources.
           `stage` is the stage's own time over the time without, which is less noisy.
"""

import argparse
import json
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Any

import regex
from transformers.utils import logging

import pgn_hf
from pgn_hf.alignment.restoration import restore_outputs
from pgn_hf.alignment.sight import seen
from pgn_hf.data.reader import read_rows
from pgn_hf.loading.models import load
from pgn_hf.tasks.generation import PointerGeneratorPipeline

_QUESTIONS = (
    "Who signed the contract? The contract was signed on Monday by {}, who runs the Berlin office.",
    "Who won the race? {} won the race, two seconds ahead of Mary Brown.",
    "Who is the new director? The museum said that its new director, {}, starts in May.",
    "Whom did Tom Clark call? After lunch, Tom Clark called {} to discuss the budget.",
)
_WORD = regex.compile(r"\p{L}+")


def names(pipeline: PointerGeneratorPipeline, file: str) -> dict[str, Any]:
    answers = Path(file).read_text(encoding="utf-8").splitlines()
    pairs = [(name, question.format(name)) for name, question in zip(answers, cycle(_QUESTIONS))]
    results = pipeline([question for _, question in pairs], notes=True, batch_size=32)
    whole = [name in result["generated_text"] for (name, _), result in zip(pairs, results, strict=True)]
    return {
        "questions": len(pairs),
        "whole": sum(whole),
        "whole_with_no_repair": sum(hit and not result["notes"] for hit, result in zip(whole, results, strict=True)),
        "wrong": [(pairs[at][0], results[at]["generated_text"]) for at, hit in enumerate(whole) if not hit],
    }


def letters(pipeline: PointerGeneratorPipeline, file: str) -> dict[str, Any]:
    model, tokenizer = pipeline.model, pipeline.tokenizer
    counts, misses = Counter(), []
    for pair in read_rows(file).pairs():
        source, target = (regex.sub("<[^<>]*>", " ", pair[side]) for side in ("source", "target"))
        words = [word for word in _WORD.findall(target) if tokenizer.find_oovs(word) and word not in source]
        if not words:
            continue
        ids = tokenizer(model.config.prefix + source, text_target=target, verbose=False)["labels"]
        (result,) = pgn_hf.restore(model, tokenizer, [source], [[model.config.decoder_start_token_id, *ids]])
        written = Counter(_WORD.findall(result["generated_text"]))
        missed = list((Counter(words) - written).elements())
        # A word that is neither the translator's nor a part of one is a wrong repair.
        wrong = [word for word in written if tokenizer.find_oovs(word) and word not in target]
        counts.update(words=len(words), right=len(words) - len(missed), wrong=len(wrong), left=len(missed) - len(wrong))
        misses += missed
    return dict(counts, percent_right=round(100 * counts["right"] / counts["words"], 1), missed=Counter(misses))


def cpu_time(pipeline: PointerGeneratorPipeline, file: str) -> dict[str, Any]:
    sources = [text[:120] for text in read_rows(file).pairs()["source"][:64]]
    sources = [text for text, result in zip(sources, pipeline(sources, notes=True), strict=True) if not result["notes"]]
    seconds = Counter()
    for number, first in enumerate(range(0, len(sources), 8)):
        batch = sources[first : first + 8]
        for restore in (True, False) if number % 2 else (False, True):
            seen.cache_clear()  # The most that a file can cost: no word is known from an earlier batch.
            start = time.process_time()
            settings = pipeline.settings(restore=restore)
            written = list(pipeline.generator.write(map(settings.prompt, batch), settings))
            seconds[restore] += time.process_time() - start
        seen.cache_clear()
        start = time.process_time()
        outputs = [output for (output,) in written]
        restore_outputs(pipeline.model, pipeline.tokenizer, outputs, None)
        seconds["stage"] += time.process_time() - start
    ratios = {"ratio": seconds[True] / seconds[False], "stage": seconds["stage"] / seconds[False]}
    return {"sources": len(sources), "seconds": round(seconds[False], 1)} | {
        name: round(each, 4) for name, each in ratios.items()
    }


def main() -> None:
    kinds = {"names": names, "letters": letters, "time": cpu_time}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="")
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    pipeline = PointerGeneratorPipeline(*load(arguments.model, prefix=arguments.prefix), device="cpu")
    for file in arguments.files:
        print(json.dumps({"file": file} | kinds[arguments.kind](pipeline, file), ensure_ascii=False))


if __name__ == "__main__":
    main()
