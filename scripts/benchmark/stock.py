"""Stock Transformers, in a process without pgn_hf. Of a checkpoint of ours, it loads the T5 backbone alone."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    T5ForConditionalGeneration,
    T5Tokenizer,
)

Prepare = Callable[[Any], Callable[[], list[str] | None]]


def load_stock(name: str) -> tuple[Any, Any]:
    config_file = Path(name, "config.json")
    settings = json.loads(config_file.read_text(encoding="utf-8")) if config_file.is_file() else {}
    if "backbone_config" not in settings:
        return AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    weights = load_file(Path(name, "model.safetensors"))
    weights = {key.removeprefix("backbone."): value for key, value in weights.items() if key.startswith("backbone.")}
    config = AutoConfig.for_model(**settings["backbone_config"])
    return T5ForConditionalGeneration.from_pretrained(
        None, config=config, state_dict=weights
    ), T5Tokenizer.from_pretrained(name)


def in_batches(write: Callable[[list[str]], list[str]], size: int) -> Prepare:
    """Texts of a like length share a batch."""

    def write_all(texts: list[str]) -> list[str]:
        order = sorted(texts, key=len, reverse=True)
        outputs = [text for at in range(0, len(order), size) for text in write(order[at : at + size])]
        return list(map(dict(zip(order, outputs, strict=True)).__getitem__, texts))

    return lambda texts: partial(write_all, texts)


def generate(name: str, prefix: str, batch_size: int, **options: Any) -> Prepare:
    model, tokenizer = load_stock(name)

    def write(texts: list[str]) -> list[str]:
        batch = tokenizer([prefix + text for text in texts], padding=True, truncation=True, return_tensors="pt")
        return [text.strip() for text in tokenizer.decode(model.generate(**batch, **options), skip_special_tokens=True)]

    return in_batches(write, batch_size)


def load_chat(name: str, precision: str) -> tuple[Any, Any]:
    """int8 is made from the weights as they are stored."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype="auto" if precision == "int8" else precision)
    return model, AutoTokenizer.from_pretrained(name, padding_side="left")


def chat(name: str, precision: str, prefix: str, batch_size: int, **options: Any) -> Prepare:
    model, tokenizer = load_chat(name, precision)

    def write(texts: list[str]) -> list[str]:
        chats = [[{"role": "user", "content": prefix + text}] for text in texts]
        batch = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        replies = model.generate(**batch, do_sample=False, **options)[:, batch["input_ids"].shape[1] :]
        return [text.strip() for text in tokenizer.decode(replies, skip_special_tokens=True)]

    return in_batches(write, batch_size)
