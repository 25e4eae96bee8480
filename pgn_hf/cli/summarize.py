"""`pgn-hf summarize`: a summary of each text or document, of any length."""

import argparse
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .generate_flags import generate_options
from .text_flags import read_texts, task_parser


def parse(argv: list[str]) -> argparse.Namespace:
    parser = task_parser("summarize", "Summarize all of each text, with only its numbers, names and quotations.")
    add_document_flag(parser)
    return parser.parse_intermixed_args(argv)


def add_document_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--document",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="a text, Markdown or HTML file, as one source",
    )


def run(arguments: argparse.Namespace) -> None:
    from .jobs import Job
    from .rows import write_rows

    write_rows(Job(arguments, "pointer-summarization", generate_options(arguments)), *read_sources(arguments))


def read_sources(arguments: argparse.Namespace) -> tuple[Iterable[Mapping[str, object]], Sequence[str]]:
    """The input's own rows, and the source of each. A document's row has its path."""
    if not arguments.document:
        return read_texts(arguments)
    if arguments.texts or arguments.input or arguments.dataset:
        raise ValueError("Got both --document and other texts. Give one of them.")
    sources = [_document_text(path, arguments.encoding) for path in arguments.document]
    return [{"document": path} for path in arguments.document], sources


def _document_text(path: str, encoding: str | None) -> str:
    from ..data.reader import UNREAD_SUFFIXES
    from ..documents.reader import document_format, read_document  # The formats' libraries are slow to import.
    from ..documents.units import OBJECT
    from ..tasks.base import MAX_CHARACTERS

    if Path(path).suffix.lower() in UNREAD_SUFFIXES:
        raise ValueError(f"Cannot read {path}. Save it as plain text, Markdown or HTML.")
    document = read_document(path, encoding=encoding, format=document_format(path, encoding) or "text")
    text = "\n\n".join(unit.text.replace(OBJECT, " ") for unit in document.units)
    if not text:
        warnings.warn(f"{path} has no text outside its code and markup.", stacklevel=2)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{path} has {len(text):,} characters of text, and the limit is {MAX_CHARACTERS:,}. Split it.")
    return text
