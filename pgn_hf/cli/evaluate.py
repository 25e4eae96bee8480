"""`pgn-hf evaluate`: score a model, or a file of predictions, as one JSON object."""

import argparse
from functools import partial
from typing import Any

from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options
from .flags import flag_name, in_range
from .generate_flags import add_generate_flags, generate_options, load_pipeline


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf evaluate",
        description="Score a model's outputs, or a file of predictions, beside baselines. Prints one JSON object.",
    )
    parser.add_argument("--input", metavar="FILE", help="sources with targets or records, messages, or plain text")
    parser.add_argument("--target-file", metavar="FILE", help="a target for each line of --input")
    parser.add_argument("--no-target", action="store_true", help="a decoder-only model's perplexity on the sources")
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
        help="of --predictions (default: what a command wrote)",
    )
    parser.add_argument("--stem", action="store_true", help="ROUGE compares Porter stems, as papers on English do")
    parser.add_argument("--schema", metavar="FILE", help="a JSON Schema, to score records (default: the checkpoint's)")
    parser.add_argument(
        "--threshold", type=in_range(float, 0, 1), metavar="N", help="drop a record's values that score less"
    )
    add_generate_flags(parser, model_required=False)
    arguments = parser.parse_args(argv)
    if arguments.model is None and arguments.predictions is None:
        parser.error("give --model or --predictions")
    if arguments.predictions is not None and (options := _options(arguments)):
        parser.error(f"{flag_name(next(iter(options)))} does nothing to --predictions, which are written already")
    if arguments.prediction_column is not None and arguments.predictions is None:
        parser.error("--prediction-column goes with --predictions")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    from ..text.printing import print_json
    from ..training.evaluation import evaluate

    reader = reader_options(arguments) | {"target_path": arguments.target_file}
    load = partial(load_pipeline, arguments) if arguments.model else None
    names = ("model", "no_target", "predictions", "prediction_column", "stem", "schema")
    own = {name: getattr(arguments, name) for name in names}
    print_json(evaluate(arguments.input, reader, load, **own, **_options(arguments)))


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    return generate_options(arguments) | ({} if arguments.threshold is None else {"threshold": arguments.threshold})
