"""Each task over a file. The commands and the pipelines' `file` both come here."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tqdm.auto import tqdm

from ..data.layouts import Values
from ..data.places import check_place
from ..inference.explanation import explain
from ..tasks.base import Result
from .answering import read_question
from .inputs import Input
from .job import Job
from .journal import Destination
from .records import fill_schema, with_files_read
from .rows import FileNote, write_rows
from .translation import translate_file

_OUR_COLUMNS = ("source", "details", "notes")
_OF_THE_FILE = ("question", "question_column", "glossary", "format", "update")
"""The options that a task's function takes for itself."""


def run_job(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    """Do the work while yielding its notes, which for a million rows need not all be held."""
    options = dict(job.options)
    own = {name: options.pop(name) for name in _OF_THE_FILE if name in options}
    job = replace(job, options=options)
    return job.shared(_FUNCTIONS[job.task](job, given, destination, **own))


def explain_file(job: Job, given: Input, page: Path, question: str | None, overwrite: bool, max_examples: int) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise ValueError(f"`output` is {page}, but must name an .html file, such as page.html.")
    job = with_files_read(job, given)
    sources = given.read() if question is None else read_question(question, given)
    check_place(page, overwrite, [*sources.files, *job.read_files()])
    shown = list(islice(sources.texts, max_examples))
    if len(shown) < len(sources):
        message = f"The page shows the first {len(shown):,} of {len(sources):,} texts. Raise `max_examples` for more."
        warnings.warn(message, stacklevel=2)
    with tqdm(total=len(shown), unit="text", leave=False, delay=1) as progress:
        explain(job.pipeline, shown, on_batch=progress.update, **job.options).save(page)


def _generate_file(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    destination = replace(destination, as_json=destination.as_json or bool(job.setting("trace")))

    def merge(results: Sequence[Result]) -> Result:
        # Only some rows have that key, so it can't be a column. Their notes say the same.
        return {key: value for key, value in results[0].items() if destination.is_json or key != "source_truncated"}

    job = job.with_options(notes=True, num_return_sequences=1)
    yield from write_rows(job, given.read(), destination, merge=merge, omit_empty_notes=True)


def _summarize_file(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    yield from write_rows(job, given.read(), destination)


def _extract_file(
    job: Job,
    given: Input,
    destination: Destination,
    question: str | Sequence[str] | Mapping[str, str] | None = None,
    question_column: str | None = None,
) -> Iterator[FileNote]:
    """A mapping has each question under the name of its column. In a list, a question is its own name."""
    asking = [bool(question), question_column is not None, job.setting("schema") is not None]
    if sum(asking) > 1:
        raise ValueError("Give one of `schema`, `question` and `question_column`.")
    if not any(asking[:2]):
        yield from fill_schema(job, given, destination)
        return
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


_FUNCTIONS: dict[str, Callable[..., Iterator[FileNote]]] = {
    "pointer-generator": _generate_file,
    "pointer-translation": translate_file,
    "pointer-summarization": _summarize_file,
    "pointer-extraction": _extract_file,
}
