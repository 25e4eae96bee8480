"""Filling a schema from each row of a file. JSON gets the pipeline's results, and a table a column for each field."""

import json
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..data.labelled import LabelledTable, columns_for
from ..data.text import FilePath
from ..records.labels import find_labels, missing
from ..records.schema import Field, Schema, pointer, read_schema
from ..tasks.base import Result, TaskPipeline
from .inputs import Input
from .job import Job
from .journal import Destination
from .rows import FileNote, write_rows

_MOST_EXAMPLES = 32


def with_files_read(job: Job, given: Input) -> Job:
    """The content of a schema's file and of the examples' takes their place, so a resumed run notices a change."""
    schema, examples = job.setting("schema"), job.options.get("examples")
    files = [each for each in (schema, examples) if isinstance(each, str | os.PathLike)]
    job = replace(job, files=[*job.files, *files])
    if schema is not None:
        job = replace(job, options={**job.options, "schema": (schema := read_schema(schema))})
    if isinstance(examples, str | os.PathLike):
        if schema is None:
            raise ValueError("`examples` are records of a `schema`. Give that too.")
        job = job.with_options(examples=_read_examples(examples, schema, given))
    return job


def fill_schema(job: Job, given: Input, destination: Destination) -> Iterator[FileNote]:
    job, sources = with_files_read(job, given), given.read()
    is_table = not (destination.is_json or destination.is_plain)
    if is_table and given.has_documents:  # Training needs the text, and not its file's name.
        sources = replace(sources, rows=[{**row, "source": text} for row, text in sources])

    def schema() -> Schema:
        return job.pipeline.settings(**job.options).task["schema"]

    def load() -> TaskPipeline:
        if schema() is None:
            raise ValueError("The model was not trained on records. Give `schema`, `question` or `question_column`.")
        return job.pipeline

    @cache
    def columns() -> dict[str, Field]:
        return columns_for(schema(), [*next(iter(sources))[0], "source", *added])

    def as_cells(results: Sequence[Result]) -> Result:
        cells = {name: _value(results[0]["record"], field) for name, field in columns().items()}
        return cells | {key: results[0][key] for key in added}

    added = ("spans", "scores", "notes") if destination.as_json else ("notes",)
    merge = as_cells if is_table else lambda results: results[0]
    yield from write_rows(replace(job, load=load), sources, destination, merge=merge)


def _read_examples(path: FilePath, schema: Schema, given: Input) -> list[dict[str, Any]]:
    read = partial(LabelledTable, path, schema, encoding=given.encoding)
    try:
        table = read(source_columns=given.reader.get("source_columns") or ())
    except ValueError:  # Their texts' column need not have the name of the input's.
        table = read()
    rows = table.rows(table.groups[-1]).pairs()
    if len(rows) > _MOST_EXAMPLES:
        raise ValueError(
            f"`examples` has {len(rows):,} rows, and a prompt takes {_MOST_EXAMPLES} at most. "
            "Keep a few, or give them all to `pgn-hf train`."
        )
    examples = [{"source": row["source"], "record": json.loads(row["target"])} for row in rows]
    for number, example in enumerate(examples, 1):
        for label in missing(find_labels(schema, example["source"], example["record"]))[:1]:
            fault = f"the text lacks {label.value!r:.60}, the label of {pointer(label.field.path)}"
            warnings.warn(f"{path}, data row {number}: {fault}. Copy it from the text.", stacklevel=2)
    return examples


def _value(record: Any, field: Field) -> Any:
    for name in field.path:
        record = record and record[name]
    return None if record == [] else record
