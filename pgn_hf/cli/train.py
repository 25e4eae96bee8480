"""`pgn-hf train`: from a file of sources and targets to a trained, scored checkpoint."""

import argparse
import sys
from typing import Any

from ..data.places import writing
from ..training.arguments import RunArguments
from ..training.card import CardArguments
from ..training.job import run_job
from ..training.lstm import LstmArguments
from .data_flags import reader_options
from .flags import flag_name, with_flags


def run(flags: argparse.Namespace) -> None:
    of_run, of_lstm, of_card, of_trainer = flags.groups
    if of_trainer.get("label_smoothing_factor") and of_run.get("coverage_weight"):
        raise ValueError(
            "Label smoothing would skip the coverage loss. Drop --label-smoothing-factor or --coverage-weight."
        )
    splits = {split: _split_options(flags, split) for split in ("train", "validation")}
    with writing(flags.output_dir, only_room=True):
        run_job(RunArguments(**of_run), LstmArguments(**of_lstm), CardArguments(**of_card), of_trainer, splits, _say)


def _say(message: str) -> None:
    print(with_flags(message, flag_name), file=sys.stderr)


def _split_options(flags: argparse.Namespace, split: str) -> dict[str, Any]:
    options = reader_options(flags) | {"split": getattr(flags, f"{split}_split")}
    if (path := getattr(flags, f"{split}_file")) is not None:
        target_path = getattr(flags, f"{split}_target_file")
        options |= {"path": path, "target_path": target_path, "dataset": None, "dataset_config": None}
    return options
