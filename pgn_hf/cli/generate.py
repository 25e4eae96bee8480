"""`pgn-hf generate`: write an output for each text."""

import argparse
import sys

from tqdm.auto import tqdm

from ..data.columns import unused_name
from ..data.writer import open_results
from .generate_flags import add_generate_flags, generate_options, load_pipeline
from .text_flags import add_text_flags, read_texts


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="pgn-hf generate", description="Write an output for each text, a line each, in the input's order."
    )
    add_text_flags(parser)
    parser.add_argument(
        "--output", metavar="FILE", help="a .csv, .tsv, .xlsx or .jsonl keeps the input's columns (default: print)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")
    parser.add_argument("--json", action="store_true", help="write objects with source and generated_text")
    parser.add_argument("--trace", action="store_true", help="add what each token copied, and from where (as --json)")
    add_generate_flags(parser)
    arguments = parser.parse_intermixed_args(argv)

    table, sources = read_texts(arguments)
    with open_results(
        arguments.output,
        as_json=arguments.json or arguments.trace,
        overwrite=arguments.overwrite,
        inputs=[arguments.input or "-"],
    ) as results:
        pipeline = load_pipeline(arguments)
        with tqdm(total=len(sources), unit="text", leave=False, delay=1) as progress:
            outputs = pipeline.stream(
                sources, on_batch=progress.update, trace=arguments.trace, notes=True, **generate_options(arguments)
            )
            # The outputs go first, so that they run to their end and give their warnings.
            for output, row, source in zip(outputs, table, sources, strict=True):
                if arguments.output is None and sys.stdout.isatty():
                    progress.clear()
                if (notes := output.pop("notes")) and results.is_json:
                    output[unused_name("notes", list(row))] = notes
                results.write(row, source, output)
