"""`pgn-hf generate`: write an output for each text."""

import argparse
import sys

from tqdm.auto import tqdm

from ..data.columns import unused_name
from ..data.writer import open_results
from .generate_flags import generate_options, load_pipeline
from .text_flags import read_texts


def run(arguments: argparse.Namespace) -> None:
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
