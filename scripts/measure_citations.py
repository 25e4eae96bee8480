"""How often the first citation supports a claim of WiCE, beside shared rare words and an ablation like ContextCite's.

FILE has a `claim`, its page's `sentences` and the numbers of those `supporting` it, a JSON object a line.
"""

import argparse
import json
import math
import time
from collections import Counter
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from transformers import pipeline

import pgn_hf
from pgn_hf.text.words import words

ANOTHER = 37
"""A page is also given the claim that stands so many rows on."""


def first_cited(pipe, sentences, claim):
    """The number of the sentence that has most of the first citation."""
    cited = pgn_hf.cite(pipe.model, pipe.tokenizer, ["\n".join(sentences)], claim)
    if not cited:
        return None
    start, end = cited[0]["source_span"]
    ends = accumulate(len(sentence) + 1 for sentence in sentences)
    return np.argmax(
        [min(end, last) - max(start, last - len(each) - 1) for each, last in zip(sentences, ends, strict=True)]
    )


def by_rare_words(sentences, claim):
    bags = [{word for word in words(sentence.casefold()) if word.isalnum()} for sentence in sentences]
    counts, asked = Counter(word for bag in bags for word in bag), set(words(claim.casefold()))
    return np.argmax([sum(math.log(len(bags) / counts[word]) for word in bag & asked) for bag in bags])


@torch.no_grad()
def by_ablation(pipe, sentences, claim, passes):
    """Leave random halves of the page out, and fit the claim's log-probability to which sentences were there."""
    stock, kept = pipe.tokenizer.backbone_tokenizer, np.random.default_rng(0).random((passes, len(sentences))) < 0.5
    written, scores = stock(claim, add_special_tokens=False)["input_ids"], []
    for mask in kept:
        turn = {"role": "user", "content": "\n".join(np.array(sentences)[mask]) + "\n\nSummarize this."}
        ids = stock.apply_chat_template([turn], add_generation_prompt=True)["input_ids"] + written[:-1]
        logits = pipe.model(torch.tensor([ids]), logits_to_keep=len(written), use_cache=False).logits[0]
        scores.append(float(logits[range(len(written)), written].sum()))
    masks, targets = kept - kept.mean(0), np.array(scores) - np.mean(scores)
    return np.linalg.solve(masks.T @ masks + np.eye(len(sentences)), masks.T @ targets).argmax()


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def accuracy(pipe, rows, first):
    counts = Counter()
    for number, row in list(enumerate(rows))[first:]:
        other = rows[(number + ANOTHER) % len(rows)]["claim"]
        counts.update(pages=1, uncited=first_cited(pipe, row["sentences"], other) is None)
        if row["supporting"]:
            ours, lexical = (
                first_cited(pipe, row["sentences"], row["claim"]),
                by_rare_words(row["sentences"], row["claim"]),
            )
            counts.update(
                claims=1, pointer=int(ours in row["supporting"]), rare_words=int(lexical in row["supporting"])
            )
        print(dict(counts), flush=True)


def ablation(pipe, rows, first, sample, passes):
    counts = Counter()
    shortest = sorted(
        (row for row in rows[first:] if row["supporting"]), key=lambda row: len("".join(row["sentences"]))
    )
    for row in shortest[:sample]:
        for name, method, options in ("pointer", first_cited, ()), ("ablation", by_ablation, (passes,)):
            found, seconds = timed(method, pipe, row["sentences"], row["claim"], *options)
            counts.update({name: int(found in row["supporting"]), f"{name} CPU seconds": seconds})
        counts.update(claims=1)
        print(dict(counts), flush=True)


def cost(pipe, rows, sample):
    """The same prompts through a pipeline that cites nothing. Each has its own engine, so neither has read them."""
    plain, counts = pipeline("pointer-generator", pipe.model, tokenizer=pipe.tokenizer), Counter()
    question, options = "What is this page about?", {"max_new_tokens": 32, "min_new_tokens": 32}
    for number, row in enumerate(rows[: sample + 1]):
        page = "\n".join(row["sentences"])
        _, cited = timed(pipe, question, [page], verbatim=False, guard_quotes=False, **options)
        _, bare = timed(plain, pipe.settings().prefix.format(context=page, question=question), **options)
        counts.update({"cited CPU seconds": cited, "bare CPU seconds": bare} if number else {})  # The first warms up.
    print(dict(counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["accuracy", "ablation", "cost"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--first", type=int, default=80, help="the rule was tuned on the rows before this one")
    parser.add_argument("--sample", type=int, default=10)
    parser.add_argument("--passes", type=int, default=32)
    arguments = parser.parse_args()
    rows = list(map(json.loads, arguments.file.read_text(encoding="utf-8").splitlines()))
    pipe = pipeline("pointer-answering", model=arguments.model)
    if arguments.job == "accuracy":
        accuracy(pipe, rows, arguments.first)
    elif arguments.job == "ablation":
        ablation(pipe, rows, arguments.first, arguments.sample, arguments.passes)
    else:
        cost(pipe, rows, arguments.sample)


if __name__ == "__main__":
    main()
