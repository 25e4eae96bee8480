"""`pgn-hf extract`: answer questions about each text with a span of it."""

import argparse
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..data.reader import TABLE_SUFFIXES
from ..tasks.base import Result
from .generate_flags import generate_options
from .jobs import Job
from .rows import Row, write_rows
from .text_flags import read_texts

_NAMED = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_OUR_COLUMNS = ("source", "details", "notes")


def run(arguments: argparse.Namespace) -> None:
    columns = _columns(arguments.question or [])
    has_columns = len(columns) > 1 or any(name != question for name, question in columns.items())
    table, sources = read_texts(arguments)
    _check_header(arguments, list(next(iter(table), {})), columns)

    def asked(row: Row, source: str) -> list[dict[str, object]]:
        questions: Iterable[object] = columns.values() or [row[arguments.question_column]]
        return [{"question": question, "context": source} for question in questions]

    def merge(answers: list[Result]) -> Result:
        return _in_columns(dict(zip(columns, answers, strict=True)), arguments) if has_columns else answers[0]

    job = Job(arguments, "pointer-extraction", generate_options(arguments) | {"threshold": arguments.threshold})
    write_rows(job, table, sources, inputs_of=asked, merge=merge)


def _columns(flags: Sequence[str]) -> dict[str, str]:
    """Each question by its name. One without a name is its own."""
    columns: dict[str, str] = {}
    for flag in map(str.strip, flags):
        name, question = named.groups() if (named := _NAMED.fullmatch(flag)) else (flag, flag)
        if not question.strip():
            raise ValueError(f"--question {flag!r} asks nothing. Give a question, such as 'city=Where is the firm?'.")
        if name in columns or (name in _OUR_COLUMNS and (named or len(flags) > 1)):
            raise ValueError(f"The output has a column {name!r} already. Give --question {flag!r} another name.")
        if "=" in flag and not named and len(flags) > 1:
            warnings.warn(f"Asking all of {flag!r}: a name before = must be one word, such as due_date.", stacklevel=2)
        columns[name] = question
    return columns


def _check_header(arguments: argparse.Namespace, header: Sequence[str], names: Iterable[str]) -> None:
    if arguments.question_column is not None and arguments.question_column not in header:
        has = f"Its columns are {', '.join(map(repr, header))}" if header else "Give a table with --input"
        raise ValueError(f"The input has no column {arguments.question_column!r} for --question-column. {has}.")
    for name in set(names) & set(header):
        warnings.warn(
            f"The input has a column {name!r} already. A table gets the answers as {name + '_2'!r}, "
            f"and JSON keeps the input's as {'input_' + name!r}.",
            stacklevel=2,
        )


def _in_columns(details: dict[str, Result], arguments: argparse.Namespace) -> Result:
    """A text's answers as one result, with a key for each name."""
    notes = [
        note | {"message": f"{name}: {note['message']}"}
        for name, result in details.items()
        for note in result.pop("notes")
    ]
    cells = {name: result["answer"] for name, result in details.items()}
    if not arguments.json and Path(arguments.output or "").suffix.lower() not in TABLE_SUFFIXES:
        cells = {"line": "\t".join((answer or "").replace("\t", " ") for answer in cells.values())}
    return cells | ({"details": details} if arguments.json else {}) | {"notes": notes}
