"""Translating a file: a table gets a column, and a document comes back in its own format."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..data.glossary import read_glossary
from ..data.places import replacing, writing
from ..data.reader import TABLE_SUFFIXES
from ..data.text import FilePath, display_name
from ..documents.reader import SUFFIXES, read_document
from ..notes import is_loss
from ..tasks.translation.kept import Keeper
from ..tasks.translation.packing import numbered, packed
from ..tasks.translation.pipeline import assembled
from .inputs import Input, format_of, holds_table
from .job import Job
from .journal import Destination, open_journal
from .rows import FileNote, write_rows
from .writer import open_rows


def translate_file(
    job: Job, given: Input, destination: Destination, glossary: FilePath | Mapping[str, str] | None = None
) -> Iterator[FileNote]:
    if given.documents:
        raise ValueError("A translation has one `input` and one `output`. Translate each file by itself.")
    # What can be refused without the model is refused before it is loaded.
    Keeper(job.setting("keep") or (), job.setting("keep_patterns") or ())
    if isinstance(glossary, str | os.PathLike):
        job = replace(job, files=[*job.files, glossary])
        glossary = read_glossary(glossary, job.setting("tgt_lang"), job.setting("src_lang"))
    if glossary is not None:
        job = job.with_options(glossary=dict(glossary))
    if given.path is not None and (format := _format(given.path, given, destination, job.setting("markup"))):
        yield from _translate_document(job, given.path, format, given.encoding, destination)
    else:
        yield from write_rows(job, given.read(), destination, keep_breaks=bool(given.texts))


def _format(path: FilePath, given: Input, destination: Destination, markup: str | None) -> str | None:
    """The format of the input, if it is one document and not rows. Plain text is either, by what is asked of it."""
    format = None if given.reader.get("source_columns") else format_of(path, given.encoding)
    if format != "text":
        return format
    if not markup and holds_table(path, given.encoding):
        return None
    if not markup and Path(path).suffix.lower() not in ("", *SUFFIXES):
        warnings.warn(f"{path} is of no known format, so all of it is translated as plain text.", stacklevel=2)
    return markup or format if destination.is_plain else None


def _translate_document(
    job: Job, path: FilePath, format: str, encoding: str | None, destination: Destination
) -> Iterator[FileNote]:
    name, output = display_name(path), destination.path
    named = SUFFIXES.get(destination.suffix) or ("table" if destination.suffix in TABLE_SUFFIXES else format)
    if not destination.as_json and named not in (format, "text"):
        raise ValueError(f"{name} comes back in its own format, which {output} doesn't name. Change `output`.")
    document = read_document(path, language=job.setting("tgt_lang"), encoding=encoding, format=format)
    units = [packed(numbered(unit)) for unit in document.units]

    with open_journal(destination, lambda: job.origin(units), [path, *job.read_files()], is_rows=False) as journal:
        journal.check_saved()
        if journal.count:
            print(f"{journal.count:,} of {len(units):,} texts are translated already.", file=sys.stderr)
        with closing(job.results(units, len(units), journal.count, "stream_units")) as fresh:
            results = list(journal.followed_by(fresh))
        whole = assembled(document, results)
        if destination.as_json:
            with open_rows(destination, journal) as write:
                write({}, document.write(document.units).text, whole)
        elif output:
            with replacing(output) as draft:
                draft.write_bytes(document.encode(whole["translation_text"]))
        else:
            with writing("standard output"):
                sys.stdout.write(whole["translation_text"])

    places = (unit.place for unit, result in zip(document.units, results, strict=True) for _ in result["notes"])
    for place, note in zip(places, whole["notes"], strict=True):
        if is_loss(note):  # A document has no room for its notes.
            warnings.warn(f"{note['kind']}: {name}, {note['message']}", stacklevel=2)
        message = note["message"].removeprefix(f"{place}: ")
        yield FileNote(kind=note["kind"], message=message, span=note["span"], file=name, place=place)
