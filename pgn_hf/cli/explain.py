"""`pgn-hf explain`: a page that shows where each word of an output came from."""

import argparse
import sys
import warnings
from itertools import islice
from pathlib import Path

from .generate_flags import add_generate_flags, generate_options, load_pipeline
from .summarize import add_document_flag, read_sources
from .text_flags import add_text_flags


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf explain",
        description="Write an output for each text, and one HTML page that shows where each word came from.",
    )
    add_text_flags(parser)
    parser.add_argument("--output", metavar="PAGE.html", required=True, type=Path, help="opens in any browser, offline")
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument(
        "--max-examples", type=int, default=100, metavar="N", help="show the first N texts (default: %(default)s)"
    )
    parser.add_argument("--summarize", action="store_true", help="summarize, and show each sentence's support")
    add_document_flag(parser)
    add_generate_flags(parser)
    arguments = parser.parse_intermixed_args(argv)
    if arguments.max_examples < 1:
        parser.error(f"--max-examples must be 1 or more, not {arguments.max_examples}")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    from tqdm.auto import tqdm

    from ..inference.explanation import explain
    from ..tasks.generation import PointerGeneratorPipeline
    from ..tasks.summarization import SummarizationPipeline

    _check_output(arguments)

    _, sources = read_sources(arguments)
    shown = list(islice(sources, arguments.max_examples))
    if len(shown) < len(sources):
        warnings.warn(
            f"The page shows the first {len(shown):,} of {len(sources):,} texts. Raise --max-examples for more.",
            stacklevel=1,
        )
    pipeline = load_pipeline(arguments, SummarizationPipeline if arguments.summarize else PointerGeneratorPipeline)
    with tqdm(total=len(shown), unit="text", leave=False, delay=1) as progress:
        page = explain(pipeline, shown, on_batch=progress.update, **generate_options(arguments))
    page.save(arguments.output)
    print(f"Wrote {arguments.output}. Open it in a browser.", file=sys.stderr)


def _check_output(arguments: argparse.Namespace) -> None:
    """Before the model is loaded, so that no work is lost to a bad name."""
    from ..data.places import check_place
    from .origin import input_files

    path = arguments.output
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ValueError(f"--output is {path}, but must name an .html file, such as page.html.")
    check_place(path, arguments.overwrite, input_files(arguments))
