"""`pgn-hf evaluate`: score a model, or a file of predictions, as one JSON object."""

import argparse
import json
import warnings
from itertools import compress

from ..data.pairs import usable_pairs
from ..data.reader import Rows, read_rows
from ..data.text import read_lines
from ..evaluation.scoring import predict, score
from .data_flags import reader_options
from .flags import with_flags
from .generate_flags import generate_options, load_pipeline
from .parsers.evaluate import has_table_of_predictions


def run(arguments: argparse.Namespace) -> None:
    path = arguments.predictions if arguments.input is None and arguments.dataset is None else arguments.input
    rows = read_rows(path, target_path=arguments.target_file, need_target=True, **reader_options(arguments))
    pairs, kept = usable_pairs(rows)
    if arguments.predictions is None:
        pipeline = load_pipeline(arguments)
        predictions, tokenizer = predict(pipeline, pairs, **generate_options(arguments)), pipeline.tokenizer
    else:
        predictions = list(compress(_read_predictions(arguments, rows), kept))
        tokenizer = None if arguments.model is None else load_pipeline(arguments).tokenizer
    print(json.dumps(score(predictions, pairs, tokenizer)))


def _read_predictions(arguments: argparse.Namespace, inputs: Rows) -> list[str]:
    count, input_name = len(inputs.table), inputs.name
    path, column = arguments.predictions, arguments.prediction_column or "generated_text"
    if is_table := has_table_of_predictions(arguments):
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
