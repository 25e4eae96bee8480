"""`pgn-hf generate`: write an output for each text."""

import argparse

from .generate_flags import generate_options
from .text_flags import read_texts, task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("generate", "Write an output for each text, a line each, in the input's order.", strict=False)
    parser.add_argument("--trace", action="store_true", help="add what each token copied, and from where (as --json)")
    return parser.parse_intermixed_args(argv)


def run(arguments: argparse.Namespace) -> None:
    from .jobs import Job
    from .rows import write_rows

    arguments.json |= arguments.trace
    options = generate_options(arguments) | {"trace": arguments.trace, "notes": True, "num_return_sequences": 1}
    write_rows(Job(arguments, "pointer-generator", options), *read_texts(arguments), has_notes_column=False)
