"""`pgn-hf evaluate`: score a model, or a file of predictions, as one JSON object."""

import argparse
import json
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options
from .flags import flag_name
from .generate_flags import add_generate_flags, generate_options, load_pipeline

if TYPE_CHECKING:
    from ..data.reader import Rows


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
        "A table that a command wrote needs no --input",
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
    from ..data.reader import TABLE_SUFFIXES

    return arguments.prediction_column is not None or Path(arguments.predictions or "").suffix.lower() in TABLE_SUFFIXES


def run(arguments: argparse.Namespace) -> None:
    from ..data.pairs import usable_pairs
    from ..data.reader import read_rows
    from ..jobs.inputs import check_rows
    from ..training.scoring import predict, score

    check_rows(arguments.input, arguments.target_file, arguments.predictions, encoding=arguments.encoding)
    path = arguments.predictions if arguments.input is None and arguments.dataset is None else arguments.input
    rows = read_rows(path, target_path=arguments.target_file, need_target=True, **reader_options(arguments))
    pairs, kept = usable_pairs(rows)
    if arguments.predictions is None:
        pipeline = load_pipeline(arguments)
        predictions, tokenizer = predict(pipeline, pairs, **generate_options(arguments)), pipeline.tokenizer
    else:
        predictions = list(compress(_read_predictions(arguments, rows), kept))
        tokenizer = None if arguments.model is None else load_pipeline(arguments).tokenizer
    print(json.dumps(score(predictions, pairs, tokenizer, stem=arguments.stem)))


def _read_predictions(arguments: argparse.Namespace, inputs: "Rows") -> list[str]:
    from ..training.predictions import read_plain, read_table

    if has_table_of_predictions(arguments):
        return read_table(arguments.predictions, arguments.prediction_column, inputs, arguments.encoding)
    return read_plain(arguments.predictions, inputs, arguments.encoding)
