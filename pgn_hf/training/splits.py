"""A run's training and validation pairs, and what a card may say of where they came from."""

from pathlib import Path
from typing import Any

import datasets

from ..data.pairs import Pairs, hold_out, usable_pairs
from ..data.reader import read_rows
from .arguments import RunArguments
from .facts import public_name


def read_splits(splits: dict[str, dict[str, Any]], run: RunArguments) -> tuple[dict[str, Pairs], dict[str, Any]]:
    """Read "train", then "validation". Where that has no file and the data set no such split, rows are held out.

    `splits` has the options of `read_rows` for each.
    """
    pairs: dict[str, Pairs] = {}
    facts: dict[str, dict[str, Any]] = {}
    for split, options in splits.items():
        dataset, config = options["dataset"], options["dataset_config"]
        if "path" in options:
            facts[split] = {"file": Path(options["path"]).name}
        elif dataset and (
            options["split"] or split == "train" or split in datasets.get_dataset_split_names(dataset, config)
        ):
            options = options | {"split": options["split"] or split}
            facts[split] = {"dataset": public_name(dataset), "on_hub": not Path(dataset).exists(), "config": config}
            facts[split]["split"] = options["split"]
        else:
            pairs["train"], pairs[split] = hold_out(pairs["train"])
            facts[split] = facts["train"] | {"skipped": 0, "held_out": True}
            continue
        rows = read_rows(**options, need_target=True)
        pairs[split], kept = usable_pairs(rows)
        facts[split] |= {"source_columns": list(rows.source_columns), "target_column": rows.target_column}
        facts[split]["skipped"] = len(kept) - len(pairs[split].rows)
    limits = {"train": run.max_train_samples, "validation": run.max_eval_samples}
    return {split: part.first(limits[split]) for split, part in pairs.items()}, facts
