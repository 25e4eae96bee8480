"""`pgn-hf extract`: fill a schema from each text, or answer questions about it, with spans of it."""

import argparse
import re
import warnings
from collections.abc import Sequence
from typing import Any

from .flags import in_range
from .job_flags import run_task, task_parser

_NAMED = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("extract", "Fill a schema from each text, or answer questions. Each value is a span of it.")
    asking = parser.add_mutually_exclusive_group()
    add_record_flags(parser, asking)
    asking.add_argument(
        "--question",
        action="append",
        metavar="[NAME=]QUESTION",
        help="ask this of every text; repeat the flag for a column each, named by the one word before the =",
    )
    asking.add_argument("--question-column", metavar="NAME", help="the input's column with each row's own question")
    return parser.parse_intermixed_args(argv)


def add_record_flags(parser: argparse.ArgumentParser, task: Any, examples: bool = True) -> None:
    """`task` is the group of flags that exclude each other."""
    task.add_argument("--schema", metavar="FILE", help="a JSON Schema to fill (default: the checkpoint's)")
    if examples:
        parser.add_argument("--examples", metavar="FILE", help="a few texts with their records, for an untrained model")
    parser.add_argument("--language", metavar="CODE", help="of the texts' numbers and dates, such as de or en-GB")
    parser.add_argument(
        "--threshold",
        type=in_range(float, 0, 1),
        metavar="N",
        help="drop an answer or a value that scores less; 0 keeps all (default: 0.55 for a question)",
    )


def record_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("schema", "examples", "language", "threshold")}


def run(arguments: argparse.Namespace) -> None:
    options = {"question_column": arguments.question_column, **record_options(arguments)}
    run_task(arguments, "pointer-extraction", question=_by_name(arguments.question or []) or None, **options)


def _by_name(flags: Sequence[str]) -> dict[str, str]:
    """A question without a name is its own."""
    questions: dict[str, str] = {}
    for flag in map(str.strip, flags):
        name, question = named.groups() if (named := _NAMED.fullmatch(flag)) else (flag, flag)
        if name in questions:
            raise ValueError(f"The output has a column {name!r} already. Give --question {flag!r} another name.")
        if "=" in flag and not named and len(flags) > 1:
            warnings.warn(f"Asking all of {flag!r}: a name before = must be one word, such as due_date.", stacklevel=2)
        questions[name] = question
    return questions
