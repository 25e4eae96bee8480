"""`pgn-hf explain`: a page that shows where each word of an output came from."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from .extract import add_record_flags, record_options
from .flags import in_range
from .generate_flags import add_generate_flags, load_pipeline
from .job_flags import add_text_flags, input_of, job_of


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf explain",
        description="Write an output for each text, and one HTML page that shows where each word came from.",
    )
    add_text_flags(parser)
    parser.add_argument("--output", metavar="PAGE.html", required=True, type=Path, help="opens in any browser, offline")
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument(
        "--max-examples",
        type=in_range(int, 1),
        default=100,
        metavar="N",
        help="show the first N texts (default: %(default)s)",
    )
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--summarize", action="store_true", help="summarize, and show each sentence's support")
    task.add_argument("--question", help="answer this from all of --document, and show each sentence's citations")
    add_record_flags(parser, task)
    add_generate_flags(parser)
    return parser.parse_intermixed_args(argv)


def run(arguments: argparse.Namespace) -> None:
    from ..jobs.files import explain_file

    task = "pointer-summarization" if arguments.summarize else "pointer-generator"
    job = job_of(arguments, task if arguments.question is None else "pointer-answering", **record_options(arguments))
    if job.task == "pointer-generator":
        job.load = partial(load_pipeline, arguments, partial(_pipeline, arguments.schema))
    page = arguments.output
    explain_file(job, input_of(arguments), page, arguments.question, arguments.overwrite, arguments.max_examples)
    print(f"Wrote {page}. Open it in a browser.", file=sys.stderr)


def _pipeline(schema: str | None, model: Any, **parts: Any) -> Any:
    """Only the loaded model tells whether it was trained on records."""
    from ..jobs.pipelines import PIPELINES

    has_schema = schema is not None or model.config.record_schema
    return PIPELINES["pointer-extraction" if has_schema else "pointer-generator"](model=model, **parts)
