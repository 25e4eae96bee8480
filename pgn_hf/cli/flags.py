"""Flags and the Python arguments that they stand for."""

import argparse
import re
from collections.abc import Callable
from typing import Any

_SPELLED_OTHERWISE = {"source_columns": "--source-column", "keep_patterns": "--keep-pattern", "as_json": "--json"}
# A name in backticks that stands as a word. A value in quotes is matched first, so that nothing inside it is.
_NAME = re.compile(r"""(?<!\w)(['"])(?:\\.|[^\\\n])*?\1|(?<![^\s(])`(?P<name>\w+)`(?=[.,:;)]*(?:\s|$))""")


def flag_name(name: str) -> str:
    return _SPELLED_OTHERWISE.get(name, "--" + name.replace("_", "-"))


def with_flags(message: object, flag_of: Callable[[str], str | None]) -> str:
    """The library names a Python argument in backticks. Show its flag instead, where `flag_of` knows one."""
    return _NAME.sub(lambda found: (found["name"] and flag_of(found["name"])) or found[0], str(message))


def in_range(kind: Callable[[str], Any], low: float, high: float | None = None) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not low <= value <= (value if high is None else high):
            raise argparse.ArgumentTypeError(f"{text} is not {f'from {low} to {high}' if high else f'{low} or more'}")
        return value

    return number
