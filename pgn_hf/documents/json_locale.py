"""JSON locale files, with those of Flutter (ARB), Chrome's extensions and FormatJS."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from .escaping import icu_escaped
from .locales import LocaleEntry, space_before

# In JSON that has parsed, these are its keys and its values other than lists and objects, in order.
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{}:,]+')
# An object with one of these, and otherwise only with what describes it, is one message.
_MESSAGE_KEYS = {"message", "defaultMessage"}
_DESCRIBING_KEYS = {"description", "placeholders", "id"}


def entries(source: str) -> Iterator[LocaleEntry]:
    try:
        root = json.loads(source, object_pairs_hook=tuple, parse_int=float)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: broken JSON ({error.msg.removesuffix(' at')}).") from None
    ascii_only = source.isascii() and "\\u" in source
    # Among other messages, a dialog's `message` and `description` are both shown.
    is_described = isinstance(root, tuple) and all(_is_described(value) for _, value in root)
    member = 0
    for (path, value, is_key), match in zip(_scalars(root, ()), _SCALAR.finditer(source), strict=True):
        text = value if isinstance(value, str) else None
        write = partial(_literal, text or "", match[0], ascii_only)
        if is_key:
            member = match.start()
        if not is_key or not (path or is_described):
            # `@metadata` and Flutter's `@key` describe messages.
            describes = any(str(key).startswith(("@", "$schema")) for key in path)
            describes |= is_described and len(path) > 1 and path[1] in _DESCRIBING_KEYS
            yield LocaleEntry(
                path, *match.span(), text, write, member, "," + space_before(source, member), not describes
            )


def _is_described(value: Any) -> bool:
    keys = {key for key, _ in value} if isinstance(value, tuple) else set()
    return bool(keys & _MESSAGE_KEYS) and keys <= _MESSAGE_KEYS | _DESCRIBING_KEYS


def _scalars(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any, bool]]:
    """Each with the keys that lead to it, and whether it is a key itself."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _scalars(item, (*path, index))
    elif isinstance(value, tuple):
        for key, item in value:
            yield path, key, True
            yield from _scalars(item, (*path, key))
    else:
        yield path, value, False


def _literal(source: str, original: str, ascii_only: bool, text: str) -> str:
    literal = json.dumps(icu_escaped(source, text), ensure_ascii=ascii_only or "\\ud" in original.lower())
    return literal.replace("/", "\\/") if "\\/" in original.replace("\\\\", "") else literal
