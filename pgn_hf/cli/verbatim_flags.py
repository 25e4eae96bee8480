"""The guards' flags."""

import argparse
import warnings
from pathlib import Path

GUARDS = ("verbatim", "verbatim_terms", "verbatim_separators", "guard_names", "guard_quotes")


def add_verbatim_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verbatim guard (each of these turns it on)")
    group.add_argument(
        "--verbatim", action=argparse.BooleanOptionalAction, help="write only the source's numbers and identifiers"
    )
    group.add_argument(
        "--verbatim-terms", type=_read_terms, metavar="FILE", help="a term a line, written only if the source has it"
    )
    group.add_argument(
        "--verbatim-separators", action="store_true", default=None, help="let a translation write 2,200.5 as 2.200,5"
    )
    group = parser.add_argument_group("names and quotations (in summarize, these and --verbatim are on)")
    group.add_argument("--guard-names", action=argparse.BooleanOptionalAction, help="write only the source's names")
    group.add_argument("--guard-quotes", action=argparse.BooleanOptionalAction, help="quote only the source's words")


class Terms(tuple[str, ...]):
    """Remembers its file, which no output may replace."""

    path: str


def _read_terms(path: str) -> Terms:
    from ..data.reader import TABLE_SUFFIXES
    from ..data.text import read_lines

    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{path} is a table. Save the terms as a .txt file, one a line.")
    try:
        # A short list tells little of its encoding, and misread terms would guard nothing.
        with warnings.catch_warnings(action="error", category=UserWarning):
            terms = Terms(term for line in read_lines(path) if (term := line.strip()))
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    except (UserWarning, ValueError):
        raise argparse.ArgumentTypeError(f"Can't read {path} for certain. Save it as UTF-8, a term a line.") from None
    if not terms:
        raise argparse.ArgumentTypeError(f"{path} has no terms. Write one a line.")
    terms.path = path
    return terms
