"""`pgn-hf train`: from a file of sources and targets to a trained, scored checkpoint."""

import argparse
import json
import sys
from dataclasses import fields
from typing import Any

from transformers import HfArgumentParser, Seq2SeqTrainingArguments
from transformers.hf_argparser import string_to_bool

from ..data.places import writing
from ..training.arguments import LSTM, RunArguments
from ..training.card import CardArguments
from ..training.lstm import LstmArguments
from ..training.run import TrainingRun
from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options
from .flags import flag_name, with_flags

UNLISTED_FLAGS = [flag_name(field.name) for field in fields(Seq2SeqTrainingArguments)]
_NOT_GIVEN = object()
_HEADLINE_SCORES = ("rougeL", "exact_match", "oov_recall")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _parser()
    kinds = RunArguments, LstmArguments, CardArguments, Seq2SeqTrainingArguments
    # argparse leaves alone what the namespace has already, which tells a flag that was given from its default.
    unset = argparse.Namespace(**{field.name: _NOT_GIVEN for kind in kinds for field in fields(kind)})
    flags, rest = parser.parse_known_args(argv, unset)
    _trainer_parser(parser).parse_args(rest, flags)
    given = {name: value for name, value in vars(flags).items() if value is not _NOT_GIVEN}
    flags.groups = [{field.name: given[field.name] for field in fields(kind) if field.name in given} for kind in kinds]
    of_run, of_lstm, _, _ = flags.groups
    if (flags.train_file is None) == (flags.dataset is None):
        parser.error("give either --train-file or --dataset")
    needs = {
        "train_target_file": "train_file",
        "validation_target_file": "validation_file",
        "dataset_config": "dataset",
        "train_split": "dataset",
        "validation_split": "dataset",
    }
    for name, needed in needs.items():
        if getattr(flags, name) is not None and getattr(flags, needed) is None:
            parser.error(f"{flag_name(name)} goes with {flag_name(needed)}")
    if flags.validation_file and flags.validation_split:
        parser.error("give either --validation-file or --validation-split")
    if of_lstm and flags.model != LSTM:
        parser.error(f"{flag_name(next(iter(of_lstm)))} goes with --model {LSTM}")
    if "lora_rank" in of_run and not of_run.get("lora"):
        parser.error("--lora-rank goes with --lora")
    return flags


def _parser() -> argparse.ArgumentParser:
    parser = HfArgumentParser(
        [RunArguments, LstmArguments, CardArguments],
        prog="pgn-hf train",
        usage="%(prog)s --model MODEL|lstm (--train-file FILE | --dataset NAME) --output-dir DIR [flags]",
        description="Train a model to write each row's target from its source, save it, and print its scores.",
        epilog="Any flag of Seq2SeqTrainingArguments works too, such as --learning-rate, --num-train-epochs, "
        "--max-steps, --per-device-train-batch-size, --gradient-accumulation-steps, --bf16, --seed and --push-to-hub.",
        formatter_class=argparse.HelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--output-dir", required=True, metavar="DIR", help="for the model, its scores and checkpoints")
    data: Any = parser.add_argument_group("data")
    for split in ("train", "validation"):
        held_out = " (default: rows held out from training)" if split == "validation" else ""
        data.add_argument(f"--{split}-file", metavar="FILE", help=f"a table of sources and targets{held_out}")
        data.add_argument(f"--{split}-target-file", metavar="FILE", help=f"a target for each line of --{split}-file")
    add_dataset_flags(data, split=False)
    data.add_argument("--train-split", metavar="NAME", help="of --dataset (default: train)")
    data.add_argument("--validation-split", metavar="NAME", help="of --dataset (default: validation, if it has one)")
    add_column_flags(data)
    add_encoding_flag(data)
    return parser


def _trainer_parser(ours: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """A parser of their own keeps Trainer's hundred flags, whose defaults aren't all ours, out of --help."""
    parser = HfArgumentParser(
        Seq2SeqTrainingArguments, prog=ours.prog, usage=ours.usage, allow_abbrev=False, conflict_handler="resolve"
    )
    for field in fields(Seq2SeqTrainingArguments):
        if field.type == bool | None:  # Let --activation-checkpointing stand alone, as --bf16 does.
            parser.add_argument(flag_name(field.name), type=string_to_bool, nargs="?", const=True)
    return parser


def run(flags: argparse.Namespace) -> None:
    of_run, of_lstm, of_card, of_trainer = flags.groups
    splits = {split: _split_options(flags, split) for split in ("train", "validation")}
    training = TrainingRun(RunArguments(**of_run), LstmArguments(**of_lstm), CardArguments(**of_card), of_trainer, _say)
    with writing(flags.output_dir, only_room=True):
        facts = training.train(splits)
    if facts is not None:
        scores = facts["scores"]
        print(json.dumps(scores))
        shown = [f"{name} {scores[name]}" for name in _HEADLINE_SCORES if scores[name] is not None]
        _say(f"Saved step {facts['saved_step']:,} in {flags.output_dir}: {', '.join(shown)}.")
        training.upload(facts)


def _say(message: str) -> None:
    print(with_flags(message), file=sys.stderr)


def _split_options(flags: argparse.Namespace, split: str) -> dict[str, Any]:
    options = reader_options(flags) | {"split": getattr(flags, f"{split}_split")}
    if (path := getattr(flags, f"{split}_file")) is not None:
        target_path = getattr(flags, f"{split}_target_file")
        options |= {"path": path, "target_path": target_path, "dataset": None, "dataset_config": None}
    return options
