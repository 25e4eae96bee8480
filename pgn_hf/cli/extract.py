"""`pgn-hf extract`: answer questions about each text with a span of it."""

import argparse

from .flags import in_range
from .text_flags import task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("extract", "Answer questions about each text with a span of it, or with none.", strict=False)
    asking = parser.add_mutually_exclusive_group(required=True)
    asking.add_argument(
        "--question",
        action="append",
        metavar="[NAME=]QUESTION",
        help="ask this of every text; repeat the flag for a column each, named by the one word before the =",
    )
    asking.add_argument("--question-column", metavar="NAME", help="the input's column with each row's own question")
    add_threshold_flag(parser)
    return parser.parse_intermixed_args(argv)


def add_threshold_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=in_range(float, 0, 1),
        metavar="N",
        help="give no answer below this score; 0 always gives one (default: 0.1)",
    )


def run(arguments: argparse.Namespace) -> None:
    from .extract_job import run

    run(arguments)
