"""The `pgn-hf` command. Each of its commands is a file with `parse(argv)` and `run(arguments)`.

The library is imported inside `run`, so that help and a mistyped flag answer at once.
"""

import argparse
import io
import os
import signal
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

from .flags import check_flags, flags_of, with_dashes, with_flags

COMMANDS = {
    "generate": "write an output for each text",
    "ask": "answer a question from documents, with citations",
    "extract": "fill a schema, or answer questions, with spans of each text",
    "translate": "translate texts and files, keeping placeholders, links and tags",
    "summarize": "summarize texts or documents of any length",
    "train": "train a model on sources and targets, and score it",
    "evaluate": "score a model or a file of predictions",
    "explain": "write a page that shows what each output copied",
    "serve": "answer requests over HTTP, in batches",
    "export": "write a model as a folder for ONNX Runtime",
    "hull": "find convex hulls with a Pointer Network",
}
_NOT_SHARED = ("ask", "evaluate", "explain")
"""Under a launcher, these run in the first process alone."""


def main(argv: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A GBK or cp1252 console gets an escape for a character that it lacks, not a crash.
            stream.reconfigure(errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    name, words = _command(argv[:1]), with_dashes(argv[1:])
    flags: list[str] = []

    def show(kind: str, message: object) -> None:
        print(f"{kind}: {with_flags(message, flags)}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: show("warning", message)
            command = import_module(f".{name}", __name__)
            flags = flags_of(command, words)
            check_flags(f"pgn-hf {name}", words, flags)
            arguments = command.parse(words)
            import_module("..registration", __name__)
            from ..data.places import writing
            from ..jobs.processes import launched

            # Warnings tell of losses, so PYTHONWARNINGS=ignore, meant for other libraries, doesn't hide ours.
            warnings.filterwarnings("default", category=UserWarning, module="pgn_hf")
            if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:  # As the script leaves it for the imports.
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if name not in _NOT_SHARED or launched().number == 0:
                command.run(arguments)
            with writing("standard output"):
                sys.stdout.flush()
    except BaseException as error:
        if _is_interruption(error):
            print(f"pgn-hf {name}: interrupted", file=sys.stderr)
            return 130
        if not isinstance(error, ValueError | OSError | ImportError):
            raise
        _drop_unwritten_output()
        if isinstance(error, BrokenPipeError):  # The reader (`head`) has all that it wants.
            return 141
        show(f"pgn-hf {name}: error", error)
        return 1
    return 0


def _command(words: list[str]) -> str:
    parser = argparse.ArgumentParser(
        prog="pgn-hf",
        description="Pointer-generator networks for Transformers. `pgn-hf COMMAND --help` lists a command's flags.",
        epilog="commands:\n" + "\n".join(f"  {name:11}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pgn-hf {version('pgn_hf')}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the commands below")
    check_flags("pgn-hf", words, ["-h", "--help", "--version"])
    return parser.parse_args(words).command


def _is_interruption(error: BaseException | None) -> bool:
    """Also where Ctrl-C caused another error. A failure to save what there was is an error in its own right."""
    while error is not None and not isinstance(error, KeyboardInterrupt | OSError):
        error = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt)


def _drop_unwritten_output() -> None:
    """Keep the flush at exit from failing again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
