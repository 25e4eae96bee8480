"""Where the verbs that need no targets get their texts: arguments, a file, a data set or standard input."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence

from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options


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
