"""`pgn-hf evaluate`: score a model, or a file of predictions, as one JSON object."""

import argparse
import json
from itertools import compress

from ..data.pairs import usable_pairs
from ..data.reader import Rows, read_rows
from ..training.predictions import read_plain, read_table
from ..training.scoring import predict, score
from .data_flags import reader_options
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
    print(json.dumps(score(predictions, pairs, tokenizer, stem=arguments.stem)))


def _read_predictions(arguments: argparse.Namespace, inputs: Rows) -> list[str]:
    if has_table_of_predictions(arguments):
        return read_table(arguments.predictions, arguments.prediction_column, inputs, arguments.encoding)
    return read_plain(arguments.predictions, inputs, arguments.encoding)
