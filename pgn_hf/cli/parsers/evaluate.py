"""The flags of `pgn-hf evaluate`."""

import argparse
from pathlib import Path

from ..data_flags import add_column_flags, add_dataset_flags, add_encoding_flag
from ..flags import flag_name
from ..generate_flags import add_generate_flags, generate_options


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.model is None and arguments.predictions is None:
        parser.error("give --model or --predictions")
    if arguments.predictions is not None and (options := generate_options(arguments)):
        parser.error(f"{flag_name(next(iter(options)))} does nothing to --predictions, which are written already")
    if arguments.prediction_column is not None and arguments.predictions is None:
        parser.error("--prediction-column goes with --predictions")
    if arguments.input is None and arguments.dataset is None and not has_table_of_predictions(arguments):
        parser.error("give --input or --dataset, with the sources and targets")
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pgn-hf evaluate",
        description="Score a model's outputs, or a file of predictions, beside baselines. Prints one JSON object.",
    )
    parser.add_argument("--input", metavar="FILE", help="a table of sources and targets")
    parser.add_argument("--target-file", metavar="FILE", help="a target for each line of --input")
    add_dataset_flags(parser)
    add_column_flags(parser)
    add_encoding_flag(parser)
    parser.add_argument(
        "--predictions",
        metavar="FILE",
        help="score these, a line or a row each; --model then only says what is an OOV. "
        "A table that a verb wrote needs no --input",
    )
    parser.add_argument(
        "--prediction-column",
        metavar="NAME",
        help="of --predictions (default: what generate, summarize or translate wrote)",
    )
    parser.add_argument("--stem", action="store_true", help="ROUGE compares Porter stems, as papers on English do")
    add_generate_flags(parser, model_required=False)
    return parser


def has_table_of_predictions(arguments: argparse.Namespace) -> bool:
    from ...data.reader import TABLE_SUFFIXES

    return arguments.prediction_column is not None or Path(arguments.predictions or "").suffix.lower() in TABLE_SUFFIXES
