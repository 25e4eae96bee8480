"""`pgn-hf explain`: a page that shows where each word of an output came from."""

import argparse
import sys
import warnings
from itertools import islice
from pathlib import Path

from .flags import in_range
from .generate_flags import add_generate_flags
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
    parser.add_argument("--summarize", action="store_true", help="summarize, and show each sentence's support")
    add_generate_flags(parser)
    return parser.parse_intermixed_args(argv)


def run(arguments: argparse.Namespace) -> None:
    from tqdm.auto import tqdm

    from ..data.places import check_place
    from ..inference.explanation import explain

    path = arguments.output
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ValueError(f"--output is {path}, but must name an .html file, such as page.html.")
    job = job_of(arguments, "pointer-summarization" if arguments.summarize else "pointer-generator")
    sources = input_of(arguments).read()
    check_place(path, arguments.overwrite, [*sources.files, *job.read_files()])
    shown = list(islice(sources.texts, arguments.max_examples))
    if len(shown) < len(sources):
        message = f"The page shows the first {len(shown):,} of {len(sources):,} texts. Raise --max-examples for more."
        warnings.warn(message, stacklevel=1)
    with tqdm(total=len(shown), unit="text", leave=False, delay=1) as progress:
        page = explain(job.pipeline, shown, on_batch=progress.update, **job.options)
    page.save(path)
    print(f"Wrote {path}. Open it in a browser.", file=sys.stderr)
