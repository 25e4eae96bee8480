"""A task that only copying solves, and ways to train on it."""

import functools
import json
import random

import pytest
import tiny
import torch
from datasets import Dataset
from safetensors.torch import load_file
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

from pgn_hf.cli import main
from pgn_hf.training import metrics, run


@pytest.fixture
def quick(monkeypatch):
    """A tiny run spends its time on the rehearsal, the plot and the bootstrap."""
    monkeypatch.setattr(run.TrainingRun, "_rehearse", lambda *_: None)
    monkeypatch.setattr(run, "plot_curves", lambda *_: None)
    monkeypatch.setattr(metrics, "report", functools.partial(metrics.report, resamples=10))


def pairs(count, first=0x4E00, seed=0):
    """The target is the character after `name`. Rows have from one to three OOVs, and differ in length."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        names = [chr(code) for code in rng.sample(range(first, first + 500), rng.randint(1, 3))]
        words = ["the", "cat", "sat"][: rng.randint(0, 3)]
        source = " ".join([*words, "name", " and ".join(names)])
        rows.append({"source": source, "target": " and ".join(names[:1] + words[1:])})
    return rows


def encoded(tokenizer, rows):
    return Dataset.from_list(rows).map(
        lambda batch: tokenizer(batch["source"], text_target=batch["target"]),
        batched=True,
        remove_columns=["source", "target"],
        new_fingerprint="encoded",
    )


def trainer(model, tokenizer, folder, rows, *, callbacks=None, compute_metrics=None, validation=None, **settings):
    """Plain SGD without clipping, so that a wrongly scaled gradient shows in the weights."""
    defaults = {"optim": "sgd", "learning_rate": 0.01, "max_grad_norm": 0, "max_steps": 2, "save_strategy": "no"}
    return Seq2SeqTrainer(
        model=model,
        args=Seq2SeqTrainingArguments(folder, use_cpu=True, disable_tqdm=True, **defaults | settings),
        data_collator=DataCollatorForSeq2Seq(tokenizer, model),
        train_dataset=encoded(tokenizer, rows) if isinstance(rows, list) else rows,
        eval_dataset=validation and encoded(tokenizer, validation),
        processing_class=tokenizer,
        callbacks=callbacks,
        compute_metrics=compute_metrics,
    )


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def save_backbone(folder, model_type="t5", **settings):
    """A tiny step costs by the layer, and a run goes the same way with any number of them."""
    torch.manual_seed(0)
    settings = ({"num_layers": 1} if model_type == "t5" else {}) | settings
    tiny.backbone(model_type, **settings).save_pretrained(folder)
    tiny.unigram_tokenizer().save_pretrained(folder)
    return folder


def train_flags(model, file, folder, *flags):
    quick = ["--max-steps", 2, "--max-target-length", 8, "--disable-tqdm"]
    return [
        str(word) for word in ("train", "--model", model, "--train-file", file, "--output-dir", folder, *quick, *flags)
    ]


def train(*arguments):
    return main(train_flags(*arguments))


def weights(folder):
    return load_file(folder / "model.safetensors")


def facts(folder):
    return json.loads((folder / "training_run.json").read_text(encoding="utf-8"))
