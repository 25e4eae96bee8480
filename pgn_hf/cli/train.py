"""`pgn-hf train`: from a file of sources and targets to a trained, scored checkpoint."""

import argparse
from dataclasses import fields
from typing import Any

from transformers import HfArgumentParser, Seq2SeqTrainingArguments
from transformers.hf_argparser import string_to_bool

from ..data.places import writing
from ..text.printing import print_json
from ..training.arguments import RunArguments
from ..training.card import CardArguments
from ..training.lstm import LstmArguments
from ..training.run import TrainingRun
from ..training.splits import DataArguments
from .data_flags import add_column_flags, add_encoding_flag, reader_options
from .flags import flag_name

UNLISTED_FLAGS = [flag_name(field.name) for field in fields(Seq2SeqTrainingArguments)]


def parse(argv: list[str]) -> argparse.Namespace:
    parser = HfArgumentParser(
        [RunArguments, DataArguments, LstmArguments, CardArguments],
        prog="pgn-hf train",
        usage="%(prog)s --model MODEL|lstm (--train-file FILE | --dataset NAME) --output-dir DIR [flags]",
        description="Train a model to write each row's target or record, save it, and print its scores.",
        epilog="Any flag of Seq2SeqTrainingArguments works too, such as --learning-rate, --num-train-epochs, "
        "--max-steps, --per-device-train-batch-size, --gradient-accumulation-steps, --bf16, --seed and --push-to-hub.",
        formatter_class=argparse.HelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--output-dir", required=True, metavar="DIR", help="for the model, its scores and checkpoints")
    add_column_flags(parser)
    add_encoding_flag(parser)
    run, data, lstm, card, flags, rest = parser.parse_args_into_dataclasses(argv, True, look_for_args_file=False)
    data.reader = reader_options(flags)
    given = _trainer_settings(rest, parser) | {"output_dir": flags.output_dir}
    return argparse.Namespace(run=run, data=data, lstm=lstm, card=card, given=given)


def _trainer_settings(argv: list[str], ours: argparse.ArgumentParser) -> dict[str, Any]:
    """Those that were given. A parser of their own keeps Trainer's flags, whose defaults aren't ours, out of --help."""
    parser = HfArgumentParser(
        Seq2SeqTrainingArguments, prog=ours.prog, usage=ours.usage, allow_abbrev=False, conflict_handler="resolve"
    )
    for field in fields(Seq2SeqTrainingArguments):
        if field.type == bool | None:  # Let --activation-checkpointing stand alone, as --bf16 does.
            parser.add_argument(flag_name(field.name), type=string_to_bool, nargs="?", const=True)
    # argparse leaves alone what the namespace has already, which tells a flag that was given from its default.
    unset = argparse.Namespace(**{field.name: ... for field in fields(Seq2SeqTrainingArguments)})
    return {name: value for name, value in vars(parser.parse_args(argv, unset)).items() if value is not ...}


def run(arguments: argparse.Namespace) -> None:
    training = TrainingRun(**vars(arguments))
    with writing(training.folder, only_room=True):
        facts = training.train()
    if facts is not None:
        print_json(facts["scores"])
        training.upload(facts)
