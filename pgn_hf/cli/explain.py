"""`pgn-hf explain`: a page that shows where each word of an output came from."""

import argparse
import sys
import warnings
from itertools import islice

from tqdm.auto import tqdm

from ..data.places import check_place
from ..inference.explanation import explain
from ..inference.pipeline import PointerGeneratorPipeline
from ..tasks.summarization import SummarizationPipeline
from .generate_flags import generate_options, load_pipeline
from .origin import input_files
from .summarize import read_sources


def run(arguments: argparse.Namespace) -> None:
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
    path = arguments.output
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ValueError(f"--output is {path}, but must name an .html file, such as page.html.")
    check_place(path, arguments.overwrite, input_files(arguments))
