"""A run's training and validation pairs, and what a card may say of where they came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import datasets

from ..data.pairs import Pairs, hold_out, usable_pairs
from ..data.reader import read_rows
from ..jobs.inputs import check_rows
from .arguments import check_needs, check_ranges, flag
from .hub import is_public_dataset

_NEEDS = {
    "train_target_file": "train_file",
    "validation_target_file": "validation_file",
    **dict.fromkeys(("dataset_config", "train_split", "validation_split"), "dataset"),
}


@dataclass(frozen=True)
class Split:
    """`facts` name no file, column or private data set. `columns` is for the user alone."""

    pairs: Pairs
    facts: dict[str, Any]
    columns: str


@dataclass
class DataArguments:
    _argument_group_name = "data"

    train_file: str | None = flag("a table of sources and targets", metavar="FILE")
    train_target_file: str | None = flag("a target for each line of --train-file", metavar="FILE")
    validation_file: str | None = flag("(default: rows held out from training)", metavar="FILE")
    validation_target_file: str | None = flag("a target for each line of --validation-file", metavar="FILE")
    dataset: str | None = flag("a data set on the Hugging Face Hub, in place of a file", metavar="NAME")
    dataset_config: str | None = flag("the data set's configuration, such as 3.0.0", metavar="NAME")
    train_split: str | None = flag("of --dataset (default: train)", metavar="NAME")
    validation_split: str | None = flag("of --dataset (default: validation, if it has one)", metavar="NAME")
    max_train_samples: int | None = flag("use only the first N training rows", metavar="N")
    max_eval_samples: int | None = flag("use only the first N validation rows", metavar="N")
    reader: dict[str, Any] = field(default_factory=dict, init=False)
    """The other arguments of `read_rows`."""

    def __post_init__(self) -> None:
        if (self.train_file is None) == (self.dataset is None):
            raise ValueError("Give either `train_file` or `dataset`.")
        if self.validation_file and self.validation_split:
            raise ValueError("Give either `validation_file` or `validation_split`.")
        check_needs(vars(self), _NEEDS)
        check_ranges(vars(self))

    def files(self) -> list[str | None]:
        return [self.train_file, self.train_target_file, self.validation_file, self.validation_target_file]

    def read(self) -> dict[str, Split]:
        """Where validation has no file and the data set no such split, rows are held out."""
        train = self._read(self.train_file, self.train_target_file, self.train_split or "train")
        if self.validation_file or self.validation_split or "validation" in self._split_names():
            split = self.validation_split or "validation"
            validation = self._read(self.validation_file, self.validation_target_file, split)
        else:
            rest, held = hold_out(train.pairs)
            validation = Split(held, train.facts | {"skipped": 0, "held_out": True}, train.columns)
            train = replace(train, pairs=rest)
        return {
            "train": replace(train, pairs=train.pairs.first(self.max_train_samples)),
            "validation": replace(validation, pairs=validation.pairs.first(self.max_eval_samples)),
        }

    def _split_names(self) -> list[str]:
        return datasets.get_dataset_split_names(self.dataset, self.dataset_config) if self.dataset else []

    def _read(self, path: str | None, target_path: str | None, split: str) -> Split:
        check_rows(path, target_path, encoding=self.reader.get("encoding"))
        on_hub = {} if path else {"dataset": self.dataset, "dataset_config": self.dataset_config, "split": split}
        options: dict[str, Any] = on_hub | self.reader
        rows = read_rows(path, target_path=target_path, need_target=True, **options)
        pairs, kept = usable_pairs(rows)
        facts: dict[str, Any] = {"joined_columns": len(rows.source_columns) > 1, "skipped": len(kept) - len(pairs.rows)}
        if self.dataset and not path and is_public_dataset(self.dataset):
            facts |= {"dataset": self.dataset, "config": self.dataset_config, "split": split}
        return Split(pairs, facts, f"{' + '.join(rows.source_columns)} -> {rows.target_column}")
