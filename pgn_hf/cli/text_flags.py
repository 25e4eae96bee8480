"""Where the commands that need no targets get their texts: arguments, a file, a data set or standard input."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence

from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options
from .generate_flags import add_generate_flags


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="without any, or --input, standard input is read")
    parser.add_argument("--input", metavar="FILE", help="a text a line, or a .csv, .tsv, .xlsx, .jsonl or .parquet")
    add_column_flags(parser, target=False)
    add_encoding_flag(parser)
    add_dataset_flags(parser)


def read_texts(arguments: argparse.Namespace) -> tuple[Iterable[Mapping[str, object]], Sequence[str]]:
    """The input's own rows, and the source of each."""
    from ..data.reader import read_rows

    path = arguments.input
    if arguments.texts:
        if path or arguments.dataset:
            raise ValueError(f"Got both the text {arguments.texts[0]!r} and an input to read. Give one of them.")
        if file := next(filter(os.path.isfile, arguments.texts), None):
            warnings.warn(f"Taking {file!r} as a text. To read the file of that name, use --input.", stacklevel=2)
        return [{}] * len(arguments.texts), arguments.texts
    if not path and not arguments.dataset:
        if sys.stdin.isatty():
            raise ValueError("Got no text. Give it as arguments, with --input FILE, or on standard input.")
        path = "-"
    rows = read_rows(path, keep_fields=True, **reader_options(arguments))
    return rows, rows.pairs()["source"]


def task_parser(command: str, description: str, *, strict: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"pgn-hf {command}", description=description)
    add_text_flags(parser)
    parser.add_argument(
        "--output", metavar="FILE", help="a .csv, .tsv, .xlsx or .jsonl keeps the input's columns (default: print)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument("--resume", action="store_true", help="go on after the rows that an interrupted run wrote")
    parser.add_argument("--json", action="store_true", help="write objects with the source, the result and its notes")
    if strict:
        parser.add_argument("--strict", action="store_true", help="write all, then exit with 1 if a row lost anything")
    add_generate_flags(parser)
    return parser
