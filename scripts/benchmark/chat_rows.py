"""The rows of a chat model. No text comes twice, so a cache can save only the instruction."""

import json
import random
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from reports import report_agreement, report_second
from rows import Contestant, Row
from tokenizers import Tokenizer

_STOCK, _OURS = "stock `generate`", "the pipeline"
_BATCH, _DOCUMENT_TOKENS = 16, 3000
_CORRECT = "Correct the spelling mistakes in this paragraph. Reply with the corrected paragraph alone.\n\n"
_ANSWER, _QUESTION = "Answer the question from the passage.\n\n", "\n\nQuestion: "
# By default it drafts only after 12 tokens that came before, which a short reply seldom has.
_DRAFTS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m"
_LLAMA_FLAGS = {
    "": "",
    ", drafts of 8": f"{_DRAFTS} 8",
    ", drafts of 32": f"{_DRAFTS} 32",  # A build with BLAS uses it for 32 tokens or more.
    # Its usual attention has float16 keys whatever the weights are, which can change a reply.
    ", drafts of 8, float32 attention": f"{_DRAFTS} 8 --flash-attn off --cache-type-k f32 --cache-type-v f32",
}


class Job(NamedTuple):
    title: str
    prefix: str
    limit: int
    context: int
    """Tokens enough for any prompt with its reply."""
    warm_up: str
    texts: list[str]
    references: list[str]


def _read(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _with_typos(text: str) -> str:
    """Two letters change places in about one long word of seven."""
    draw = random.Random(text).random
    pattern = r"\b([a-z]{2})([a-z])([a-z])(?=[a-z])"
    return re.sub(pattern, lambda word: word[1] + word[3] + word[2] if draw() < 0.15 else word[0], text)


def _rewriting(a: Namespace) -> Job:
    clean = list(dict.fromkeys(row["source"] for row in _read(a.paragraphs) if 400 <= len(row["source"]) <= 600))
    return Job("Correcting paragraphs", _CORRECT, 224, 768, "It is numbr {}.", list(map(_with_typos, clean)), clean)


def _answering(a: Namespace) -> Job:
    rows = list({row["context"]: row for row in _read(a.questions)}.values())
    random.Random(0).shuffle(rows)  # A small round would be of one article.
    texts, answers = [row["context"] + _QUESTION + row["question"] for row in rows], [row["answer"] for row in rows]
    return Job("Answering from passages", _ANSWER, 48, 1024, f"It is number {{}}.{_QUESTION}Which?", texts, answers)


def _round(job: Job, items: list[str], size: int, number: int) -> list[str]:
    if number == 0:  # Short texts, but as many at once as later, since an engine may prepare for that.
        return [job.warm_up.format(each) for each in range(min(size, _BATCH))]
    if number * size > len(items):
        raise SystemExit(f"The data has only {len(items)} texts for this row. Lower --prompts or --rounds.")
    return items[(number - 1) * size : number * size]


def _settings(a: Namespace, job: Job) -> dict[str, Any]:
    return {"name": a.chat_model, "precision": a.precision, "prefix": job.prefix, "max_new_tokens": job.limit}


def _contestants(a: Namespace, job: Job, size: int, shared_until: str | None = None) -> dict[str, Contestant]:
    """Stock has no int8, and on a CPU CTranslate2 has no bfloat16."""
    contestants, batch = {}, min(size, _BATCH)

    def enter(name: str, function: str, python: str | None = sys.executable, **settings: Any) -> None:
        contestants[name] = Contestant(function, _settings(a, job) | settings, python)

    if a.precision != "int8":
        enter(f"{_STOCK}, batch {batch}", "stock.chat", batch_size=batch)
        if size == 1:
            enter(f"{_STOCK}, batch 1, prompt lookup", "stock.chat", batch_size=1, prompt_lookup_num_tokens=10)
    enter(_OURS, "ours.chat", texts_a_call=size)
    enter(f"{_OURS} at stock's batch size", "ours.chat", texts_a_call=size, batch_size=batch)
    if a.precision != "bfloat16":
        # Past a batch's shortest prompt it reads a token at a time, so a small batch can be the faster.
        for rows in sorted({min(size, each) for each in (4, _BATCH)}):
            settings = {"batch_size": rows, "folder": a.converted, "shared_until": shared_until}
            enter(f"CTranslate2, batch {rows}", "rival_ctranslate2.chat", a.ctranslate2, **settings)
    if a.llama_server:
        server = {"program": a.llama_server, "converter": a.gguf_converter, "folder": a.converted}
        server |= {"batch_size": batch, "context": job.context}
        for variant, flags in _LLAMA_FLAGS.items():
            enter(
                f"llama.cpp, batch {batch}{variant}",
                "rival_llama_cpp.Server",
                flags=f"{flags} {a.llama_flags}",
                **server,
            )
    return contestants


def _timed(make: Callable[[Namespace], Job], at_once: bool, a: Namespace) -> Row:
    job, size = make(a), a.prompts if at_once else max(1, a.prompts // 8)
    title = f"{job.title} in {a.precision}, {size} {'as a file' if at_once else 'one at a time'}"
    comparisons = [(name, _OURS) for name in (_STOCK, "CTranslate2", "llama.cpp")]
    comparisons.append((f"{_OURS} at stock's batch size", _STOCK))
    texts, references = (partial(_round, job, items, size) for items in (job.texts, job.references))
    contestants = _contestants(a, job, size if at_once else 1)
    return Row(title, 2, texts, contestants, comparisons, references, warm_up=None if at_once else 1)


def _second_question(a: Namespace) -> Row:
    path, rows, texts = Path(a.chat_model, "tokenizer.json"), _read(a.questions), []
    tokenizer = Tokenizer.from_file(str(path)) if path.is_file() else Tokenizer.from_pretrained(a.chat_model)
    passages = "\n\n".join(dict.fromkeys(row["context"] for row in rows))
    ids = tokenizer.encode(passages, add_special_tokens=False).ids
    for end in range(_DOCUMENT_TOKENS, len(ids), _DOCUMENT_TOKENS):
        document = tokenizer.decode(ids[end - _DOCUMENT_TOKENS : end])
        if len(questions := [row["question"] for row in rows if row["context"] in document]) > 1:
            texts += [document + _QUESTION + question for question in (questions[0], questions[-1])]
    job = _answering(a)._replace(context=_DOCUMENT_TOKENS + 256)
    title = f"Two questions on the same {_DOCUMENT_TOKENS:,} tokens in {a.precision}"
    return Row(
        title, 2, partial(_round, job, texts, 1), _contestants(a, job, 1, _QUESTION), parts=2, report=report_second
    )


def _agreement(make: Callable[[Namespace], Job], a: Namespace) -> Row:
    job = make(a)
    title = f"{job.title}: steps of float32's replies at which {a.precision} has the same top token"
    contestants = {_OURS: Contestant("ours.agreement", _settings(a, job))}
    return Row(title, 1, partial(_round, job, job.texts, a.prompts), contestants, warm_up=1, report=report_agreement)


CHAT_ROWS: dict[str, tuple[Callable[[Namespace], Row], Sequence[str]]] = {
    "rewrite-file": (partial(_timed, _rewriting, True), ["paragraphs"]),
    "rewrite-one": (partial(_timed, _rewriting, False), ["paragraphs"]),
    "answer-file": (partial(_timed, _answering, True), ["questions"]),
    "answer-one": (partial(_timed, _answering, False), ["questions"]),
    "second-question": (_second_question, ["questions"]),
    "rewrite-agreement": (partial(_agreement, _rewriting), ["paragraphs"]),
    "answer-agreement": (partial(_agreement, _answering), ["questions"]),
}
