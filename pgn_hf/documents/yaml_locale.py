"""YAML locale files, and Markdown's front matter. PyYAML says where each scalar stands, so all else is left alone."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import regex
import yaml

from .escaping import icu_escaped
from .locales import LocaleEntry
from .tokens import MAX_NESTING

_ANCHOR_AND_TAG = regex.compile(r"(?:[&!]\S*\s+)*")
_RUBY_SYMBOL = re.compile(r":[\w.]+")
_RUBY_SYMBOLS = re.compile(r"\[ *:\w+(?:, *:\w+)* *\] *$", re.MULTILINE)
_BLOCK_HEADER = re.compile(r".*\n(?: *\n)*( *)")
_FOLDED_BREAK = re.compile(r"^\S.*\n(?=\n*\S)", re.MULTILINE)


@dataclass
class _Collection:
    start: yaml.CollectionStartEvent
    count: int = 0  # Of the nodes in it so far, keys included.
    key: yaml.Event | None = None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.start, yaml.MappingStartEvent)

    @property
    def step(self) -> str | int:
        return getattr(self.key, "value", "") if self.is_mapping else self.count - 1

    @property
    def is_at_key(self) -> bool:
        return self.is_mapping and self.count % 2 == 1


def entries(source: str) -> Iterator[LocaleEntry]:
    opened: list[_Collection] = []
    end = 0  # Of the last value. A block collection's own end is past the comments after it.
    for event in _events(source):
        if isinstance(event, yaml.NodeEvent) and opened:
            opened[-1].count += 1
            if opened[-1].is_at_key:
                opened[-1].key = event
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Collection(event))
            if len(opened) > MAX_NESTING:
                raise ValueError(
                    f"line {event.start_mark.line + 1}: it is nested over the limit of {MAX_NESTING} deep."
                )
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            end = event.end_mark.index if opened.pop().start.flow_style else end
        elif isinstance(event, yaml.NodeEvent):
            end = event.start_mark.index + len(source[event.start_mark.index : event.end_mark.index].rstrip())
        if not opened:
            continue
        is_key, parent = any(collection.is_at_key for collection in opened), opened[-1]
        key = (parent.key or event).start_mark
        path = () if is_key else tuple(collection.step for collection in opened)
        separator = ", " if parent.start.flow_style else "\n" + " " * key.column
        entry = LocaleEntry(path, event.start_mark.index, end, None, str, key.index, separator)
        if isinstance(event, yaml.ScalarEvent) and (event.value or event.style) and (path or len(opened) == 1):
            yield _with_text(source, entry, event, bool(parent.start.flow_style))
        elif path:
            yield replace(entry, is_group=not isinstance(event, yaml.AliasEvent))


def _events(source: str) -> Iterator[yaml.Event]:
    # Rails has lists such as `[:year, :month]`, which PyYAML refuses.
    readable = _RUBY_SYMBOLS.sub(lambda symbols: symbols[0].replace(":", "_"), source)
    try:
        yield from yaml.parse(readable, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise ValueError(f"line {error.problem_mark.line + 1}: broken YAML ({error.problem}).") from None
    except yaml.reader.ReaderError as error:
        line = source.count("\n", 0, error.position) + 1
        raise ValueError(f"line {line}: broken YAML ({error.reason}).") from None


def _with_text(source: str, entry: LocaleEntry, event: yaml.ScalarEvent, is_flow: bool) -> LocaleEntry:
    start = _ANCHOR_AND_TAG.match(source, entry.start).end()
    original = source[start : entry.end]
    tag = event.tag or yaml.resolver.Resolver().resolve(yaml.ScalarNode, event.value, event.implicit)
    # Norwegian's `no` is a boolean to YAML.
    is_text = not entry.path or (tag.endswith((":str", "!")) and not _RUBY_SYMBOL.fullmatch(original))
    write = partial(_scalar, event, original, is_flow)
    return replace(entry, start=start, text=event.value if is_text else None, write=write)


def _scalar(event: yaml.ScalarEvent, original: str, is_flow: bool, text: str) -> str:
    """In the source's style, if that can hold the text."""
    text = icu_escaped(event.value, text)
    if event.style in ("|", ">") and (header := _BLOCK_HEADER.match(original)):
        text = _FOLDED_BREAK.sub("\\g<0>\n", text) if event.style == ">" else text
        # The first line may have spaces of its own, beyond the block's.
        indent = header[1].removesuffix(regex.match("\n*( *)", event.value)[1])
        return original.partition("\n")[0] + "\n" + re.sub("(?m)^(?=.)", indent, text.rstrip())
    style = '"' if re.search("[\n\x85\u2028\u2029]", text) else event.style
    dumped = yaml.safe_dump(
        [text], default_style=style, default_flow_style=is_flow, allow_unicode=True, width=sys.maxsize
    )
    return dumped[1:-2] if is_flow else dumped[2:-1]
