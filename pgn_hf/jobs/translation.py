"""Translating a file: a table gets a column, and a document or a folder comes back in its own format."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ..data.glossary import read_glossary
from ..data.text import FilePath
from ..documents.reader import SUFFIXES, format_named, read_document, unknown_suffix
from ..tasks.translation.kept import Keeper
from .documents import translate_document
from .folders import translate_folder
from .inputs import Input, format_of, holds_table
from .job import Job
from .journal import Destination
from .rows import FileNote, write_rows


def translate_file(
    job: Job,
    given: Input,
    destination: Destination,
    glossary: FilePath | Mapping[str, str] | None = None,
    format: str | None = None,
    update: bool = False,
) -> Iterator[FileNote]:
    if given.documents:
        raise ValueError("A translation has one `input` and one `output`. Give a file or a folder.")
    if update and destination.overwrite:
        raise ValueError("`update` keeps people's corrections, and `overwrite` replaces them. Give one of the two.")
    # What can be refused without the model is refused before it is loaded.
    Keeper(job.setting("keep") or (), job.setting("keep_patterns") or ())
    if format is not None:
        format_named(format)
    if isinstance(glossary, str | os.PathLike):
        job = replace(job, files=[*job.files, glossary])
        glossary = read_glossary(glossary, job.setting("tgt_lang"), job.setting("src_lang"))
    if glossary is not None:
        job = job.with_options(glossary=dict(glossary))

    path, encoding = given.path, given.encoding
    if path is not None and Path(path).is_dir():
        yield from translate_folder(job, Path(path), destination, encoding=encoding, format=format, update=update)
    elif path is not None and (found := _format(path, given, destination, format, job.setting("markup"))):
        file = read_document(path, encoding=encoding, format=found)
        if format is None:
            file.check_messages()
        yield from translate_document(job, path, file, destination, update=update)
    elif update or format not in (None, "text"):
        raise ValueError("`update` and `format` are for a document or a folder as `input`, not for rows or texts.")
    else:
        yield from write_rows(job, given.read(), destination, keep_breaks=bool(given.texts))


def _format(
    path: FilePath, given: Input, destination: Destination, asked: str | None, markup: str | None
) -> str | None:
    """The format of the input, if it is one document and not rows. Plain text is either, by what is asked of it."""
    if given.reader.get("source_columns"):
        return None
    suffix = Path(path).suffix.lower()
    format = asked or (
        format_of(path, given.encoding) if suffix == ".json" or suffix not in SUFFIXES else SUFFIXES[suffix]
    )
    if format != "text":
        return format
    if not (asked or markup):
        if holds_table(path, given.encoding):
            return None
        if suffix not in ("", ".txt"):
            raise unknown_suffix(path)
    return markup or format if destination.is_plain else None
