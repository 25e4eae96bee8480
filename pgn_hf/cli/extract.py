"""`pgn-hf extract`: answer questions about each text with a span of it."""

import argparse
import re
import warnings
from collections.abc import Sequence

from .flags import in_range
from .job_flags import run_task, task_parser

_NAMED = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("extract", "Answer questions about each text with a span of it, or with none.")
    asking = parser.add_mutually_exclusive_group(required=True)
    asking.add_argument(
        "--question",
        action="append",
        metavar="[NAME=]QUESTION",
        help="ask this of every text; repeat the flag for a column each, named by the one word before the =",
    )
    asking.add_argument("--question-column", metavar="NAME", help="the input's column with each row's own question")
    add_threshold_flag(parser)
    return parser.parse_intermixed_args(argv)


def add_threshold_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=in_range(float, 0, 1),
        metavar="N",
        help="give no answer below this score; 0 always gives one (default: 0.55)",
    )


def run(arguments: argparse.Namespace) -> None:
    options = {"question_column": arguments.question_column, "threshold": arguments.threshold}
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
