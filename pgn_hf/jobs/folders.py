"""Translating a folder: its documents with one load of the model, and the rest as copies."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..data.places import replacing, writing
from ..documents.anchors import outward_links
from ..documents.locales import NoMessages
from ..documents.lock import LOCK_SUFFIX, Record, read_lock, write_lock
from ..documents.reader import DocumentFile, document_format, read_document
from ..documents.updates import Update
from ..notes import note
from .documents import PlannedFile, context_of, file_checksum, file_note, packed_units, reported, results_of
from .job import Job
from .journal import Destination, open_journal
from .rows import FileNote

T = TypeVar("T")

_NO_DOCUMENT = "It is no document to translate."
_WHOLE = "the whole file"
_NOT_CONTENT = re.compile(rf"\.git|\.hg|\.svn|node_modules|.*{re.escape(LOCK_SUFFIX)}.*")
_FOR_PROGRAMS = re.compile(r"(?i)(?:.*/)?(?:\..*|(?:robots|requirements|constraints|cmakelists|security)[^/]*\.txt)")


def translate_folder(
    job: Job, folder: Path, destination: Destination, *, encoding: str | None, format: str | None, update: bool
) -> Iterator[FileNote]:
    """With a `format`, only files of that format are translated."""
    output = destination.path
    if output is None or destination.as_json or output.is_file():
        raise ValueError(f"{folder} is a folder, so `output` must name one, with no `as_json`.")
    if folder.resolve().is_relative_to(output.resolve()):
        raise ValueError(f"{output} is the input folder, or holds it. Give `output` another name.")
    names = _files_in(folder, output)
    if not (update or destination.overwrite) and (there := [name for name in names if (output / name).exists()]):
        raise FileExistsError(f"{output / there[0]} exists. Pass `update` to keep people's work, or `overwrite`.")
    context, lock = context_of(job), output / LOCK_SUFFIX
    records = read_lock(lock, context.language) if update else {}

    files, failures = _tried(names, lambda name: _document(folder / name, encoding))
    context = replace(context, links=frozenset(link for file in files.values() for link in outward_links(file.text)))

    def plan(name: str) -> PlannedFile:
        file = files[name]
        if _FOR_PROGRAMS.fullmatch(name) or format not in (None, file.format):
            raise NoMessages(_NO_DOCUMENT)
        if format is None:
            file.check_messages()
        if update:
            return PlannedFile.as_update(file, context, output / name, records.get(name))
        return PlannedFile(Update(file, context, None, None))

    translations, unplanned = _tried(files, plan)
    failures |= unplanned
    inputs = job.read_files()
    with writing(output):
        output.mkdir(parents=True, exist_ok=True)
    for name in names:
        with writing(output / name):
            (output / name).parent.mkdir(parents=True, exist_ok=True)
        if (output / name).exists() and any((output / name).samefile(read) for read in [folder / name, *inputs]):
            raise ValueError(f"{output / name} is the input file, or one that a flag reads. Change `output`.")
    units, notes = packed_units(translations.values()), []
    beside_lock = Destination(lock, overwrite=True, resume=destination.resume)
    with open_journal(beside_lock, lambda: job.origin(units), [], is_rows=False) as journal:
        results = iter(results_of(job, units, journal))
        try:
            for name, translation in translations.items():
                merged, own = translation.merged(results)
                notes += own
                if record := translation.save(merged, output / name):
                    records[name] = record
            for name, error in sorted(failures.items()):
                notes += _copy(folder, output, name, error, records, update)
            notes += _remove(folder, output, set(records) - set(names), records)
        finally:
            write_lock(lock, context.language, records)
    yield from reported(notes)


def _files_in(folder: Path, output: Path | None = None) -> list[str]:
    """Links are followed, unless they lead back up."""
    names = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents, output or here)}
        folders[:] = [name for name in folders if _is_content(here / name) and (here / name).resolve() not in above]
        files = [name for name in files if _is_content(here / name) and (here / name).is_file()]
        names += [(here / name).relative_to(folder).as_posix() for name in files]
    return sorted(names)


def _is_content(path: Path) -> bool:
    """A folder with a lock is the translation into another language."""
    return not _NOT_CONTENT.fullmatch(path.name) and not (path / LOCK_SUFFIX).exists()


def _tried(names: Iterable[str], work: Callable[[str], T]) -> tuple[dict[str, T], dict[str, ValueError]]:
    """One bad file doesn't stop the others."""
    results, failures = {}, {}
    for name in names:
        try:
            results[name] = work(name)
        except ValueError as error:
            failures[name] = error
    return results, failures


def _document(path: Path, encoding: str | None) -> DocumentFile:
    if (format := document_format(path, encoding)) is None:
        raise NoMessages(_NO_DOCUMENT)
    return read_document(path, encoding=encoding, format=format)


def _copy(
    folder: Path, output: Path, name: str, error: ValueError, records: dict[str, Record], update: bool
) -> Iterator[FileNote]:
    """An update replaces only a copy that nobody has changed."""
    source, found, record = file_checksum(folder / name), file_checksum(output / name), records.get(name)
    is_copy = record is not None and record.source == record.target
    is_copied = found != source and (not (update and found) or (is_copy and record and record.target == found))
    if is_copied:
        with replacing(output / name) as draft:
            shutil.copy(folder / name, draft)
        print(f"copied: {folder / name}", file=sys.stderr)
    # A locale file that was translated before may have come to look like settings.
    if not isinstance(error, NoMessages) or (record and not is_copy and str(error) != _NO_DOCUMENT):
        yield file_note(note("untranslated", str(error)), str(folder / name), _WHOLE)
    elif is_copied:
        yield file_note(note("copied", str(error)), str(folder / name), _WHOLE)
    elif is_copy and record and found != source != record.source:
        yield file_note(note("outdated", "It has changed, and a person's version stays."), str(folder / name), _WHOLE)
    if is_copied or is_copy or found == source:
        records[name] = Record(source, source)


def _remove(folder: Path, output: Path, gone: set[str], records: dict[str, Record]) -> Iterator[FileNote]:
    # The lock may come from anywhere, so it names only what the folder is seen to hold.
    for name in sorted(gone.intersection(_files_in(output)) if gone else ()):
        if file_checksum(output / name) == records[name].target:
            (output / name).unlink()
            print(f"removed: {output / name}", file=sys.stderr)
        else:
            message = f"It is gone, and {output / name} stays, since a person has changed that."
            yield file_note(note("outdated", message), str(folder / name), _WHOLE)
    for name in gone:
        del records[name]
