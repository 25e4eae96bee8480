"""Finds a labelled record's values in its text, whatever their case and white space."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import Any

from ..text.folding import letters
from ..text.values import TYPED, read_values
from ..text.words import Span, word_spans
from .entries import Entry, leaves
from .placing import place
from .schema import Field, Schema, pointer


def find_labels(schema: Schema, text: str, record: Mapping[str, Any]) -> list[Entry]:
    """A label that the text lacks has no span. Of several places, each takes one that no other label has."""
    entries = list(_LabelFinder(text).entries(schema.root, record))
    place(entries, text)
    return entries


def missing(entries: Iterable[Entry]) -> list[Entry]:
    return [leaf for leaf in leaves(entries) if leaf.span is None and leaf.field.kind != "enum"]


def within(entries: Iterable[Entry], window: Span, is_listed: bool = False) -> list[Entry]:
    """The entries that a window of the text has. Outside lists, any of a label's places will do."""
    kept = []
    for entry in entries:
        in_list = is_listed or entry.field.is_list
        if entry.field.fields:
            inner = within(entry.entries, window, in_list)
            is_elsewhere = any(leaf.span for leaf in leaves([entry])) and not any(leaf.span for leaf in leaves(inner))
            kept += [replace(entry, entries=inner)] if inner and not is_elsewhere else []
        elif entry.field.kind == "enum":
            kept.append(entry)
        elif entry.span:
            places = (entry.span, *(() if in_list else entry.places))
            kept += [replace(entry, span=at) for at in places if window[0] <= at[0] and at[1] <= window[1]][:1]
    return kept


class _LabelFinder:
    def __init__(self, text: str) -> None:
        self.text, self.letters, self.indexes = text, letters(text), cache(self._index)
        before = [0, *accumulate(len(letters(character)) for character in text)]
        words = word_spans(text)
        self.starts, self.ends = {before[at]: at for at, _ in words}, {before[at]: at for _, at in words}

    def entries(self, parent: Field, record: Any) -> Iterator[Entry]:
        fields = {field.name: field for field in parent.fields}
        if not isinstance(record, Mapping):
            raise ValueError(f"{pointer(parent.path) or 'The record'} is {record!r:.60}, but must be an object.")
        for name, given in record.items():
            if (field := fields.get(name)) is None:
                raise ValueError(f"The schema has no field {pointer((*parent.path, name))}. Add it, or drop the label.")
            for label in given if field.is_list and isinstance(given, list | tuple) else [given]:
                if label is None or (isinstance(label, str) and not label.strip() and label not in field.options):
                    continue
                if not field.fields:
                    yield self._leaf(field, label)
                elif inner := list(self.entries(field, label)):
                    yield Entry(field, entries=inner)

    def _leaf(self, field: Field, label: Any) -> Entry:
        if isinstance(label, Mapping | list | tuple):
            raise ValueError(f"{pointer(field.path)} is {label!r:.60}, but the schema has one {field.kind} there.")
        if field.kind != "enum":
            find = partial(self._typed, field.kind) if field.kind in TYPED else self._spelt
            return Entry(field, label, places=find(label))
        alike = [option for option in field.options if letters(str(option)) == letters(str(label))]
        if not (found := [option for option in field.options if option == label] or alike):
            raise ValueError(f"{pointer(field.path)} is {label!r:.60}, but must be one of {field.options!r:.200}.")
        return Entry(field, found[0])

    def _spelt(self, label: Any) -> list[Span]:
        wanted, found, at = letters(str(label)), defaultdict(list), -1
        while wanted and (at := self.letters.find(wanted, at + 1)) >= 0:
            if at in self.starts and at + len(wanted) in self.ends:
                start, end = self.starts[at], self.ends[at + len(wanted)]
                found[self.text[start:end].split() == str(label).split()].append((start, end))
        return found[True] or found[False]

    def _typed(self, kind: str, label: Any) -> list[Span]:
        """A label is the value itself, the text's own characters, or another way to write the value."""
        by_writing, by_reading = self.indexes(kind)
        if isinstance(label, int | float):
            return sorted(by_reading[label])
        if not (found := by_writing[letters(str(label))]) and len(read := read_values(str(label), kind)) == 1:
            found = {span for reading in read[0].readings for span in by_reading[reading]}
        return sorted(found)

    def _index(self, kind: str) -> tuple[Mapping[str, set[Span]], Mapping[Any, set[Span]]]:
        """The text's values of a kind, by how they are written and by what they may mean."""
        by_writing, by_reading = defaultdict(set), defaultdict(set)
        for value in read_values(self.text, kind):
            for way in value.writings:
                by_writing[letters(self.text[slice(*way)])].add(value.span)
            for reading in value.readings:
                by_reading[reading].add(value.span)
        return by_writing, by_reading
