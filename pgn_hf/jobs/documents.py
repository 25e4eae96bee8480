"""Translating documents: one or a folder of them, anew or as an update."""

import hashlib
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from xxhash import xxh3_64

from ..data.places import has_content, is_stream, replacing, writing
from ..data.reader import TABLE_SUFFIXES
from ..data.text import FilePath
from ..documents.charsets import in_utf8
from ..documents.lines import LineIndex
from ..documents.lock import LOCK_SUFFIX, Record, read_lock, write_lock
from ..documents.reader import SUFFIXES, DocumentFile, read_document
from ..documents.units import Context
from ..documents.updates import Merged, Update
from ..notes import Note, is_loss, note
from ..tasks.base import Result
from ..tasks.translation.packing import numbered, packed, unpacked, with_keys
from ..text.languages import parse_language
from .job import Job
from .journal import Destination, Journal, open_journal
from .rows import FileNote
from .writer import open_rows


@dataclass
class PlannedFile:
    """A document on its way. `found` is the checksum that the output had when it was read."""

    update: Update
    found: str | None = None

    @classmethod
    def as_update(cls, file: DocumentFile, context: Context, output: Path, record: Record | None) -> "PlannedFile":
        """As an update of what `output` has."""
        found = file_checksum(output)
        is_copy = record is not None and record.source == record.target == found
        target = _read_target(output, file) if has_content(output) and not is_copy else None
        return cls(Update(file, context, target, record), found)

    def merged(self, results: Iterable[Result]) -> tuple[Merged, list[FileNote]]:
        """Takes as many `results` as it has units."""
        update, name = self.update, self.update.file.name
        own = list(islice(results, len(update.units)))
        units = [with_keys(unpacked(result), unit) for result, unit in zip(own, update.units, strict=True)]
        written = update.write(units)
        merged = update.merged(written)
        notes = []
        for index, unit, result in zip(update.wanted, units, own, strict=True):
            for each in result["notes"]:
                start, end = each["span"] or (0, len(unit.text))
                span = written.span(index, (start, end)) if merged.text == written.text else None
                notes.append(file_note(note(each["kind"], each["message"], span), name, unit.place))
        lines = LineIndex(update.document.source)
        for skipped in update.document.skipped if merged.text is not None else ():
            notes.append(file_note(note("untranslated", skipped.message), name, lines.place(skipped.start)))
        return merged, notes + [file_note(note(kind, message), name, place) for kind, place, message in merged.findings]

    def save(self, merged: Merged, output: Path) -> Record | None:
        if merged.text is None or merged.record is None:
            return merged.record
        if self.found is not None and file_checksum(output) != self.found:
            raise ValueError(f"{output} was changed while it was being updated. Run the same command again.")
        data, earlier = self.update.file.encode(merged.text), self.update.record
        if self.found != (written := xxh3_64(data).hexdigest()):
            with replacing(output) as draft:
                draft.write_bytes(data)
        is_ours = not self.update.has_target or (earlier is not None and earlier.target == self.found)
        return replace(merged.record, target=written if is_ours else "")


def translate_document(
    job: Job, path: FilePath, file: DocumentFile, destination: Destination, *, update: bool
) -> Iterator[FileNote]:
    output, context = destination.path, context_of(job)
    named = SUFFIXES.get(destination.suffix) or ("table" if destination.suffix in TABLE_SUFFIXES else file.format)
    is_alike = named == file.format or destination.suffix == Path(path).suffix.lower()
    if not (destination.as_json or is_alike or named == "text"):
        raise ValueError(f"{file.name} comes back in its own format, which {output} doesn't name. Change `output`.")
    lock = None
    if output and not (destination.as_json or is_stream(output)) and (is_alike or update):
        lock = output.with_name(f".{output.name}{LOCK_SUFFIX}")
    if not update:
        translation = PlannedFile(Update(file, context, None, None))
    elif output and lock:
        translation = PlannedFile.as_update(file, context, output, read_lock(lock, context.language).get(output.name))
        destination = replace(destination, overwrite=True)
    else:
        raise ValueError("`update` needs the earlier translation as `output`, and no `as_json`.")

    units = packed_units([translation])
    with open_journal(destination, lambda: job.origin(units), [path, *job.read_files()], is_rows=False) as journal:
        journal.check_saved()
        merged, notes = translation.merged(results_of(job, units, journal))
        if destination.as_json:
            listed = [note(each["kind"], f"{each['place']}: {each['message']}", each["span"]) for each in notes]
            with open_rows(destination, journal) as write:
                write({}, file.text, {"translation_text": merged.text, "notes": listed})
        elif output is None:
            _print(merged.text or "", file.format)
        elif (record := translation.save(merged, output)) and lock:
            write_lock(lock, context.language, {output.name: record})
    yield from reported(notes)


def context_of(job: Job) -> Context:
    language = job.setting("tgt_lang")
    with suppress(ValueError):  # The model may know it all the same.
        language = str(parse_language(language))
    return Context(language, job.setting("src_lang"))


def packed_units(translations: Iterable[PlannedFile]) -> list[Result]:
    return [packed(numbered(unit)) for translation in translations for unit in translation.update.units]


def results_of(job: Job, units: Sequence[Result], journal: Journal) -> list[Result]:
    """With no units, no model is loaded."""
    if journal.count:
        print(f"{journal.count:,} of {len(units):,} texts are translated already.", file=sys.stderr)
    with closing(job.results(units, len(units), journal.count, "stream_units")) as fresh:
        return list(journal.followed_by(fresh))


def file_note(own: Note, file: str, place: str) -> FileNote:
    return FileNote(**own, file=file, place=place)


def reported(notes: Iterable[FileNote]) -> Iterator[FileNote]:
    for each in notes:
        if is_loss(each):  # A document has no room for its notes.
            warnings.warn(f"{each['kind']}: {each['file']}, {each['place']}: {each['message']}", stacklevel=2)
        yield each


def file_checksum(path: Path) -> str:
    """Empty if there is no file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()


def _read_target(output: Path, source: DocumentFile) -> DocumentFile:
    """It was written in UTF-8, or else in its source's encoding."""
    try:
        return read_document(output, encoding="utf-8", format=source.format)
    except UnicodeError:
        encoding = None if source.encoding.startswith("utf-8") else source.encoding
        return read_document(output, encoding=encoding, format=source.format)


def _print(text: str, format: str) -> None:
    """A document that names its charset goes out in that, whatever the console's is."""
    with writing("standard output"):
        if format == "text" or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(text)
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(in_utf8(text, format).encode())
