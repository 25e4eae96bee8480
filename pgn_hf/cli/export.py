"""`pgn-hf export`: a model as a folder for ONNX Runtime."""

import argparse
import shlex
import sys

from transformers.utils import logging

from ..data.reader import read_rows
from ..deploy.export.folder import check_output_dir, export
from ..loading.models import load
from .data_flags import reader_options
from .parsers.export import DECODING, MOST_TEXTS


def run(arguments: argparse.Namespace) -> None:
    folder = arguments.output_dir
    check_output_dir(folder, arguments.overwrite)
    texts = read_rows(arguments.input, **reader_options(arguments)).pairs()["source"] if arguments.input else ()
    logging.disable_progress_bar()
    limit = {} if arguments.max_source_length is None else {"max_source_length": arguments.max_source_length}
    names = ("prefix", "src_lang", "tgt_lang", *DECODING)
    agreement = export(
        *load(arguments.model, **limit),
        folder,
        {name: value for name in names if (value := getattr(arguments, name)) is not None},
        int8=arguments.int8,
        texts=texts[:MOST_TEXTS],
        report=lambda stage: print(f"{stage}...", file=sys.stderr),
    )
    size = sum(path.stat().st_size for path in folder.glob("*.onnx*"))
    print(f"Wrote {folder}, with {size / 1e6:,.1f} MB of graphs.")
    print(f"{agreement.equal} of {agreement.texts} outputs equal the torch model's.", end=" ")
    print(f"At a step, {agreement.mean_gap:.3%} of the probability moves on average.")
    print(f"Try it: python {shlex.quote(str(folder / 'run.py'))} TEXT")
