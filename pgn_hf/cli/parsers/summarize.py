"""The flags of `pgn-hf summarize`."""

import argparse

from .rows import task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("summarize", "Summarize all of each text, with only its numbers, names and quotations.")
    add_document_flag(parser)
    return parser.parse_intermixed_args(argv)


def add_document_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--document",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="a text, Markdown or HTML file, as one source",
    )
