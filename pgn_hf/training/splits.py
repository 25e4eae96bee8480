"""A run's training and validation pairs, and what a card may say of where they came from."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import datasets
from transformers import PreTrainedConfig

from ..data.labelled import LabelledTable
from ..data.pairs import Pairs, hold_out, usable_pairs
from ..data.reader import Rows, read_rows
from ..data.text import FilePath
from ..jobs.inputs import check_rows
from ..loading.wrap import load_config
from ..records.schema import Schema, read_schema
from .arguments import LSTM, check_needs, check_ranges, flag
from .hub import is_public_dataset

_NEEDS = {
    "train_target_file": "train_file",
    "validation_target_file": "validation_file",
    **dict.fromkeys(("dataset_config", "train_split", "validation_split"), "dataset"),
}


def schema_for(model: str | None, given: object) -> Schema | None:
    """The one that is given, or else that of a checkpoint that was trained on records."""
    if given is not None:
        return read_schema(given)
    stored = getattr(_config_of(model), "record_schema", None)
    return read_schema(json.loads(stored)) if stored else None


def _config_of(model: str | None) -> PreTrainedConfig | None:
    with suppress(OSError, ValueError):  # Loading it will say what is wrong.
        return None if model in (None, LSTM) else load_config(str(model))
    return None


def read_for(
    model: str | None, path: FilePath | None, no_target: bool = False, schema: Schema | None = None, **reader: Any
) -> Rows:
    """Rows with targets, or records. If `model` is decoder-only, a file with nothing but texts will do too."""
    if schema and no_target:
        raise ValueError("`no_target` is for plain text, and can't go with a `schema` or a model that has one.")
    if schema:
        return LabelledTable(path, schema, **reader).labels()
    is_decoder_only = not getattr(_config_of(model), "is_encoder_decoder", True)
    if not no_target:
        return read_rows(path, need_target=True, may_be_plain=is_decoder_only, **reader)
    if not is_decoder_only or reader.get("target_path") or reader.get("target_column"):
        raise ValueError("`no_target` needs a decoder-only `model`, and no file or column of targets or predictions.")
    return replace(read_rows(path, **reader), target_column=None)


@dataclass(frozen=True)
class Split:
    """`facts` name no file, column or private data set. `columns` is for the user alone."""

    pairs: Pairs
    facts: dict[str, Any]
    columns: str


@dataclass
class DataArguments:
    _argument_group_name = "data"

    train_file: str | None = flag(
        "a table of sources with targets or records, of messages, or plain text", metavar="FILE"
    )
    train_target_file: str | None = flag("a target for each line of --train-file", metavar="FILE")
    validation_file: str | None = flag("(default: rows held out from training)", metavar="FILE")
    validation_target_file: str | None = flag("a target for each line of --validation-file", metavar="FILE")
    dataset: str | None = flag("a data set on the Hugging Face Hub, in place of a file", metavar="NAME")
    dataset_config: str | None = flag("the data set's configuration, such as 3.0.0", metavar="NAME")
    train_split: str | None = flag("of --dataset (default: train)", metavar="NAME")
    validation_split: str | None = flag("of --dataset (default: validation, if it has one)", metavar="NAME")
    no_target: bool = flag("train a decoder-only model on the source column alone, as plain text", False)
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

    def read(self, model: str, schema: Schema | None) -> dict[str, Split]:
        """Where validation has no file and the data set no such split, rows are held out."""
        train = self._read(model, schema, self.train_file, self.train_target_file, self.train_split or "train")
        if self.validation_file or self.validation_split or "validation" in self._split_names():
            split = self.validation_split or "validation"
            validation = self._read(model, schema, self.validation_file, self.validation_target_file, split)
        else:
            rest, held = hold_out(train.pairs)
            validation = Split(held, train.facts | {"skipped": 0, "held_out": True}, train.columns)
            train = replace(train, pairs=rest)
        if train.pairs.is_plain != validation.pairs.is_plain:
            plain = (train if train.pairs.is_plain else validation).pairs
            raise ValueError(
                f"{plain.name} has no targets. Give them for both training and validation, or for neither."
            )
        return {
            "train": replace(train, pairs=train.pairs.first(self.max_train_samples)),
            "validation": replace(validation, pairs=validation.pairs.first(self.max_eval_samples)),
        }

    def _split_names(self) -> list[str]:
        return datasets.get_dataset_split_names(self.dataset, self.dataset_config) if self.dataset else []

    def _read(self, model: str, schema: Schema | None, path: str | None, target_path: str | None, split: str) -> Split:
        check_rows(path, target_path, encoding=self.reader.get("encoding"))
        on_hub = {} if path else {"dataset": self.dataset, "dataset_config": self.dataset_config, "split": split}
        options: dict[str, Any] = on_hub | self.reader
        rows = read_for(model, path, self.no_target, schema, target_path=target_path, **options)
        pairs, kept = usable_pairs(rows)
        facts: dict[str, Any] = {"joined_columns": len(rows.source_columns) > 1, "skipped": len(kept) - len(pairs.rows)}
        if "history" in pairs.rows.column_names:
            facts["has_history"] = any(history != "[]" for history in pairs.rows["history"])
        if self.dataset and not path and is_public_dataset(self.dataset):
            facts |= {"dataset": self.dataset, "config": self.dataset_config, "split": split}
        target = "as plain text, with no targets" if pairs.is_plain else f"-> {rows.target_column}"
        return Split(pairs, facts, f"{' + '.join(rows.source_columns)} {target}")
