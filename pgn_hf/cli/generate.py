"""`pgn-hf generate`: write an output for each text."""

import argparse

from .job_flags import run_task, task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("generate", "Write an output for each text, a line each, in the input's order.")
    parser.add_argument("--trace", action="store_true", help="add what each token copied, and from where (as --json)")
    return parser.parse_intermixed_args(argv)


def run(arguments: argparse.Namespace) -> None:
    run_task(arguments, "pointer-generator", trace=arguments.trace)
