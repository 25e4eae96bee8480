"""JSON locale files, with those of Flutter (ARB), Chrome's extensions and FormatJS."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from .escaping import icu_escaped
from .locales import LocaleEntry, space_before

# In JSON that has parsed, these are its keys, brackets and other values, in order.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s"\[\]{}:,]+')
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
    tokens = _TOKEN.finditer(source)

    def entry(path: tuple[str | int, ...], value: Any, token: re.Match[str], member: int) -> LocaleEntry:
        text = value if isinstance(value, str) else None
        write = partial(_literal, text or "", token[0], ascii_only)
        # `@metadata` and Flutter's `@key` describe messages.
        describes = any(str(key).startswith(("@", "$schema")) for key in path)
        describes |= is_described and len(path) > 1 and path[1] in _DESCRIBING_KEYS
        return LocaleEntry(path, *token.span(), text, write, member, "," + space_before(source, member), not describes)

    def walk(value: Any, path: tuple[str | int, ...], member: int) -> Iterator[LocaleEntry]:
        own = entry(path, value, next(tokens), member)
        if not isinstance(value, list | tuple):
            yield own
            return
        for step, item in enumerate(value) if isinstance(value, list) else value:
            if isinstance(step, str):
                member = (key := next(tokens)).start()
                yield from [] if path or is_described else [entry((), step, key, member)]
            yield from walk(item, (*path, step), member)
        end = next(tokens).end()
        yield from [replace(own, end=end, is_group=True)] if path else []

    yield from walk(root, (), 0)


def _is_described(value: Any) -> bool:
    keys = {key for key, _ in value} if isinstance(value, tuple) else set()
    return bool(keys & _MESSAGE_KEYS) and keys <= _MESSAGE_KEYS | _DESCRIBING_KEYS


def _literal(source: str, original: str, ascii_only: bool, text: str) -> str:
    literal = json.dumps(icu_escaped(source, text), ensure_ascii=ascii_only or "\\ud" in original.lower())
    return literal.replace("/", "\\/") if "\\/" in original.replace("\\\\", "") else literal
