"""The flags of `pgn-hf generate`."""

import argparse

from .rows import task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("generate", "Write an output for each text, a line each, in the input's order.", strict=False)
    parser.add_argument("--trace", action="store_true", help="add what each token copied, and from where (as --json)")
    return parser.parse_intermixed_args(argv)
