"""The flags of `pgn-hf explain`."""

import argparse
from pathlib import Path

from ..generate_flags import add_generate_flags
from ..text_flags import add_text_flags
from .summarize import add_document_flag


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf explain",
        description="Write an output for each text, and one HTML page that shows where each word came from.",
    )
    add_text_flags(parser)
    parser.add_argument("--output", metavar="PAGE.html", required=True, type=Path, help="opens in any browser, offline")
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument(
        "--max-examples", type=int, default=100, metavar="N", help="show the first N texts (default: %(default)s)"
    )
    parser.add_argument("--summarize", action="store_true", help="summarize, and show each sentence's support")
    add_document_flag(parser)
    add_generate_flags(parser)
    arguments = parser.parse_intermixed_args(argv)
    if arguments.max_examples < 1:
        parser.error(f"--max-examples must be 1 or more, not {arguments.max_examples}")
    return arguments
