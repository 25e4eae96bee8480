"""`pgn-hf translate`: texts, tables and whole files, with every sentence, placeholder, link and tag kept."""

import argparse
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..data.glossary import read_glossary
from ..data.reader import TABLE_SUFFIXES
from ..data.text import display_name
from ..data.writer import check_place, open_results, replacing
from ..documents.reader import SUFFIXES, document_format, read_document
from ..notes import is_loss
from ..tasks.translation.kept import Keeper
from ..tasks.translation.pipeline import TranslationPipeline
from .generate_flags import generate_options, load_pipeline
from .rows import check_strict, write_rows
from .text_flags import read_texts


def run(arguments: argparse.Namespace) -> None:
    # What can be refused without the model is refused before it is loaded.
    Keeper(arguments.keep, arguments.keep_pattern)
    options = generate_options(arguments) | {"keep": arguments.keep, "keep_patterns": arguments.keep_pattern}
    options["glossary"] = arguments.glossary and read_glossary(arguments.glossary, arguments.tgt_lang)
    if format := _format(arguments):
        _translate_document(arguments, format, options)
        return
    table, sources = read_texts(arguments)
    write_rows(
        arguments,
        table,
        sources,
        lambda on_batch: load_pipeline(arguments, TranslationPipeline).stream(
            sources, on_batch=on_batch, markup=arguments.markup, **options
        ),
        inputs=[arguments.glossary],
        whole=True,
        keep_breaks=bool(arguments.texts),
    )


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


def _translate_document(arguments: argparse.Namespace, format: str, options: dict[str, Any]) -> None:
    path, output = arguments.input or "-", None if arguments.output in (None, "-") else Path(arguments.output)
    if output is not None:
        check_place(output, arguments.overwrite, [path, arguments.glossary])
        suffix = output.suffix.lower()
        named = SUFFIXES.get(suffix) or ("table" if suffix in TABLE_SUFFIXES else format)
        if not arguments.json and named not in (format, "text"):
            raise ValueError(f"{path} comes back in its own format, which {output} doesn't name. Change --output.")
    document = read_document(path, language=arguments.tgt_lang, encoding=arguments.encoding, format=format)

    with replacing(output) if output else nullcontext() as written:
        pipeline = load_pipeline(arguments, TranslationPipeline)
        with tqdm(total=len(document.units), unit="text", leave=False, delay=1) as progress:
            result = pipeline._document(document, pipeline._settings(options), progress.update)
        if arguments.json:
            with open_results(written, as_json=True) as results:
                results.write({}, document.write(document.units).text, result)
        elif written:
            written.write_bytes(document.encode(result["translation_text"]))
        else:
            sys.stdout.write(result["translation_text"])
    losses = list(filter(is_loss, result["notes"]))
    for note in losses:
        print(f"{note['kind']}: {display_name(path)}, {note['message']}", file=sys.stderr)
    check_strict(arguments, len(losses))
