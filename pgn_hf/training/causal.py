"""A decoder-only model's examples: a reply after its prompt, or a stretch of plain text."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.arrow_rows import in_batches, on_disk
from ..data.pairs import Pairs
from ..loading.reading import read_prompts
from ..modeling.backbones import architecture_of
from ..text.prompt import Prompt
from ..text.words import extent

_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\n\n' }}{% endfor %}"
    "{{ 'Assistant:\n' if add_generation_prompt }}"
)
_SPARE_TOKENS = 4
"""For a start token, and since a text's first word may take more tokens than it did in the middle of another."""


def set_template(tokenizer: PreTrainedTokenizerBase) -> None:
    """Give one to a tokenizer that has none, since nothing else would tell the model where a source ends."""
    tokenizer.chat_template = tokenizer.chat_template or _TEMPLATE


def reply_example(tokenizer: Any, config: PreTrainedConfig, prompt: Prompt, target: str) -> dict[str, Any]:
    """The prompt has the ids that the Generator will read, and only the reply has labels."""
    try:
        (read,) = read_prompts(tokenizer, [prompt], config.max_source_length)
    except ValueError as error:
        raise ValueError(f"The row whose source starts with {prompt.source[:40]!r} can't be read. {error}") from None
    backbone = getattr(config, "backbone_config", config)
    room = (architecture_of(backbone).sizes(backbone).target_positions or sys.maxsize) - len(read.source_ids)
    if room < 1:
        raise ValueError(f"`max_source_length` is {config.max_source_length}, which leaves no position for a reply.")
    whole = tokenizer(text_target=target, verbose=False)["input_ids"]
    # A reply that is cut loses its end token too, or the model would learn to stop in mid-sentence.
    reply = whole[: min(room, config.max_target_length or room)]
    source_mask = list(map(int, read.in_source))
    return {
        "input_ids": read.source_ids + reply,
        "labels": [-100] * len(read.source_ids) + reply,
        "source_mask": source_mask + [0] * len(reply),
        "read": extent(read.offsets),
        "lengths": (sum(source_mask), len(reply)),
        "source_truncated": read.is_cut,
        "target_truncated": len(reply) < len(whole),
    }


def text_example(tokenizer: Any, config: PreTrainedConfig, text: str) -> dict[str, Any]:
    """Each token but the first has a label, and the pointer may rest on any before it."""
    whole = tokenizer.backbone_tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"]
    ids = whole[: config.max_source_length]
    return {
        "input_ids": ids,
        "labels": [-100, *ids[1:]],
        "lengths": (len(ids), 0),
        "source_truncated": len(ids) < len(whole),
        "target_truncated": False,
    }


def in_stretches(texts: Pairs, tokenizer: Any, limit: int) -> Pairs:
    """Plain texts, with each that has more than `limit` tokens as several rows."""
    size = max(limit - _SPARE_TOKENS, 2)

    def stretches(text: str) -> Iterator[str]:
        spans = tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
        # A space goes with the word after it. A single token is no stretch, since nothing predicts it.
        ends = [end for _, end in spans[size - 1 : -2 : size]]
        edges = sorted({0, *ends, len(text)}) if len(spans) > 1 else []
        return (text[start:end] for start, end in pairwise(edges))

    rows = ({"source": stretch} for row in texts.rows for stretch in stretches(row["source"]))
    return Pairs(on_disk(in_batches(rows), texts.name), texts.name)
