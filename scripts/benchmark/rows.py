"""What is timed: each row's batches and contestants. The first contestant is the baseline."""

import json
import random
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

LSTM_VOCAB = 50_000
LSTM_TARGET = 100
_OURS = "pgn_hf"

Results = dict[str, list[dict[str, Any]]]
"""By contestant, what its worker said of each timed batch."""


class Contestant(NamedTuple):
    function: str
    settings: dict[str, Any]
    python: str | None = sys.executable


class Row(NamedTuple):
    title: str
    rounds: int
    batch: Callable[[int], Any]
    contestants: dict[str, Contestant]
    comparisons: Sequence[tuple[str, str]] = ()
    """A name stands for the fastest of the contestants that differ only in `, batch N`."""
    references: Callable[[int], list[str]] | None = None
    warm_up: int | None = None
    """How many texts the untimed round has, if not a whole batch. Users run a file once, with little warmed up."""
    parts: int = 1
    """The batches of a round."""
    report: Callable[["Row", Results], None] | None = None
    """In place of the usual table."""


def _texts(path: str, size: int, field: str = "source") -> Callable[[int], list[str]]:
    """The file's texts, without tags. Each round goes on where the last one stopped, and from the top at the end."""
    with Path(path).open(encoding="utf-8-sig") as lines:
        texts = [re.sub(r"</?\w[^<>]*>", "", json.loads(line)[field]) for line in lines if line.strip()]
    return lambda number: [texts[index % len(texts)] for index in range(number * size, (number + 1) * size)]


def _random_ids(rows: int, source: int, target: int, vocab: int) -> Callable[[int], dict[str, list[list[int]]]]:
    """Sources follow Zipf's law, and targets are drawn from their source. Ids 0 to 3 are left to special tokens."""
    weights = list(accumulate(1 / rank for rank in range(1, vocab - 3)))

    def batch(number: int) -> dict[str, list[list[int]]]:
        draw = random.Random(number).choices
        sources = [draw(range(4, vocab), cum_weights=weights, k=source) for _ in range(rows)]
        return {"input_ids": sources, "labels": [draw(row, k=target) for row in sources]}

    return batch


def _ctranslate2(a: Namespace, name: str, sizes: Sequence[int], settings: dict[str, Any]) -> dict[str, Contestant]:
    function = "rival_ctranslate2.translate"
    return {
        f"{name}, batch {size}": Contestant(function, settings | {"batch_size": size}, a.ctranslate2) for size in sizes
    }


def _file(a: Namespace, title: str, sizes: Sequence[int], **options: Any) -> Row:
    settings = {"name": a.model, "prefix": "translate English to German: ", "max_new_tokens": 256} | options
    contestants = {
        "stock `generate`, batch 32": Contestant("stock.generate", settings | {"batch_size": 32}),
        "the pipeline": Contestant("ours.whole_file", settings),
        "the pipeline at stock's batch size": Contestant("ours.whole_file", settings | {"batch_size": 32}),
        **_ctranslate2(a, "CTranslate2", sizes, settings),
        "the pipeline in int8": Contestant("ours.whole_file", settings | {"int8": True}),
        **_ctranslate2(a, "CTranslate2 in int8", sizes, settings | {"int8": True}),
    }
    comparisons = [(f"CTranslate2{kind}", f"the pipeline{kind}") for kind in ("", " in int8")]
    comparisons += [(f"{name} in int8", name) for name in ("the pipeline", "CTranslate2")]
    comparisons += [(f"the pipeline{kind}", "stock `generate`") for kind in ("", " at stock's batch size", " in int8")]
    sources, targets = (_texts(a.translations, a.texts, field) for field in ("source", "target"))
    return Row(f"{a.texts} sentences into German, {title}", 2, sources, contestants, comparisons, targets, a.texts // 8)


def file_bart(a: Namespace) -> Row:
    settings = {"name": "facebook/bart-large-cnn", "prefix": ""}
    stored = {"num_beams": 4, "length_penalty": 2.0, "no_repeat_ngram_size": 3}
    stored |= {"min_new_tokens": 55, "max_new_tokens": 141}
    contestants = {
        "the pipeline": Contestant("ours.whole_file", settings),
        **_ctranslate2(a, "CTranslate2", (8, 16), settings | stored),
    }
    count = max(1, a.texts // 16)
    title = f"bart-large-cnn with its own beams, {count} paragraphs"
    return Row(title, 2, _texts(a.paragraphs, count), contestants, [("CTranslate2", "the pipeline")], warm_up=1)


def file_translate(a: Namespace) -> Row:
    contestants = {
        "the pipeline": Contestant("ours.whole_file", {"name": a.model, "prefix": "translate English to German: "}),
        "`translate`": Contestant("ours.translate", {"name": a.model, "tgt_lang": "de"}),
    }
    title, comparisons = f"{a.texts} sentences into German, as a task", [("`translate`", "the pipeline")]
    sources, targets = (_texts(a.translations, a.texts, field) for field in ("source", "target"))
    return Row(title, 2, sources, contestants, comparisons, targets, a.texts // 8)


def _one_at_a_time(title: str, batch: Callable[[int], Any], ctranslate2: str | None, **settings: Any) -> Row:
    settings |= {"batch_size": 1, "max_new_tokens": 64}
    contestants = {
        "stock `generate`": Contestant("stock.generate", settings),
        "`prompt_lookup_num_tokens=11`": Contestant("stock.generate", settings | {"prompt_lookup_num_tokens": 11}),
        "drafting alone": Contestant("ours.pipeline", settings | {"tuned": False, "num_draft_tokens": 11}),
        "the engine, no drafting": Contestant("ours.pipeline", settings | {"num_draft_tokens": 0}),
        "the pipeline": Contestant("ours.pipeline", settings),
        "CTranslate2": Contestant("rival_ctranslate2.translate", settings, ctranslate2),
    }
    return Row(title, 6, batch, contestants, [("CTranslate2", "the pipeline")])


def greedy(a: Namespace) -> Row:
    title = "Greedy summaries, 6 a round, one at a time"
    return _one_at_a_time(title, _texts(a.paragraphs, 6), a.ctranslate2, name=a.model, prefix="summarize: ")


def fine_tuned(a: Namespace) -> Row:
    title = "The fine-tuned model, greedy, 16 sentences a round, one at a time"
    prefix = json.loads(Path(a.fine_tuned, "config.json").read_text(encoding="utf-8"))["prefix"]
    return _one_at_a_time(title, _texts(a.sentences, 16), a.ctranslate2, name=a.fine_tuned, prefix=prefix)


def beam(a: Namespace) -> Row:
    settings = {"name": a.model, "prefix": "summarize: ", "batch_size": 8, "num_beams": 4}
    settings |= {"min_new_tokens": 64, "max_new_tokens": 64}
    contestants = {
        "stock `generate`": Contestant("stock.generate", settings),
        "the pipeline, `tuned=False`": Contestant("ours.pipeline", settings | {"tuned": False}),
        "the pipeline": Contestant("ours.pipeline", settings),
        "the pipeline, no copy head": Contestant("ours.pipeline", settings | {"no_copy": True}),
        "CTranslate2": Contestant("rival_ctranslate2.translate", settings, a.ctranslate2),
    }
    comparisons = [("the pipeline", "the pipeline, no copy head"), ("CTranslate2", "the pipeline")]
    return Row("Summaries of 64 tokens, beam 4, a batch of 8", 5, _texts(a.paragraphs, 8), contestants, comparisons)


def head_beam(a: Namespace) -> Row:
    """The two differ by less than a round's noise, so they get more rounds than a row with slow rivals can afford."""
    row, names = beam(a), ("the pipeline, no copy head", "the pipeline")
    contestants = {name: row.contestants[name] for name in names}
    return row._replace(rounds=16, contestants=contestants, comparisons=[(names[1], names[0])])


def train(a: Namespace) -> Row:
    contestants = {
        "stock": Contestant("ours.train_t5", {"name": a.model, "loss": "stock"}),
        "chunked softmax": Contestant("ours.train_t5", {"name": a.model, "loss": "chunked"}),
        "with the head": Contestant("ours.train_t5", {"name": a.model, "loss": "copy"}),
    }
    title = "A training step with fused AdamW: batch 8, 128 source and 64 target tokens"
    comparisons = [("with the head", "chunked softmax"), ("with the head", "stock")]
    return Row(title, 6, _random_ids(8, 128, 64, 32_000), contestants, comparisons)


def _long(title: str, function: str, rows: int, bare: dict[str, Any], copying: dict[str, Any]) -> Row:
    contestants, comparisons = {}, []
    for name, settings in ("backbone", bare), ("with the head", copying):
        names = [f"{name}, {length} tokens" for length in (1000, 100)]
        contestants |= {names[1]: Contestant(function, settings | {"source": 100})}
        contestants |= {names[0]: Contestant(function, settings | {"source": 1000})}
        comparisons.append((names[0], names[1]))
    return Row(title, 3, _random_ids(rows, 1000, 64, 32_000), contestants, comparisons)


def long_beam(a: Namespace) -> Row:
    title = "Ten times the source: 64 tokens with beam 4 in the engine, batch 2"
    return _long(title, "ours.engine_beams", 2, {"name": a.model, "no_copy": True}, {"name": a.model, "no_copy": False})


def long_train(a: Namespace) -> Row:
    title = "Ten times the source: a training step, batch 1, 64 target tokens"
    return _long(title, "ours.train_t5", 1, {"name": a.model, "loss": "chunked"}, {"name": a.model, "loss": "copy"})


def _lstm(title: str, rounds: int, work: str, opennmt: str | None) -> Row:
    contestants = {
        "OpenNMT-py": Contestant(f"rival_opennmt.{work}", {}, opennmt),
        _OURS: Contestant(f"ours.{work}_lstm", {}),
    }
    # The last 2,000 ids are outside the vocabulary.
    batch = _random_ids(16, 400, LSTM_TARGET, LSTM_VOCAB + 2000)
    return Row(
        f"{title}: batch 16, 400 source and 100 target tokens", rounds, batch, contestants, [(_OURS, "OpenNMT-py")]
    )


SEQ2SEQ_ROWS: dict[str, tuple[Callable[[Namespace], Row], Sequence[str]]] = {
    "file-greedy": (lambda a: _file(a, "greedy", (64, 128, 256)), ["translations"]),
    "file-beam": (lambda a: _file(a, "4 beams", (32, 64), num_beams=4), ["translations"]),
    "file-bart": (file_bart, ["paragraphs"]),
    "file-translate": (file_translate, ["translations"]),
    "greedy": (greedy, ["paragraphs"]),
    "fine-tuned": (fine_tuned, ["fine_tuned", "sentences"]),
    "beam": (beam, ["paragraphs"]),
    "head-beam": (head_beam, ["paragraphs"]),
    "train": (train, []),
    "long-beam": (long_beam, []),
    "long-train": (long_train, []),
    "lstm-train": (lambda a: _lstm("An LSTM training step with fused Adagrad", 4, "train", a.opennmt), []),
    "lstm-beam": (lambda a: _lstm("The LSTM, beam 4", 2, "beam", a.opennmt), []),
}
