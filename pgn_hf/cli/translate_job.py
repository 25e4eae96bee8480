"""`pgn-hf translate`: texts, tables and whole files, with every sentence, placeholder, link and tag kept."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..data.glossary import read_glossary
from ..data.places import beside, check_place, replacing, writing
from ..data.reader import TABLE_SUFFIXES
from ..data.text import display_name
from ..data.writer import is_resumable, open_results
from ..documents.reader import SUFFIXES, document_format, read_document
from ..documents.units import Document
from ..notes import is_loss
from ..tasks.base import Result
from ..tasks.translation.kept import Keeper
from ..tasks.translation.packing import numbered, packed
from ..tasks.translation.pipeline import assembled
from .generate_flags import generate_options
from .jobs import Job
from .origin import input_files, origin_of
from .rows import check_strict, write_rows
from .text_flags import read_texts


def run(arguments: argparse.Namespace) -> None:
    # What can be refused without the model is refused before it is loaded.
    Keeper(arguments.keep, arguments.keep_pattern)
    options = generate_options(arguments) | {"keep": arguments.keep, "keep_patterns": arguments.keep_pattern}
    options["glossary"] = arguments.glossary and read_glossary(arguments.glossary, arguments.tgt_lang)
    if format := _format(arguments):
        _translate_document(Job(arguments, "pointer-translation", options, method="_units"), format)
    else:
        job = Job(arguments, "pointer-translation", options | {"markup": arguments.markup})
        write_rows(job, *read_texts(arguments), keep_breaks=bool(arguments.texts))


def _format(arguments: argparse.Namespace) -> str | None:
    """The format of the input, if it is one document and not rows. Plain text is either, by what is asked of it."""
    if arguments.texts or arguments.dataset or (arguments.input is None and sys.stdin.isatty()):
        return None
    path = arguments.input or "-"
    is_table = Path(path).suffix.lower() in TABLE_SUFFIXES
    format = document_format(path, arguments.encoding) or (None if is_table else "text")
    wants_table = arguments.source_columns or Path(arguments.output or "").suffix.lower() in TABLE_SUFFIXES
    if format == "text":
        if not arguments.markup and Path(path).suffix.lower() not in ("", *SUFFIXES):
            warnings.warn(f"{path} is of no known format, so all of it is translated as plain text.", stacklevel=2)
        return None if wants_table or arguments.json else arguments.markup or format
    return None if format == "json" and arguments.source_columns else format


def _translate_document(job: Job, format: str) -> None:
    arguments = job.arguments
    path, output = arguments.input or "-", None if arguments.output in (None, "-") else Path(arguments.output)
    if output is not None:
        check_place(output, arguments.overwrite, input_files(arguments))
        suffix = output.suffix.lower()
        named = SUFFIXES.get(suffix) or ("table" if suffix in TABLE_SUFFIXES else format)
        if not arguments.json and named not in (format, "text"):
            raise ValueError(f"{path} comes back in its own format, which {output} doesn't name. Change --output.")
    document = read_document(path, language=arguments.tgt_lang, encoding=arguments.encoding, format=format)

    with _translation(job, document) as result:
        if arguments.json:
            with open_results(output, as_json=True, overwrite=True) as results:
                results.write({}, document.write(document.units).text, result)
        elif output:
            with replacing(output) as draft:
                draft.write_bytes(document.encode(result["translation_text"]))
        else:
            with writing("standard output"):
                sys.stdout.write(result["translation_text"])
    losses = list(filter(is_loss, result["notes"]))
    for note in losses:
        print(f"{note['kind']}: {display_name(path)}, {note['message']}", file=sys.stderr)
    check_strict(arguments, losses[0]["message"].partition(": ")[0] if losses else None)


@contextmanager
def _translation(job: Job, document: Document) -> Iterator[Result]:
    """Until the block has written the document, its translated units are rows of a hidden file, for `--resume`."""
    arguments, units = job.arguments, [packed(numbered(unit)) for unit in document.units]
    if not is_resumable(arguments.output, arguments.resume):
        yield assembled(document, job.results(units, len(units)))
        return
    hidden = f"{beside(Path(arguments.output), 'units')}.jsonl"
    with open_results(
        hidden, overwrite=True, origin=origin_of(job, units), resume=arguments.resume, is_scratch=True
    ) as written:
        results = list(map(json.loads, written.kept(({}, unit["text"]) for unit in units)))
        if results:
            print(f"{len(results):,} of {len(units):,} texts are translated already.", file=sys.stderr)
        with closing(job.results(units, len(units), len(results))) as rest:
            for result in rest:
                written.write({}, units[len(results)]["text"], result)
                results.append(result)
        yield assembled(document, results)
