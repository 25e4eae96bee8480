"""JSON locale files: nested objects of strings."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .messages import message
from .units import Passage, Unit

# In JSON that has parsed, these are its keys and strings, in order.
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def passages(source: str, language: str | None) -> Iterator[Passage]:
    try:
        keys = list(_keys(json.loads(source, object_pairs_hook=tuple, parse_int=float), ()))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: broken JSON ({error.msg.removesuffix(' at')}).") from None
    ascii_only = source.isascii() and "\\u" in source
    for path, match in zip(keys, _STRING.finditer(source), strict=True):
        # `@metadata` and Flutter's `@key` describe messages.
        if path is not None and not any(key.startswith("@") for key in path):
            yield _string(match, f"key {'.'.join(path)}", ascii_only)


def _keys(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...] | None]:
    """For each string in the file, the keys that lead to it, or None if it is a key itself."""
    if isinstance(value, str):
        yield path
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _keys(item, (*path, str(index)))
    elif isinstance(value, tuple):
        for key, item in value:
            yield None
            yield from _keys(item, (*path, key))


def _string(match: re.Match[str], place: str, ascii_only: bool) -> Passage:
    document = message(json.loads(match[0]), place)

    def spell(units: Sequence[Unit]) -> list[str]:
        literal = json.dumps(document.write(units).text, ensure_ascii=ascii_only or "\\ud" in match[0].lower())
        return [literal.replace("/", "\\/") if "\\/" in match[0].replace("\\\\", "") else literal]

    return Passage(*match.span(), document.units, spell)
