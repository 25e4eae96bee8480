"""A user's text on a terminal."""

import json
import sys
from typing import Any

import regex

_CONTROL = regex.compile(r"(?![\n\t])[\p{Cc}\u2028-\u202e\u2066-\u2069]")
"""These move the cursor, start an escape sequence, or reorder the rest of a line."""


def printable(text: str) -> str:
    """With an escape for each character that would drive a terminal. JSON stays valid, and keeps its value."""
    return _CONTROL.sub(lambda character: f"\\u{ord(character[0]):04x}", text)


def print_json(value: Any) -> None:
    """A GBK or cp1252 console still gets valid JSON."""
    print(printable(json.dumps(value, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8")))
