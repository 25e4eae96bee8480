"""The flags of the commands that run a task over texts, and the job that they stand for."""

import argparse
import os
import sys
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

from .data_flags import add_column_flags, add_dataset_flags, add_encoding_flag, reader_options
from .generate_flags import add_generate_flags, generate_options, load_pipeline

if TYPE_CHECKING:
    from ..jobs.inputs import Input
    from ..jobs.job import Job

_OF_THE_PIPELINE = ("prefix", "max_source_length", "src_lang", "tgt_lang", "dtype")


def add_text_flags(parser: argparse.ArgumentParser, *, documents: bool = True) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="without any, or --input, standard input is read")
    parser.add_argument(
        "--input", metavar="FILE", help="a table such as a .csv, a document such as an .html, or a text a line"
    )
    parser.set_defaults(document=[])
    if documents:
        parser.add_argument(
            "--document",
            nargs="+",
            action="extend",
            metavar="FILE",
            help="a text, Markdown or HTML file, as one source",
        )
    add_column_flags(parser, target=False)
    add_encoding_flag(parser)
    add_dataset_flags(parser)


def task_parser(command: str, description: str, *, documents: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"pgn-hf {command}", description=description)
    add_text_flags(parser, documents=documents)
    parser.add_argument(
        "--output", metavar="FILE", help="a .csv, .tsv, .xlsx or .jsonl keeps the input's columns (default: print)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument("--resume", action="store_true", help="go on after the rows that an interrupted run wrote")
    parser.add_argument("--json", action="store_true", help="write objects with the source, the result and its notes")
    parser.add_argument("--strict", action="store_true", help="write all, then exit with 1 if a row lost anything")
    add_generate_flags(parser)
    return parser


def input_of(arguments: argparse.Namespace) -> "Input":
    from ..jobs.inputs import Input

    texts, path = arguments.texts, arguments.input
    given = [f"the text {text!r}" for text in texts[:1]]
    given += [f"--{name}" for name in ("document", "input", "dataset") if getattr(arguments, name)]
    if len(given) > 1:
        raise ValueError(f"Got both {given[0]} and {given[1]}. Give one of them.")
    if not given:
        if sys.stdin.isatty():
            raise ValueError("Got no text. Give it as arguments, with --input FILE, or on standard input.")
        path = "-"
    if file := next(filter(os.path.isfile, texts), None):
        warnings.warn(f"Taking {file!r} as a text. To read the file of that name, use --input.", stacklevel=2)
    return Input(path, texts, arguments.document, reader_options(arguments))


def job_of(arguments: argparse.Namespace, task: str, **options: Any) -> "Job":
    """`task` is the pipeline's registered name, and `options` are the command's own."""
    from ..jobs.job import Job
    from ..jobs.pipelines import PIPELINES

    return Job(
        task,
        partial(load_pipeline, arguments, PIPELINES[task]),
        arguments.model,
        {name: getattr(arguments, name) for name in _OF_THE_PIPELINE},
        generate_options(arguments) | {name: value for name, value in options.items() if value not in (None, [])},
        arguments.seed,
        files=[terms.path] if (terms := arguments.verbatim_terms) else [],
    )


def run_task(arguments: argparse.Namespace, task: str, **options: Any) -> None:
    from ..jobs.files import run_job
    from ..jobs.journal import Destination
    from ..jobs.processes import launched
    from ..notes import is_loss

    job = job_of(arguments, task, **options)
    job.processes = launched()
    if arguments.device in (None, "cuda"):
        arguments.device = job.processes.own_device() or arguments.device
    destination = Destination(arguments.output, arguments.json, arguments.overwrite, arguments.resume)
    first_loss = None
    for loss in filter(is_loss, run_job(job, input_of(arguments), destination)):
        first_loss = first_loss or loss["place"]
    if first_loss and arguments.strict:
        raise ValueError(f"All was written, but --strict doesn't allow its notes. The first is on {first_loss}.")
