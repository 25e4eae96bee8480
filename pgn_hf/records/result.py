"""From entries to the result: a record that satisfies its schema, with its spans, scores and notes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..notes import Note, note
from ..text.values import Value
from ..text.words import Span
from .entries import Entry, by_field, leaves
from .merging import merged
from .placing import rivals
from .schema import Field, Schema, pointer

Path = tuple[str | int, ...]
Values = Mapping[str, Mapping[Span, Value]]
"""A text's numbers and dates, by kind and span."""


def result_of(schema: Schema, text: str, entries: Sequence[Entry], values: Values, threshold: float) -> dict[str, Any]:
    """`entries` are those of all the text's windows. A trained model may have written more fields than `schema` has."""
    asked = {field.path: field for field in schema.root.leaves()}
    refused: dict[tuple[Field, Span | None], Note] = {}

    def refuse(leaf: Entry, reason: str) -> None:
        message = f"{pointer(leaf.field.path)}: {_written(text, leaf)!r:.80} is left out: {reason}."
        refused[leaf.field, leaf.span] = note("invalid", message, leaf.span)

    def is_valid(leaf: Entry) -> bool:
        if typed := leaf.span and values.get(leaf.field.kind, {}).get(leaf.span):
            readings, leaf.doubt = typed.readings, typed.doubt
        else:
            readings = [_written(text, leaf)]
        if not readings:
            refuse(leaf, f"it {leaf.doubt}")
        elif keyword := asked[leaf.field.path].broken_keyword(readings[0]):
            refuse(leaf, f"the schema's `{keyword}` is {asked[leaf.field.path].keywords[keyword]!r}")
        else:
            leaf.value = readings[0]
        return (leaf.field, leaf.span) not in refused

    kept = merged(_only(entries, lambda leaf: leaf.field.path in asked and leaf.score >= threshold and is_valid(leaf)))
    left = set(leaves(kept)) - rivals(kept)
    while True:
        built = _RecordBuilder(text)
        record = built.members(schema.root, _only(kept, left.__contains__), ())
        faults: dict[Entry, str] = {}
        for path, reason in _validators_faults(schema, record):
            # A check of several values gives up the least likely first.
            blamed = [leaf for at, leaf in built.leaves.items() if at[: len(path)] == path[: len(at)]]
            faults |= {min(blamed, key=lambda leaf: leaf.score): reason} if blamed else {}
        if not faults:
            break
        for leaf, reason in faults.items():
            refuse(leaf, f"{schema.model.__name__} refuses it ({reason})")
        left -= faults.keys()
    return {
        "record": record,
        "spans": {pointer(path): list(leaf.span) for path, leaf in built.leaves.items() if leaf.span},
        "scores": {pointer(path): leaf.score for path, leaf in built.leaves.items()},
        "notes": [*refused.values(), *built.notes],
    }


def _written(text: str, leaf: Entry) -> Any:
    return text[slice(*leaf.span)] if leaf.span else leaf.value


def _only(entries: Iterable[Entry], is_kept: Callable[[Entry], bool]) -> list[Entry]:
    """An object goes with its last value."""
    kept = (replace(entry, entries=_only(entry.entries, is_kept)) if entry.field.fields else entry for entry in entries)
    return [entry for entry in kept if (entry.entries if entry.field.fields else is_kept(entry))]


class _RecordBuilder:
    def __init__(self, text: str) -> None:
        self.text = text
        self.leaves: dict[Path, Entry] = {}
        self.notes: list[Note] = []

    def members(self, parent: Field, entries: Sequence[Entry], path: Path) -> dict[str, Any]:
        found, record = by_field(entries), dict[str, Any]()
        for field in parent.fields:
            own, at = found.get(field.path, []), (*path, field.name)
            if field.is_list:
                record[field.name] = self._items(field, own, at)
            else:
                record[field.name] = self._value(field, own[0], at) if own else None
            if field.required and record[field.name] is None:
                self.notes.append(note("missing", f"{pointer(at)} is required, but no value was found."))
        return record

    def _items(self, field: Field, items: list[Entry], path: Path) -> list[Any] | None:
        if field.keywords.get("uniqueItems"):
            first = {repr(_RecordBuilder(self.text)._value(field, item, ())): item for item in reversed(items)}
            items = list(filter(set(first.values()).__contains__, items))
        count, least = len(items), field.keywords.get("minItems", 0)
        if count > (most := max(field.keywords.get("maxItems", count), 0)):
            best = sorted(items, key=lambda item: -max(leaf.score for leaf in leaves([item])))[:most]
            items = list(filter(set(best).__contains__, items))
            self.notes.append(note("invalid", f"{pointer(path)}: of {count} items, `maxItems` keeps the best {most}."))
        if 0 < len(items) < least:
            self.notes.append(
                note("invalid", f"{pointer(path)} is left out: `minItems` is {least}, and it has {count}.")
            )
        if len(items) < least:
            return None
        return [self._value(field, item, (*path, number)) for number, item in enumerate(items)]

    def _value(self, field: Field, entry: Entry, path: Path) -> Any:
        if field.fields:
            return self.members(field, entry.entries, path)
        self.leaves[path] = entry
        if entry.doubt:
            message = f"{pointer(path)}: {_written(self.text, entry)!r} is read as {entry.value}, but {entry.doubt}."
            self.notes.append(note("ambiguous", message, entry.span))
        return entry.value


def _validators_faults(schema: Schema, record: dict[str, Any]) -> list[tuple[Path, str]]:
    """Where a Pydantic class's own checks fail, and why.

    It runs those of the whole record only if no field fails. One field may need its None, and another its default.
    """

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: filled(each) for name, each in value.items() if each is not None}
        return list(map(filled, value)) if isinstance(value, list) else value

    faults: list[Any] = []
    for shown in (filled(record), record) if schema.model else ():
        try:
            schema.model.model_validate(shown, strict=False)
            break
        except ValueError as error:
            faults += error.errors() if hasattr(error, "errors") else []
        except (LookupError, TypeError, AttributeError):
            if filled(record) == record:  # Otherwise a check has counted on a value that the text lacks.
                raise
    return [(fault["loc"], fault["msg"]) for fault in faults if fault["type"] != "missing"]
