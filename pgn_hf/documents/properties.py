"""Java's resource bundles."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import javaproperties
import regex

from .escaping import java_message
from .locales import LocaleEntry

# The library gives an entry's text, but not where its value starts.
_KEY = regex.compile(r"[ \t\f]*(?:\\\n[ \t\f]*|\\.|[^\s=:\\])*[ \t\f]*[=:]?[ \t\f]*")
_ARGUMENT = re.compile(r"\{\d+\s*[,}]")


def entries(source: str) -> Iterator[LocaleEntry]:
    start = 0
    try:
        for element in javaproperties.parse(source):
            if isinstance(element, javaproperties.KeyValue):
                # Only a message with arguments goes through MessageFormat.
                text, escape = java_message(element.value) if _ARGUMENT.search(element.value) else (element.value, str)
                end = start + len(element.source.removesuffix("\n"))
                # Escapes are read alike as Latin-1 and as UTF-8, and an ASCII file doesn't say which it will be.
                write = partial(_value, escape, source.isascii())
                yield LocaleEntry((element.key,), _KEY.match(source, start, end).end(), end, text, write, start, "\n")
            start += len(element.source)
    except javaproperties.InvalidUEscapeError as error:
        line = source.count("\n", 0, start) + 1
        raise ValueError(f"line {line}: {error.escape} is no escape. Write a backslash as two.") from None


def _value(escape: Callable[[str], str], ascii_only: bool, text: str) -> str:
    value = javaproperties.join_key_value("", escape(text), separator="", ensure_ascii=ascii_only)
    return re.sub(r"(\\\\)|\\(?=[#!]|(?<=..)[=:])", r"\1", value)  # It escapes what only a key must.
