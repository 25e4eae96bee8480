"""`pgn-hf generate`: write an output for each text."""

import argparse

from .generate_flags import generate_options
from .jobs import Job
from .rows import write_rows
from .text_flags import read_texts


def run(arguments: argparse.Namespace) -> None:
    arguments.json |= arguments.trace
    options = generate_options(arguments) | {"trace": arguments.trace, "notes": True, "num_return_sequences": 1}
    write_rows(Job(arguments, "pointer-generator", options), *read_texts(arguments), has_notes_column=False)
