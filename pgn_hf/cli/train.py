"""`pgn-hf train`: from a file of sources and targets to a trained, scored checkpoint."""

import argparse
import json
import sys
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import datasets
from transformers import HfArgumentParser, Seq2SeqTrainingArguments
from transformers.hf_argparser import string_to_bool
from transformers.utils import logging

from ..data.pairs import Pairs, hold_out, usable_pairs
from ..data.reader import read_rows
from ..training import lstm
from ..training.arguments import LSTM, RunArguments, check_at_least, flag_name, training_arguments
from ..training.card import CardArguments
from ..training.facts import public_name
from ..training.hub import take_destination
from ..training.models import check_installed
from ..training.output_dir import FACTS_NAME, check_output_dir
from ..training.run import train
from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options

_NOT_GIVEN = object()
_HEADLINE_SCORES = ("rougeL", "exact_match", "oov_recall")


def main(argv: list[str]) -> None:
    flags, run, lstm_arguments, card, given = _parse(argv)
    check_installed(run)
    destination = take_destination(given)
    defaults = lstm.TRAINING_DEFAULTS if run.model == LSTM else {}
    args = training_arguments(given, defaults)
    checkpoint = check_output_dir(
        Path(args.output_dir),
        model=run.model,
        overwrite=run.overwrite_output_dir,
        resume=run.resume,
        checkpoint=args.resume_from_checkpoint and Path(args.resume_from_checkpoint),
    )
    if checkpoint:
        card.go_on_from(Path(args.output_dir), checkpoint)
    logging.disable_progress_bar()
    if args.disable_tqdm or args.process_index:
        datasets.disable_progress_bars()
    if args.process_index:  # Every process reads the same rows, and would say the same of them.
        warnings.simplefilter("ignore", UserWarning)

    pairs, data_facts = _read(flags)
    if not args.process_index:
        for split, part in pairs.items():
            columns = f"{' + '.join(data_facts[split]['source_columns'])} -> {data_facts[split]['target_column']}"
            print(f"{split}: {len(part.rows):,} rows of {part.name}, {columns}", file=sys.stderr)
        if run.resume or checkpoint:
            print(f"Resuming from {checkpoint}." if checkpoint else "No checkpoint to resume from.", file=sys.stderr)
        if destination:
            destination.create()
            quote = (
                "" if card.card_example else " Its card will quote a validation row, unless you give --card-example."
            )
            print(f"The model will go to {destination.repo_id}.{quote}", file=sys.stderr)
    facts = train(run, lstm_arguments, args, defaults | given, pairs, data_facts, checkpoint, card, destination)
    if facts is not None:
        scores = facts["scores"]
        print(json.dumps(scores))
        shown = [f"{name} {scores[name]}" for name in _HEADLINE_SCORES if scores[name] is not None]
        print(f"Saved step {facts['saved_step']:,} in {args.output_dir}: {', '.join(shown)}.", file=sys.stderr)
        if destination and not args.process_index:
            destination.upload(Path(args.output_dir), [*facts["files"], FACTS_NAME])
            print(f"Uploaded to {destination.repo_id}.", file=sys.stderr)


def _parse(
    argv: list[str],
) -> tuple[argparse.Namespace, RunArguments, lstm.LstmArguments, CardArguments, dict[str, Any]]:
    """Return the data flags, our settings, the LSTM's, the card's, and those of Trainer's that were given."""
    parser = _parser()
    kinds = RunArguments, lstm.LstmArguments, CardArguments, Seq2SeqTrainingArguments
    # argparse leaves alone what the namespace has already, which tells a flag that was given from its default.
    unset = argparse.Namespace(**{field.name: _NOT_GIVEN for kind in kinds for field in fields(kind)})
    flags, rest = parser.parse_known_args(argv, unset)
    _trainer_parser(parser).parse_args(rest, flags)
    of_run, of_lstm, of_card, of_trainer = (
        {
            field.name: getattr(flags, field.name)
            for field in fields(kind)
            if getattr(flags, field.name) is not _NOT_GIVEN
        }
        for kind in kinds
    )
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
    for name in ("max_train_samples", "max_eval_samples"):
        check_at_least(name, getattr(flags, name), 1)
    if of_trainer.get("label_smoothing_factor") and of_run.get("coverage_weight"):
        raise ValueError(
            "Label smoothing would skip the coverage loss. Drop --label-smoothing-factor or --coverage-weight."
        )
    return flags, RunArguments(**of_run), lstm.LstmArguments(**of_lstm), CardArguments(**of_card), of_trainer


def _parser() -> argparse.ArgumentParser:
    parser = HfArgumentParser(
        [RunArguments, lstm.LstmArguments, CardArguments],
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
    data.add_argument("--max-train-samples", type=int, metavar="N", help="use only the first N training rows")
    data.add_argument("--max-eval-samples", type=int, metavar="N", help="use only the first N validation rows")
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


def _read(flags: argparse.Namespace) -> tuple[dict[str, Pairs], dict[str, Any]]:
    """Return the training and validation pairs, and for each what a card may say of where it came from."""
    splits = {"train": flags.train_split or "train", "validation": flags.validation_split}
    pairs: dict[str, Pairs] = {}
    facts: dict[str, dict[str, Any]] = {}
    for split, hub_split in splits.items():
        options: dict[str, Any] = reader_options(flags) | {"need_target": True}
        if (path := getattr(flags, f"{split}_file")) is not None:
            options |= {"dataset": None, "dataset_config": None, "target_path": getattr(flags, f"{split}_target_file")}
            facts[split] = {"file": Path(path).name}
        elif flags.dataset and (
            hub_split or split in datasets.get_dataset_split_names(flags.dataset, flags.dataset_config)
        ):
            options["split"] = hub_split or split
            facts[split] = {
                "dataset": public_name(flags.dataset),
                "on_hub": not Path(flags.dataset).exists(),
                "config": flags.dataset_config,
                "split": options["split"],
            }
        else:
            pairs["train"], pairs[split] = hold_out(pairs["train"])
            facts[split] = facts["train"] | {"skipped": 0, "held_out": True}
            continue
        rows = read_rows(path, **options)
        pairs[split], kept = usable_pairs(rows)
        facts[split] |= {"source_columns": list(rows.source_columns), "target_column": rows.target_column}
        facts[split]["skipped"] = len(kept) - len(pairs[split].rows)
    limits = {"train": flags.max_train_samples, "validation": flags.max_eval_samples}
    return {split: part.first(limits[split]) for split, part in pairs.items()}, facts
