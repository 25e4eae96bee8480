"""Flags and the Python arguments that they stand for."""

import argparse
import difflib
import io
import re
import sys
from collections.abc import Callable, Collection
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import takewhile
from types import ModuleType
from typing import Any

_SPELLED_OTHERWISE = {"source_columns": "--source-column", "keep_patterns": "--keep-pattern", "as_json": "--json"}
# A name in backticks that stands as a word. A value in quotes is matched first, so that nothing inside it is.
_NAME = re.compile(r"""(?<!\w)(['"])(?:\\.|[^\\\n])*?\1|(?<![^\s(])`(?P<name>\w+)`(?=[.,:;)]*(?:\s|$))""")
# A word processor turns the two hyphens into a dash.
_FLAG = re.compile(r"(--?|[–—]-?)(?P<name>[A-Za-z][\w-]*)(?==|$)")


def flag_name(name: str) -> str:
    return _SPELLED_OTHERWISE.get(name, "--" + name.replace("_", "-"))


def flags_of(command: ModuleType, words: list[str]) -> list[str]:
    """Those that the command's `--help` lists, and its `UNLISTED_FLAGS`. `words` may start with a subcommand."""
    with redirect_stdout(io.StringIO()) as usage, redirect_stderr(io.StringIO()), suppress(SystemExit):
        command.parse([*takewhile(lambda word: not word.startswith("-"), words), "--help"])
    return [*re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage.getvalue()), *getattr(command, "UNLISTED_FLAGS", ())]


def check_flags(program: str, words: list[str], flags: Collection[str]) -> None:
    """Refuse a mistyped flag. argparse would report the required one as missing, or take `--flga="a b"` for a text."""
    for found in filter(None, map(_FLAG.match, takewhile("--".__ne__, words))):
        typed, name = found[0], found["name"].lower()
        is_text = not typed.startswith("-") and f"--{name}" not in flags
        if flags and not is_text and typed not in flags and typed.replace("--no-", "--") not in flags:
            names = [flag.removeprefix("--") for flag in flags if flag.startswith("--")]
            alike = [each for each in names if each.startswith(name) or name.startswith(each)]
            likely = difflib.get_close_matches(name, names) or alike
            advice = f"Did you mean --{likely[0]}?" if likely else f"`{program} --help` lists the flags."
            print(f"{program}: error: unrecognized arguments: {typed}. {advice}", file=sys.stderr)
            sys.exit(2)


def with_dashes(words: list[str]) -> list[str]:
    """Spell `--num_beams` as `--num-beams`, leaving values and all that follows `--` alone."""
    end = words.index("--") if "--" in words else len(words)
    flags = [re.sub(r"^--[\w-]+(?==|$)", lambda flag: flag[0].replace("_", "-"), word) for word in words[:end]]
    return flags + words[end:]


def with_flags(message: object, flags: Collection[str]) -> str:
    """The library names a Python argument in backticks. Show its flag instead, if that is one of `flags`."""

    def shown(found: re.Match[str]) -> str:
        flag = found["name"] and flag_name(found["name"])
        return flag if flag in flags else found[0]

    return _NAME.sub(shown, str(message))


def in_range(kind: Callable[[str], Any], low: float, high: float | None = None) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not low <= value <= (value if high is None else high):
            raise argparse.ArgumentTypeError(f"{text} is not {f'from {low} to {high}' if high else f'{low} or more'}")
        return value

    return number
