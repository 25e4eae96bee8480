"""A run's training and validation pairs, and what a card may say of where they came from."""

from collections.abc import Callable
from typing import Any

import datasets

from ..data.pairs import Pairs, hold_out, usable_pairs
from ..data.reader import read_rows
from ..jobs.inputs import check_rows
from .arguments import RunArguments
from .hub import is_public_dataset


def read_splits(
    splits: dict[str, dict[str, Any]], run: RunArguments, say: Callable[[str], None]
) -> tuple[dict[str, Pairs], dict[str, Any]]:
    """Read "train", then "validation". Where that has no file and the data set no such split, rows are held out.

    `splits` has the options of `read_rows` for each. The facts name no file, column or private data set.
    """
    pairs: dict[str, Pairs] = {}
    facts: dict[str, dict[str, Any]] = {}
    columns: dict[str, str] = {}
    for split, options in splits.items():
        dataset, config = options["dataset"], options["dataset_config"]
        facts[split] = {}
        if dataset and (
            options["split"] or split == "train" or split in datasets.get_dataset_split_names(dataset, config)
        ):
            options = options | {"split": options["split"] or split}
            if is_public_dataset(dataset):
                facts[split] = {"dataset": dataset, "config": config, "split": options["split"]}
        elif "path" not in options:
            pairs["train"], pairs[split] = hold_out(pairs["train"])
            facts[split], columns[split] = facts["train"] | {"skipped": 0, "held_out": True}, columns["train"]
            continue
        check_rows(options.get("path"), options.get("target_path"), encoding=options.get("encoding"))
        rows = read_rows(**options, need_target=True)
        pairs[split], kept = usable_pairs(rows)
        facts[split] |= {"joined_columns": len(rows.source_columns) > 1, "skipped": len(kept) - len(pairs[split].rows)}
        columns[split] = f"{' + '.join(rows.source_columns)} -> {rows.target_column}"
    for split, limit in ("train", run.max_train_samples), ("validation", run.max_eval_samples):
        pairs[split] = pairs[split].first(limit)
        say(f"{split}: {len(pairs[split].rows):,} rows of {pairs[split].name}, {columns[split]}")
    return pairs, facts
