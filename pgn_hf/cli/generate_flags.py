"""The flags that choose a model and say how it decodes, shared by the commands that write text."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .flags import flag_name, in_range

GUARDS = ("verbatim", "verbatim_terms", "verbatim_separators", "guard_names", "guard_quotes")
_DECODING = {
    "num_beams": (in_range(int, 1), "1 is greedy"),
    "max_new_tokens": (in_range(int, 1), "the longest output"),
    "min_new_tokens": (in_range(int, 0), "the shortest output"),
    "no_repeat_ngram_size": (in_range(int, 0), "write no run of N tokens twice"),
    "length_penalty": (float, "with beams, a higher one favours longer outputs"),
    "repetition_penalty": (in_range(float, 0.01), "above 1, tokens already written get less likely"),
    "coverage_penalty": (in_range(float, 0), "with beams, the cost of pointing at the same place again"),
    "force_p_gen": (in_range(float, 0, 1), "replace the gate: 0 only copies, 1 only generates"),
    "num_draft_tokens": (in_range(int, 0), "greedy: check N source tokens a pass (default: on where it is faster)"),
    "temperature": (in_range(float, 0.01), "for --do-sample"),
    "top_k": (in_range(int, 0), "for --do-sample"),
    "top_p": (in_range(float, 0, 1), "for --do-sample"),
}


def add_model_flags(parser: argparse.ArgumentParser, *, required: bool = True) -> Any:
    model = parser.add_argument_group("model")
    model.add_argument("--model", required=required, help="a checkpoint of ours, or a stock model to wrap on the spot")
    model.add_argument("--prefix", help="put before each text, or around it at {context} (default: the checkpoint's)")
    model.add_argument("--max-source-length", type=in_range(int, 2), metavar="N", help="cut sources to N tokens")
    model.add_argument("--src-lang", metavar="CODE", help="the source's language, for a multilingual backbone")
    model.add_argument(
        "--tgt-lang", metavar="CODE", help="the output's language, for a multilingual backbone or translate"
    )
    return model


def add_decoding_flags(parser: argparse.ArgumentParser, names: Iterable[str]) -> Any:
    decoding = parser.add_argument_group("decoding (default: the model's generation config)")
    for name in names:
        kind, summary = _DECODING[name]
        decoding.add_argument(flag_name(name), type=kind, metavar="N", help=summary)
    return decoding


def add_generate_flags(parser: argparse.ArgumentParser, *, model_required: bool = True) -> None:
    model = add_model_flags(parser, required=model_required)
    model.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU where there is one)")
    model.add_argument(
        "--batch-size", type=in_range(int, 1), metavar="N", help="at most N texts at a time (default: by their length)"
    )
    model.add_argument("--dtype", choices=("float32", "bfloat16", "float16"), help="(default: the checkpoint's)")
    model.add_argument(
        "--int8", action="store_true", default=None, help="on a CPU, use 8-bit weights: faster, and some outputs change"
    )
    model.add_argument(
        "--tuned", action=argparse.BooleanOptionalAction, help="use the engine, not stock generate (default: yes)"
    )
    decoding = add_decoding_flags(parser, _DECODING)
    decoding.add_argument("--do-sample", action=argparse.BooleanOptionalAction, help="sample each token")
    decoding.add_argument("--seed", type=in_range(int, 0, 2**32 - 1), metavar="N", help="for --do-sample")
    decoding.add_argument(
        "--restore", action=argparse.BooleanOptionalAction, help="restore letters, case and spacing (default: yes)"
    )
    add_verbatim_flags(parser)


def load_pipeline(arguments: argparse.Namespace, kind: Callable[..., Any] | None = None) -> Any:
    """`kind` makes the pipeline, as a task's class does."""
    from transformers import set_seed
    from transformers.utils import logging

    from ..loading.models import load
    from ..tasks.generation import PointerGeneratorPipeline

    _check_device(arguments.device)
    logging.disable_progress_bar()
    limit = {} if arguments.max_source_length is None else {"max_source_length": arguments.max_source_length}
    model, tokenizer = load(arguments.model, dtype=arguments.dtype or "auto", **limit)
    if arguments.seed is not None:
        set_seed(arguments.seed)
    given = {name: getattr(arguments, name) for name in ("device", "prefix", "src_lang", "tgt_lang")}
    return (kind or PointerGeneratorPipeline)(model=model, tokenizer=tokenizer, **given)


def _check_device(name: str | None) -> None:
    import torch

    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError):
        raise ValueError(f"This machine has no device {name!r}. Leave out --device, or give --device cpu.") from None


def generate_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, as keyword arguments for the pipeline."""
    names = (*_DECODING, *GUARDS, "do_sample", "batch_size", "tuned", "int8", "restore")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def add_verbatim_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verbatim guard (each of these turns it on)")
    group.add_argument(
        "--verbatim", action=argparse.BooleanOptionalAction, help="write only the source's numbers and identifiers"
    )
    group.add_argument(
        "--verbatim-terms", type=_read_terms, metavar="FILE", help="a term a line, written only if the source has it"
    )
    group.add_argument(
        "--verbatim-separators", action="store_true", default=None, help="let a translation write 2,200.5 as 2.200,5"
    )
    group = parser.add_argument_group("names and quotations (in summarize, these and --verbatim are on)")
    group.add_argument("--guard-names", action=argparse.BooleanOptionalAction, help="write only the source's names")
    group.add_argument("--guard-quotes", action=argparse.BooleanOptionalAction, help="quote only the source's words")


class TermsFile(tuple[str, ...]):
    """Remembers its file, which no output may replace."""

    path: str


def _read_terms(path: str) -> TermsFile:
    from ..data.reader import TABLE_SUFFIXES
    from ..data.text import read_lines

    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{path} is a table. Save the terms as a .txt file, one a line.")
    try:
        terms = TermsFile(term for line in read_lines(path) if (term := line.strip()))
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    except ValueError:
        raise argparse.ArgumentTypeError(f"Can't read {path} for certain. Save it as UTF-8, a term a line.") from None
    if not terms:
        raise argparse.ArgumentTypeError(f"{path} has no terms. Write one a line.")
    terms.path = path
    return terms
