"""Pairs as token ids, in an Arrow file on disk."""

import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, List, Value
from datasets.utils import tqdm
from transformers import EvalPrediction, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..data.arrow_rows import BATCH_ROWS, on_disk
from ..data.pairs import Pairs
from ..loading.wrap import DEFAULT_NEW_TOKENS, set_default_length
from ..modeling.backbones import backbone_config, sizes_of
from . import metrics

# The collator makes the attention mask, and a map is needed only to decode.
_FEATURES = Features({"input_ids": List(Value("int32")), "labels": List(Value("int32"))})


@dataclass(frozen=True)
class Encoded:
    """`rows` has `input_ids` and `labels`. `truncated` counts the sources and the targets that were."""

    rows: Dataset
    truncated: dict[str, int]

    def lengths(self, column: str) -> np.ndarray:
        return pc.list_value_length(self.rows.data[column]).to_numpy()


def encode_splits(
    pairs: dict[str, Pairs], tokenizer: PreTrainedTokenizerBase, model: PreTrainedModel, max_target_length: int | None
) -> dict[str, Encoded]:
    """Also sets the model's length of a target. One that nobody has chosen grows to fit the longest."""
    config, sizes = model.config, sizes_of(backbone_config(model))
    chosen = max_target_length or config.max_target_length
    # As long as a source may be, for a translation's sake. The decoder's start token takes a position.
    room = min(max(config.max_source_length, DEFAULT_NEW_TOKENS), (sizes.target_positions or sys.maxsize) - 1)
    config.max_target_length = chosen or room
    for name, limit in (("max_source_length", sizes.source_positions), ("max_target_length", sizes.target_positions)):
        if limit is not None and getattr(config, name) > limit:
            raise ValueError(f"`{name}` is {getattr(config, name)}, but this model has {limit} positions.")
    encoded = {split: encode(part, tokenizer, config) for split, part in pairs.items()}
    if not chosen:
        longest = max(int(part.lengths("labels").max()) for part in encoded.values())
        config.max_target_length = min(max(longest, DEFAULT_NEW_TOKENS), room)
    if max_target_length or not chosen:
        model.generation_config.max_length = model.generation_config.max_new_tokens = None
        set_default_length(model)
    return encoded


def encode(pairs: Pairs, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Encoded:
    """Tokenize, and warn of all that is lost."""
    truncated = {"source": 0, "target": 0}
    overflowing = 0

    def encode_batch(batch: dict[str, list[str]]) -> dict[str, Any]:
        nonlocal overflowing
        rows = tokenize(tokenizer, config, batch["source"], batch["target"])
        for side in truncated:
            truncated[side] += sum(rows[f"{side}_truncated"])
        if tokenizer.max_oovs:
            last_slot = tokenizer.first_oov_id + tokenizer.max_oovs - 1
            overflowing += sum(last_slot in ids and tokenizer.unk_token_id in ids for ids in rows["input_ids"])
        return {name: rows[name] for name in _FEATURES}

    batches = tqdm(pairs.rows.iter(BATCH_ROWS), desc="Tokenizing", total=math.ceil(len(pairs.rows) / BATCH_ROWS))
    rows = on_disk((pa.table(encode_batch(batch), schema=_FEATURES.arrow_schema) for batch in batches), pairs.name)
    for side, count in truncated.items():
        if count:
            warnings.warn(
                f"{pairs.name}: truncated {count:,} of {len(rows):,} {side}s to "
                f"{getattr(config, f'max_{side}_length'):,} tokens. `max_{side}_length` sets the limit.",
                stacklevel=2,
            )
    if overflowing:
        warnings.warn(
            f"{pairs.name}: {overflowing:,} of {len(rows):,} sources have more than {tokenizer.max_oovs} OOVs, "
            "and the rest can't be copied.",
            stacklevel=2,
        )
    return Encoded(rows, truncated)


def tokenize(
    tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, sources: list[str], targets: list[str], **options: Any
) -> Any:
    return tokenizer(
        [config.prefix + source for source in sources],
        text_target=targets,
        truncation=True,
        max_length=config.max_source_length,
        max_target_length=config.max_target_length,
        return_truncated=True,
        verbose=False,
        **options,
    )


def quick_scorer(
    pairs: Pairs, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig
) -> Callable[[EvalPrediction], dict[str, float]]:
    """A `compute_metrics` for predictions that come in the order of `pairs`."""
    columns = pairs.rows[:]
    maps = tokenize(tokenizer, config, columns["source"], columns["target"])["source_oovs"]

    def compute_metrics(prediction: EvalPrediction) -> dict[str, float]:
        # Several processes fill their last batches with repeated rows.
        ids = prediction.predictions[: len(maps)]
        texts = tokenizer.batch_decode(ids, source_oovs=maps, skip_special_tokens=True)
        return metrics.quick_scores(texts, columns["target"])

    return compute_metrics
