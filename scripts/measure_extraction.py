"""Measures `pointer-extraction` on XQuAD. docs/benchmarks.md has the figures.

The data is a folder with en.jsonl and de.jsonl, whose rows have `title`, `context`, `question` and `answer`. Every
other article, from the first on, was used for tuning and is left out. So is every other text of missing_facts.txt.
Times are CPU seconds. Totals are printed as they grow.
"""

import argparse
import json
import random
import re
import string
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, pstdev
from typing import Any

from numpy import array_split
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

from pgn_hf.tasks.extraction import DEFAULT_THRESHOLD
from pgn_hf.text.sentences import sentence_spans

STOCK_PROMPT = "{context}\n\nAnswer this question: {question}"
THRESHOLDS = (0.1, 0.3, 0.5, DEFAULT_THRESHOLD, 0.7)
Row = dict[str, str]


def f1(answer: str | None, gold: str) -> float:
    """SQuAD's, which drops case, punctuation and English articles."""
    texts = ((text or "").lower().translate(dict.fromkeys(map(ord, string.punctuation))) for text in (answer, gold))
    ours, theirs = (Counter(re.sub(r"\b(a|an|the)\b", " ", text).split()) for text in texts)
    return 200 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


def refused(results: list[dict[str, Any]]) -> str:
    counts = {least: sum(result["score"] < least for result in results) for least in THRESHOLDS}
    return f"of {len(results)}, None by threshold: {counts}"


def quality(extract: Any, rows: list[Row]) -> None:
    name = extract.model.backbone.name_or_path
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)

    def stock(rows: list[Row]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(rows), 8):
            prompts = [STOCK_PROMPT.format(**row) for row in rows[start : start + 8]]
            ids = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), max_new_tokens=48)
            yield from ({"answer": text} for text in tokenizer.batch_decode(ids, skip_special_tokens=True))

    results: dict[str, list[dict[str, Any]]] = {"stock": [], "extract": []}
    seconds: Counter[str] = Counter()
    for first in range(0, len(rows), 50):
        turn = sorted(rows[first : first + 50], key=lambda row: len(row["context"]))
        for name, answer in ("stock", stock), ("extract", partial(extract, threshold=0)):
            start = time.process_time()
            for result, row in zip(answer(turn), turn, strict=True):
                is_span = bool(result["answer"]) and result["answer"] in row["context"]
                results[name].append(result | {"f1": f1(result["answer"], row["answer"]), "is_span": is_span})
            seconds[name] += round(time.process_time() - start)
            score, spans = mean(each["f1"] for each in results[name]), sum(each["is_span"] for each in results[name])
            print(f"{name}: F1 {score:.1f}, {spans} of {len(results[name])} are spans, {seconds[name]} s")
        ranked = [each["f1"] for each in sorted(results["extract"], key=lambda each: each["score"])]
        print("  F1 by quarter, from the lowest scores up:", *(f"{part.mean():.1f}" for part in array_split(ranked, 4)))
        print(" ", refused(results["extract"]))


def freely(extract: Any, rows: list[Row]) -> list[str]:
    """What a chat model answers to the same prompts, greedily and with no constraint."""
    settings = replace(extract.settings(num_beams=1, max_new_tokens=20), rules=())
    prompts = [settings.prompt(row["context"].strip(), row["question"].strip()) for row in rows]
    return [output.text for (output,) in extract.generator.write(prompts, settings)]


def by_context(rows: list[Row]) -> list[list[Row]]:
    """So that a chat model reads each context once."""
    contexts = dict.fromkeys(row["context"] for row in rows)
    return [[row for row in rows if row["context"] == context] for context in contexts]


def int8(extract: Any, rows: list[Row]) -> None:
    """Beside float32, on the same rows. The error is that of the difference."""
    extract.model.float()
    scores = []
    for turn in by_context(rows):
        for row, *results in zip(turn, extract(turn), extract(turn, int8=True), strict=True):
            scores.append([f1(result["answer"], row["answer"]) for result in results])
        exact, rounded = map(mean, zip(*scores, strict=True))
        error = pstdev([a - b for a, b in scores]) / len(scores) ** 0.5
        print(f"F1 of {len(scores)} rows: {exact:.1f} in float32, {rounded:.1f} in int8, ± {error:.1f}", flush=True)


def chat(extract: Any, rows: list[Row]) -> None:
    """A refusal scores 0. The rows start at the 101st, because the score was chosen after runs on the others."""
    answers = defaultdict(list)
    for turn in by_context(rows[100:]):
        answers["extract"] += zip((each["answer"] for each in extract(turn)), turn, strict=True)
        answers["num_beams=1"] += zip((each["answer"] for each in extract(turn, num_beams=1)), turn, strict=True)
        answers["free"] += zip(freely(extract, turn), turn, strict=True)
        for name, pairs in answers.items():
            scores = [f1(answer, row["answer"]) for answer, row in pairs]
            spans = sum(bool(answer) and answer in row["context"] for answer, row in pairs)
            refusals, error = sum(answer is None for answer, _ in pairs), pstdev(scores) / len(scores) ** 0.5
            print(f"{name}: F1 {mean(scores):.1f} ± {error:.1f} of {len(pairs)}, {spans} spans, {refusals} None")


def held_out(path: Path) -> list[Row]:
    rows = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    titles = list(dict.fromkeys(row["title"] for row in rows))[1::2]
    rows = [row for row in rows if row["title"] in titles]
    return random.sample(rows, len(rows))


def everyday_rows() -> list[Row]:
    """A text is a first line, and then lines of `sentence | question | answer`."""
    rows = []
    for text in Path(__file__).with_name("missing_facts.txt").read_text(encoding="utf-8").strip().split("\n\n")[1::2]:
        opening, *facts = (line.split(" | ") for line in text.splitlines())
        context = " ".join(fact[0] for fact in (opening, *facts))
        rows += [{"context": context, "question": question, "answer": answer} for _, question, answer in facts]
    return rows


def without_answers(rows: list[Row]) -> Iterator[Row]:
    """Each context loses the sentences that hold its answer."""
    for row in rows:
        sentences = (row["context"][start:end] for start, end in sentence_spans(row["context"]))
        if context := " ".join(sentence for sentence in sentences if row["answer"].lower() not in sentence.lower()):
            yield row | {"context": context}


def refusals(extract: Any, sets: dict[str, list[Row]]) -> None:
    sets |= {f"{name}, fact missing": list(without_answers(rows)) for name, rows in sets.items()}
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in sets}
    for first in range(0, max(map(len, sets.values())), 8):
        for name, rows in sets.items():
            results[name] += extract(rows[first : first + 8])
            print(f"{name}: {refused(results[name])}", flush=True)


def windows(extract: Any, rows: list[Row]) -> None:
    """The first question, with its paragraph in the middle of ever more others."""
    asked = rows[0]
    others = list(dict.fromkeys(row["context"] for row in rows if row["context"] != asked["context"]))
    for half in 4, 24:
        context = "\n\n".join([*others[:half], asked["context"], *others[half : 2 * half]])
        start = time.process_time()
        score = f1(extract(question=asked["question"], context=context)["answer"], asked["answer"])
        print(f"{len(context.split())} words: F1 {score:.0f}, {time.process_time() - start:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("quality", "chat", "int8", "refusals", "windows"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--language", choices=("en", "de"), default="en", help="for all but refusals")
    parser.add_argument("--rows", type=int, default=300)
    arguments = parser.parse_args()

    random.seed(0)
    sets = {language: held_out(arguments.data / f"{language}.jsonl")[: arguments.rows] for language in ("en", "de")}
    extract = pipeline("pointer-extraction", model=arguments.model)
    extract(question="Who?", context="Ada.")  # The first call indexes the vocabulary.
    if arguments.measure == "refusals":
        refusals(extract, sets | {"everyday": everyday_rows()})
    else:
        measures = {"quality": quality, "chat": chat, "int8": int8, "windows": windows}
        measures[arguments.measure](extract, sets[arguments.language])


if __name__ == "__main__":
    main()
