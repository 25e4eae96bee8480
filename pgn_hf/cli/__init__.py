"""The `pgn-hf` command. Each of its commands is a file with `parse(argv)` and `run(arguments)`.

The library is imported inside `run`, so that help and a mistyped flag answer at once.
"""

import argparse
import importlib
import io
import os
import re
import sys
import warnings
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib.metadata import version
from itertools import takewhile

from .flags import flag_name, with_flags
from .interruption import is_interruption, stopping_at_once

COMMANDS = {
    "generate": "write an output for each text",
    "extract": "answer questions with spans of each text",
    "translate": "translate texts and files, keeping placeholders, links and tags",
    "summarize": "summarize texts or documents of any length",
    "train": "train a model on sources and targets, and score it",
    "evaluate": "score a model or a file of predictions",
    "explain": "write a page that shows what each output copied",
    "serve": "answer requests over HTTP, in batches",
    "export": "write a model as a folder for ONNX Runtime",
    "hull": "find convex hulls with a Pointer Network",
}
_ONE_WRITER = ("generate", "extract", "translate", "summarize", "evaluate", "explain")
"""Under a launcher, these run in the first process alone, and the others work for it."""


def main(argv: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A GBK or cp1252 console gets an escape for a character that it lacks, not a crash.
            stream.reconfigure(errors="backslashreplace")

    parser = argparse.ArgumentParser(
        prog="pgn-hf",
        description="Pointer-generator networks for Transformers. `pgn-hf COMMAND --help` lists a command's flags.",
        epilog="commands:\n" + "\n".join(f"  {command:11}{summary}" for command, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pgn-hf {version('pgn_hf')}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the commands below")
    argv = sys.argv[1:] if argv is None else argv
    command = parser.parse_args(argv[:1]).command

    interrupted = f"pgn-hf {command}: interrupted"

    def show(kind: str, message: object) -> None:
        print(f"{kind}: {with_flags(message, partial(_flag_of, argv))}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: show("warning", message)
            with stopping_at_once(interrupted):
                module = importlib.import_module(f"{__name__}.{command}")
                arguments = module.parse(_with_dashes(argv[1:]))
                importlib.import_module("..registration", __name__)
                from ..data.places import writing
                from .jobs import launch
            launch(module.run, arguments) if command in _ONE_WRITER else module.run(arguments)
            with writing("standard output"):
                sys.stdout.flush()
    except BaseException as error:
        if is_interruption(error):
            print(interrupted, file=sys.stderr)
            return 130
        if not isinstance(error, ValueError | OSError | ImportError):
            raise
        _drop_unwritten_output()
        if isinstance(error, BrokenPipeError):  # The reader (`head`) has all that it wants.
            return 141
        show(f"pgn-hf {command}: error", error)
        return 1
    return 0


def _drop_unwritten_output() -> None:
    """Keep the flush at exit from failing again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _flag_of(argv: list[str], name: str) -> str | None:
    """The running command's flag for a Python argument, if its `--help` lists one, or its `UNLISTED_FLAGS`."""
    command, *words = takewhile(lambda word: not word.startswith("-"), argv)
    module = sys.modules.get(f"{__name__}.{command}")
    if module is None or not hasattr(module, "parse"):  # The message came while the command was being imported.
        return None
    with redirect_stdout(io.StringIO()) as usage, suppress(SystemExit):
        module.parse([*words, "--help"])
    flags = [*re.findall(r"--[\w-]+", usage.getvalue()), *getattr(module, "UNLISTED_FLAGS", ())]
    return flag_name(name) if flag_name(name) in flags else None


def _with_dashes(argv: list[str]) -> list[str]:
    """Spell `--num_beams` as `--num-beams`, leaving values and all that follows `--` alone."""
    end = argv.index("--") if "--" in argv else len(argv)
    flags = [re.sub(r"^--[\w-]+(?==|$)", lambda flag: flag[0].replace("_", "-"), word) for word in argv[:end]]
    return flags + argv[end:]
