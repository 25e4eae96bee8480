"""`pgn-hf evaluate`: score a model, or a file of predictions, as one JSON object."""

import argparse
import json
import warnings
from itertools import compress
from pathlib import Path

from ..data.pairs import usable_pairs
from ..data.reader import TABLE_SUFFIXES, Rows, read_rows
from ..data.text import read_lines
from ..evaluation.scoring import predict, score
from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options
from .flags import flag_name, with_flags
from .generate_flags import add_generate_flags, generate_options, load_pipeline


def main(argv: list[str]) -> None:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.model is None and arguments.predictions is None:
        parser.error("give --model or --predictions")
    if arguments.predictions is not None and (options := generate_options(arguments)):
        parser.error(f"{flag_name(next(iter(options)))} does nothing to --predictions, which are written already")
    if arguments.prediction_column is not None and arguments.predictions is None:
        parser.error("--prediction-column goes with --predictions")
    path = arguments.input
    if path is None and arguments.dataset is None:
        if arguments.predictions is None or not _is_table(arguments):
            parser.error("give --input or --dataset, with the sources and targets")
        path = arguments.predictions

    rows = read_rows(path, target_path=arguments.target_file, need_target=True, **reader_options(arguments))
    pairs, kept = usable_pairs(rows)
    if arguments.predictions is None:
        pipeline = load_pipeline(arguments)
        predictions, tokenizer = predict(pipeline, pairs, **generate_options(arguments)), pipeline.tokenizer
    else:
        predictions = list(compress(_read_predictions(arguments, rows), kept))
        tokenizer = None if arguments.model is None else load_pipeline(arguments).tokenizer
    print(json.dumps(score(predictions, pairs, tokenizer)))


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
        "A table that generate wrote needs no --input",
    )
    parser.add_argument("--prediction-column", metavar="NAME", help="of --predictions (default: generated_text)")
    add_generate_flags(parser, model_required=False)
    return parser


def _is_table(arguments: argparse.Namespace) -> bool:
    return arguments.prediction_column is not None or Path(arguments.predictions).suffix.lower() in TABLE_SUFFIXES


def _read_predictions(arguments: argparse.Namespace, inputs: Rows) -> list[str]:
    count, input_name = len(inputs.table), inputs.name
    path, column = arguments.predictions, arguments.prediction_column or "generated_text"
    if is_table := _is_table(arguments):
        try:
            rows = read_rows(path, source_columns=[column], encoding=arguments.encoding)
        except ValueError as error:
            raise ValueError(with_flags(error, {"source_columns": "--prediction-column"}.get)) from None
        if arguments.prediction_column is None and f"{column}_2" in rows.table.column_names:
            raise ValueError(f"{path} has both {column} and {column}_2. Name one with --prediction-column.")
        predictions = rows.pairs()[:]["source"]
    else:
        predictions = list(read_lines(path, arguments.encoding))
        while len(predictions) > count and not predictions[-1].strip():
            predictions.pop()
    if len(predictions) != count:
        raise ValueError(
            f"{path} has {len(predictions):,} predictions and {input_name} has {count:,} rows. "
            "Give one for each row, in order, even if it is empty."
        )
    if is_table:
        _check_order(rows, inputs)
    return predictions


def _check_order(predictions: Rows, inputs: Rows) -> None:
    """A table that `generate` wrote has its sources, which show whether it has been sorted since."""
    for column in set(inputs.source_columns) & set(predictions.table.column_names):
        for number, (its, wanted) in enumerate(zip(predictions.table[column], inputs.table[column], strict=True), 1):
            if its.split() != wanted.split():
                warnings.warn(
                    f"{predictions.name} and {inputs.name} differ in {column!r}, first in data row {number:,}. "
                    "Predictions are matched by position. Leave out --input to score the table's own rows.",
                    stacklevel=2,
                )
                return
