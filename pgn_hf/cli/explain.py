"""`pgn-hf explain`: a page that shows where each word of an output came from."""

import argparse
import sys
from pathlib import Path

from .flags import in_range
from .generate_flags import add_generate_flags
from .job_flags import add_text_flags, input_of, job_of


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf explain",
        description="Write an output for each text, and one HTML page that shows where each word came from.",
    )
    add_text_flags(parser)
    parser.add_argument("--output", metavar="PAGE.html", required=True, type=Path, help="opens in any browser, offline")
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument(
        "--max-examples",
        type=in_range(int, 1),
        default=100,
        metavar="N",
        help="show the first N texts (default: %(default)s)",
    )
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--summarize", action="store_true", help="summarize, and show each sentence's support")
    task.add_argument("--question", help="answer this from all of --document, and show each sentence's citations")
    add_generate_flags(parser)
    return parser.parse_intermixed_args(argv)


def run(arguments: argparse.Namespace) -> None:
    from ..jobs.files import explain_file

    task = "pointer-summarization" if arguments.summarize else "pointer-generator"
    job = job_of(arguments, task if arguments.question is None else "pointer-answering")
    page = arguments.output
    explain_file(job, input_of(arguments), page, arguments.question, arguments.overwrite, arguments.max_examples)
    print(f"Wrote {page}. Open it in a browser.", file=sys.stderr)
