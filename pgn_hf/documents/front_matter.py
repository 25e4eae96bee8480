"""The fields of a page's front matter that its readers see."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import partial

from . import yaml_locale
from .lines import LineIndex
from .locales import LocaleEntry, entry_parts
from .units import Context, Part, Skipped

FRONT_MATTER = re.compile(r"(?P<fields>(?P<fence>---|\+\+\+) *\n(?!\n)(?s:.*?))^(?:(?P=fence)|\.\.\.) *$", re.MULTILINE)

_SHOWN = ("title", "subtitle", "description", "summary", "excerpt", "linkTitle", "sidebar_label")
# tomllib doesn't say where a value stands. The top-level ones end at the first table.
_TOML_STRING = re.compile(
    r"""^(?:\[(?s:.*)|(?P<key>\w+) *= *(?P<value>\"\"\"(?s:.*?)\"\"\"|'''(?s:.*?)'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'))""",
    re.MULTILINE,
)


def front_matter(found: re.Match[str], lines: LineIndex) -> Iterator[Part]:
    try:
        entries = list((yaml_locale.entries if found["fence"] == "---" else _toml_entries)(found["fields"]))
    except ValueError:
        yield Skipped(0, "The front matter doesn't parse, so it stands as it was.")
        return
    for entry in entries:
        if entry.key in _SHOWN:
            yield from entry_parts(entry, lines.place(entry.start), Context())
        else:
            yield from Skipped.if_prose(entry.start, entry.text or "", f"`{entry.key}`")


def _toml_entries(source: str) -> Iterator[LocaleEntry]:
    for match in _TOML_STRING.finditer(source):
        if key := match["key"]:
            yield LocaleEntry(
                (key,), *match.span("value"), tomllib.loads(match[0])[key], partial(json.dumps, ensure_ascii=False)
            )
