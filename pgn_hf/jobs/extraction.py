"""Questions about each row or document, with a column for each."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..data.layouts import Values
from ..tasks.base import Result
from .inputs import Input
from .job import Job
from .journal import Destination
from .rows import FileNote, write_rows

_OUR_COLUMNS = ("source", "details", "notes")


def extract_file(
    job: Job,
    given: Input,
    destination: Destination,
    question: str | Sequence[str] | Mapping[str, str] | None = None,
    question_column: str | None = None,
) -> Iterator[FileNote]:
    """A mapping has each question under the name of its column. In a list, a question is its own name."""
    if bool(question) == (question_column is not None):
        raise ValueError("Give either `question` or `question_column`.")
    listed = [question] if isinstance(question, str) else question or ()
    columns = dict(listed) if isinstance(listed, Mapping) else {each: each for each in listed}
    has_columns = len(columns) > 1 or any(name != each for name, each in columns.items())
    for name, each in columns.items():
        if not each.strip():
            raise ValueError(f"The `question` {name!r} asks nothing. Give one such as 'Where is the firm?'.")
        if has_columns and name in _OUR_COLUMNS:
            raise ValueError(f"The output has a column {name!r} already. Give that `question` another name.")
    sources = given.read()
    _check_header(list(next(iter(sources))[0]), columns, question_column)

    def asked(row: Values, source: str) -> list[dict[str, object]]:
        questions: Iterable[object] = columns.values() if question_column is None else [row[question_column]]
        return [{"question": each, "context": source} for each in questions]

    def merge(answers: Sequence[Result]) -> Result:
        return _in_columns(dict(zip(columns, answers, strict=True)), destination) if has_columns else answers[0]

    job = replace(job, defaults={**job.defaults, "question": list(columns)})  # A resumed run must have these names.
    yield from write_rows(job, sources, destination, inputs_of=asked, merge=merge)


def _check_header(header: Sequence[str], names: Iterable[str], question_column: str | None) -> None:
    if question_column is not None and question_column not in header:
        has = f"Its columns are {', '.join(map(repr, header))}" if header else "Give a table as `input`"
        raise ValueError(f"The input has no column {question_column!r} for `question_column`. {has}.")
    for name in set(names) & set(header):
        warnings.warn(
            f"The input has a column {name!r} already. A table gets the answers as {name + '_2'!r}, "
            f"and JSON keeps the input's as {'input_' + name!r}.",
            stacklevel=2,
        )


def _in_columns(details: dict[str, Result], destination: Destination) -> Result:
    """A text's answers as one result, with a key for each name."""
    notes = [
        note | {"message": f"{name}: {note['message']}"}
        for name, result in details.items()
        for note in result.pop("notes")
    ]
    cells = {name: result["answer"] for name, result in details.items()}
    if destination.is_plain:
        cells = {"line": "\t".join((answer or "").replace("\t", " ") for answer in cells.values())}
    return cells | ({"details": details} if destination.as_json else {}) | {"notes": notes}
