"""The flags of the verbs that write a result for each row."""

import argparse

from ..generate_flags import add_generate_flags
from ..text_flags import add_text_flags


def task_parser(verb: str, description: str, *, strict: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"pgn-hf {verb}", description=description)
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
