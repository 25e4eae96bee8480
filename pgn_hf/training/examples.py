"""From pairs of text to examples. Training rows stay text, and the collator calls `tokenize` on each batch."""

import json
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from datasets.utils import tqdm
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..data.pairs import Pairs
from ..loading.wrap import DEFAULT_NEW_TOKENS, set_default_length
from ..modeling.backbones import sizes_of
from ..text.prompt import Prompt
from ..text.words import extent
from .causal import reply_example, text_example

EPOCH = "pgn_hf_epoch"
"""The key under which a row is told the epoch, so that `SwappingCollator` treats it alike in any batch."""
OPEN = "pgn_hf_open"
"""The key that a row has filled if its target may lack something. The model isn't taught that it ends there."""
_RECORD_ROOM = 4
"""A record with its keys may be this many times as long as its source."""
_BATCH_ROWS = 256
_BATCHES_PER_WINDOW = 50
_SIZES = np.dtype(
    [("source", "i4"), ("target", "i4"), ("source_truncated", "?"), ("target_truncated", "?"), ("too_many_oovs", "?")]
)

Row = Mapping[str, Any]


def prompt_of(row: Row, config: PreTrainedConfig) -> Prompt:
    """As the pipeline lays the row's source out."""
    history = tuple(map(tuple, json.loads(row.get("history", "[]"))))
    if history and config.is_encoder_decoder:
        raise ValueError(
            f"The row whose source starts with {row['source'][:40]!r} has messages before it, which an encoder-decoder "
            "can't read. Use a chat model, or leave only the user's last message and the reply."
        )
    return replace(Prompt.of(config.prefix, row["source"]), history=history)


def tokenize(tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, rows: Sequence[Row]) -> list[Row]:
    """The one place where a `source` and a `target` become `input_ids` and `labels`.

    An example also has the span of its source that is `read`, and the `lengths` of its two sides in tokens.
    """
    if rows and "target" not in rows[0]:
        return [text_example(tokenizer, config, row["source"]) for row in rows]
    prompts, targets = [prompt_of(row, config) for row in rows], [row["target"] for row in rows]
    if config.is_encoder_decoder:
        examples = _pair_examples(tokenizer, config, prompts, targets)
    else:
        examples = [reply_example(tokenizer, config, *pair) for pair in zip(prompts, targets, strict=True)]
    for example, row in zip(examples, rows, strict=True):
        if OPEN in row:
            example[OPEN] = bool(row[OPEN] or example["target_truncated"])
    return list(examples)


def _pair_examples(
    tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, prompts: list[Prompt], targets: list[str]
) -> list[dict[str, Any]]:
    columns = tokenizer(
        [prompt.text for prompt in prompts],
        text_target=targets,
        truncation=True,
        max_length=config.max_source_length,
        max_target_length=config.max_target_length,
        return_offsets_mapping=True,
        return_truncated=True,
        verbose=False,
    )
    columns["read"] = list(map(extent, map(Prompt.offsets, prompts, columns.pop("offset_mapping"))))
    columns["lengths"] = list(zip(map(len, columns["input_ids"]), map(len, columns["labels"]), strict=True))
    return [{name: column[at] for name, column in columns.items()} for at in range(len(prompts))]


def fit_lengths(
    pairs: dict[str, Pairs], tokenizer: PreTrainedTokenizerBase, model: PreTrainedModel, max_target_length: int | None
) -> dict[str, np.ndarray]:
    """Set the model's length of a target, and `measure` each split. One that nobody chose grows to fit the longest."""
    config, positions = model.config, sizes_of(model).target_positions
    if pairs["train"].is_plain:
        return {split: measure(part, tokenizer, config) for split, part in pairs.items()}
    chosen = max_target_length or config.max_target_length
    # As long as a source may be, for a translation's sake. The decoder's start token takes a position.
    room = max(config.max_source_length, DEFAULT_NEW_TOKENS) * (_RECORD_ROOM if config.record_schema else 1)
    room = min(room, (positions or sys.maxsize) - 1)
    config.max_target_length = chosen or room
    if positions and config.max_target_length > positions:
        raise ValueError(f"`max_target_length` is {chosen}, but this model has {positions} positions.")
    sizes = {split: measure(part, tokenizer, config) for split, part in pairs.items()}
    if not chosen:
        longest = max(int(part["target"].max()) for part in sizes.values())
        config.max_target_length = min(max(longest, DEFAULT_NEW_TOKENS), room)
    if max_target_length or not chosen:
        model.generation_config.max_length = model.generation_config.max_new_tokens = None
        set_default_length(model)
    return sizes


def measure(pairs: Pairs, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> np.ndarray:
    """Each row's lengths in tokens and what it loses, as the fields of `_SIZES`. Warns of the losses."""

    def size(example: Row) -> tuple[int, int, bool, bool, bool]:
        ids = example["input_ids"]
        is_full = tokenizer.max_oovs and tokenizer.first_oov_id + tokenizer.max_oovs - 1 in ids
        losses = example["source_truncated"], example["target_truncated"], is_full and tokenizer.unk_token_id in ids
        return len(ids), example["lengths"][1], *losses

    batches = (batch.to_pylist() for batch in pairs.rows.with_format("arrow").iter(_BATCH_ROWS))
    examples = (example for rows in batches for example in tokenize(tokenizer, config, rows))
    sizes = np.fromiter(map(size, tqdm(examples, "Tokenizing", len(pairs.rows), leave=False, delay=1)), _SIZES)
    for side in "source", "target":
        if count := sizes[f"{side}_truncated"].sum():
            warnings.warn(
                f"{pairs.name}: truncated {count:,} of {len(sizes):,} {side}s to "
                f"{getattr(config, f'max_{side}_length'):,} tokens. `max_{side}_length` sets the limit.",
                stacklevel=2,
            )
    if count := sizes["too_many_oovs"].sum():
        warnings.warn(
            f"{pairs.name}: {count:,} of {len(sizes):,} sources have more than {tokenizer.max_oovs} OOVs, "
            "and the rest can't be copied.",
            stacklevel=2,
        )
    return sizes


def count_tokens(sizes: np.ndarray, config: PreTrainedConfig) -> int:
    """Of sources and targets. A decoder-only model's `source` has its reply already."""
    return int(sizes["source"].sum() + config.is_encoder_decoder * sizes["target"].sum())


class LengthGroupedRows(torch.utils.data.Dataset):
    """Rows in an order that depends only on the seed and the epoch. Read them with a sequential sampler.

    Trainer's own `group_by_length` shuffles with the global random state, so a run that is resumed within an epoch
    meets other batches. It also reorders validation rows, which parts them from their OOV maps.
    """

    def __init__(self, rows: Dataset, lengths: np.ndarray, rows_per_step: int, seed: int) -> None:
        self.rows, self.lengths, self.rows_per_step, self.seed = rows, lengths, rows_per_step, seed
        # Shared, so that a data loader's persistent workers see each new order.
        self.order = torch.empty(len(rows), dtype=torch.int32).share_memory_()
        self.epoch = torch.tensor(-1).share_memory_()
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Accelerate's data loader calls this."""
        if epoch == self.epoch:
            return
        self.epoch.fill_(epoch)
        random = np.random.default_rng([self.seed, epoch])
        order = self.order.numpy()
        order[:] = np.arange(len(order), dtype=np.int32)
        random.shuffle(order)
        # The rows left over stay last, as the one short batch.
        whole = order[: len(order) - len(order) % self.rows_per_step]
        size = self.rows_per_step * _BATCHES_PER_WINDOW
        for start in range(0, len(whole), size):
            window = whole[start : start + size]
            window[:] = window[np.argsort(self.lengths[window], kind="stable")]
        random.shuffle(whole.reshape(-1, self.rows_per_step))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[dict[str, Any]]:
        rows = self.rows.__getitems__(self.order[indices].tolist())
        return [row | {EPOCH: int(self.epoch)} for row in rows]
