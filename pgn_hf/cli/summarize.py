"""`pgn-hf summarize`: a summary of each text or document, of any length."""

import argparse

from .job_flags import run_task, task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("summarize", "Summarize all of each text, with only its numbers, names and quotations.")
    return parser.parse_intermixed_args(argv)


def run(arguments: argparse.Namespace) -> None:
    run_task(arguments, "pointer-summarization")
