"""Each task over a file. The commands and the pipelines' `file` both come here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..tasks.base import Result
from .extraction import extract_file
from .inputs import Input
from .job import Job
from .journal import Destination
from .rows import FileNote, write_rows
from .translation import translate_file

_OF_THE_FILE = ("question", "question_column", "glossary")
"""The options that a task's function takes for itself."""


def run_job(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    """Do the work while yielding its notes, which for a million rows need not all be held."""
    options = dict(job.options)
    own = {name: options.pop(name) for name in _OF_THE_FILE if name in options}
    job = replace(job, options=options)
    return job.shared(_FUNCTIONS[job.task](job, given, destination, **own))


def _generate_file(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    destination = replace(destination, as_json=destination.as_json or bool(job.setting("trace")))

    def merge(results: Sequence[Result]) -> Result:
        # Only some rows have that key, so it can't be a column. Their notes say the same.
        return {key: value for key, value in results[0].items() if destination.is_json or key != "source_truncated"}

    job = job.with_options(notes=True, num_return_sequences=1)
    yield from write_rows(job, given.read(), destination, merge=merge, omit_empty_notes=True)


def _summarize_file(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    yield from write_rows(job, given.read(), destination)


_FUNCTIONS: dict[str, Callable[..., Iterator[FileNote]]] = {
    "pointer-generator": _generate_file,
    "pointer-translation": translate_file,
    "pointer-summarization": _summarize_file,
    "pointer-extraction": extract_file,
}
