"""`pgn-hf export`: a model as a folder for ONNX Runtime."""

import argparse
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from .data_flags import add_column_flags, add_encoding_flag, reader_options
from .generate_flags import add_decoding_flags, add_model_flags

MOST_TEXTS = 200
DECODING = (
    *("num_beams", "max_new_tokens", "min_new_tokens", "no_repeat_ngram_size"),
    *("length_penalty", "repetition_penalty", "coverage_penalty", "force_p_gen"),
)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf export",
        description="Write a folder that runs with ONNX Runtime and without torch, and check it against the model. "
        "The prefix, the languages and the decoding flags go into the folder.",
    )
    parser.add_argument("--output-dir", metavar="DIR", required=True, type=Path, help="a new or empty folder")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export in --output-dir")
    parser.add_argument(
        "--int8", action="store_true", help="8-bit weights: smaller and faster, and some outputs change"
    )
    parser.add_argument(
        "--input", metavar="FILE", help=f"check on its first {MOST_TEXTS} texts (default: five built-in ones)"
    )
    add_column_flags(parser, target=False)
    add_encoding_flag(parser)
    add_model_flags(parser)
    add_decoding_flags(parser, DECODING)
    arguments = parser.parse_args(argv)
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ImportError("Exporting needs ONNX and its runtime. Install them with: pip install 'pgn_hf[onnx]'")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    from transformers.utils import logging

    from ..deploy.export.folder import check_output_dir, export
    from ..jobs.inputs import Input
    from ..loading.models import load

    folder = arguments.output_dir
    check_output_dir(folder, arguments.overwrite)
    texts = Input(arguments.input, reader=reader_options(arguments)).read().texts if arguments.input else ()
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
