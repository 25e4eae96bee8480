"""The `pgn-hf` command. Each verb is a module with a `main(argv)`, imported only when it is asked for."""

import argparse
import importlib
import io
import os
import re
import sys
import warnings
from importlib.metadata import version

VERBS = {
    "generate": "write an output for each text",
    "train": "train a model on sources and targets, and score it",
    "evaluate": "score a model or a file of predictions",
    "explain": "write a page that shows what each output copied",
    "hull": "find convex hulls with a Pointer Network",
}


def main(argv: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A GBK or cp1252 console gets an escape for a character that it lacks, not a crash.
            stream.reconfigure(errors="backslashreplace")

    parser = argparse.ArgumentParser(
        prog="pgn-hf",
        description="Pointer-generator networks for Transformers. `pgn-hf VERB --help` lists a verb's flags.",
        epilog="verbs:\n" + "\n".join(f"  {verb:10}{summary}" for verb, summary in VERBS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pgn-hf {version('pgn_hf')}")
    parser.add_argument("verb", choices=VERBS, metavar="VERB", help="one of the verbs below")
    argv = sys.argv[1:] if argv is None else argv
    verb = parser.parse_args(argv[:1]).verb

    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            importlib.import_module(f"{__name__}.{verb}").main(_with_dashes(argv[1:]))
    except BrokenPipeError:
        # The reader (`head`) has all that it wants. Keep the flush at exit from failing again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError) as error:
        print(f"pgn-hf {verb}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"pgn-hf {verb}: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: Warning | str, *_args: object, **_kwargs: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _with_dashes(argv: list[str]) -> list[str]:
    """Spell `--num_beams` as `--num-beams`, leaving values and all that follows `--` alone."""
    end = argv.index("--") if "--" in argv else len(argv)
    flags = [re.sub(r"^--[\w-]+(?==|$)", lambda flag: flag[0].replace("_", "-"), word) for word in argv[:end]]
    return flags + argv[end:]
