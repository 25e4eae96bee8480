"""The text in which a model writes a record: a small grammar, which both writes targets and steers the constraint."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import regex

from ..text.folding import letters
from .entries import Entry, by_field, in_text_order
from .schema import Field, Schema

_LINE_IN_CAPITALS = regex.compile(r"(?m)^[^\p{Ll}\n]+$")
_WORD_BREAK = regex.compile(r"[\s_]+|(?<=\p{Ll})(?=\p{Lu}\p{Ll})")

Unspellable = Callable[[str], object] | None
"""Whether a tokenizer would lose a part of a text."""
IsOpen = Callable[[Field], bool]
"""Whether a field may get another value."""


def shown(text: str) -> str:
    """What a model reads, with the same offsets. Capitals take far more tokens, and a value is cut from `text`."""
    return _LINE_IN_CAPITALS.sub(lambda line: line[0].replace("İ", "i").lower(), text)


class Marks(NamedTuple):
    """A pair opens and closes. Of several ways to write a thing, the first is ours, and a model may choose any."""

    key: str
    separator: str
    nulls: tuple[str, ...]
    quotes: tuple[str, str] = (" ", "")
    objects: tuple[str, str] = (" [ ", " ]")
    lists: tuple[str, str] = ("", "")
    commas: tuple[str, ...] = ()
    """Between a list's items. Without any, each item has its key again."""
    record: tuple[str, str] = ("", "")


SHORT = Marks("{label}:", " | ", ("none",))
"""For a model that is trained on it. T5 has no braces, and a vocabulary of words needs the spaces."""
JSON = Marks(
    '"{label}":',
    ", ",
    (" null", ' ""', ' "N/A"', ' "unknown"'),
    (' "', '"'),
    (" {", "}"),
    (" [", "]"),
    (",",),
    ("{", "}"),
)
NUMBERED = Marks("{number}.", " ", (" unknown", " none"), commas=(",", " and", ", and"))
"""Answers to a list of questions, which FLAN was tuned to give."""


class FormPiece(NamedTuple):
    """Fixed text. With a `field`, it opens that object or is that enum's `option`. With no text, it is a span."""

    text: str = ""
    field: Field | None = None
    option: Any = None
    closes: bool = False
    is_neutral: bool = False
    """Whether writing it says nothing of the next value."""


class _Members(NamedTuple):
    parent: Field
    done: frozenset[Field] = frozenset()
    is_first: bool = True


class _Content(NamedTuple):
    """What follows a key, or with `is_begun`, an item of its list."""

    field: Field
    is_begun: bool = False


Goals = tuple[FormPiece | _Members | _Content | Field, ...]
"""What is left to write. A field stands for one value of it."""


class Form:
    """A dense form has every key, in the schema's order. A sparse one has those with a value, in any order."""

    def __init__(self, root: Field, marks: Marks, is_dense: bool, unspellable: Unspellable = None) -> None:
        self.root, self.marks, self.is_dense, self._unspellable = root, marks, is_dense, unspellable
        self.labels: dict[Field, str] = {}
        self.options: dict[Field, dict[Any, str]] = {}
        self._keys: dict[Field, str] = {}
        self._name(root)
        self.start: Goals = (FormPiece(marks.record[0]), _Members(root), FormPiece(marks.record[1]))

    @cached_property
    def words(self) -> list[str]:
        """All that a target has of its own, for a vocabulary."""
        options = (label for labels in self.options.values() for label in labels.values())
        return [*self.marks.nulls, self.marks.separator, *self.marks.objects, *self._keys.values(), *options]

    def pieces(self, goals: Goals, is_open: IsOpen) -> Iterator[tuple[FormPiece | None, Goals]]:
        """Each piece that may come next, or None for the end, and the goals after it."""
        if not goals:
            yield None, ()
            return
        match goal := goals[0]:
            case FormPiece() if goal.text.strip() or goal.field:
                yield goal, goals[1:]
                return
            case FormPiece():
                ways: Iterable[Goals] = [()]
            case _Members():
                ways = self._members(goal, is_open)
            case _Content():
                ways = self._content(goal.field, goal.is_begun, is_open)
            case Field():
                ways = self._values(goal)
        for way in ways:
            yield from self.pieces((*way, *goals[1:]), is_open)

    def write(self, entries: Sequence[Entry], text: str) -> str:
        """The record's text. A label with no span is as given."""
        written = ""
        for part in (self.marks.record[0], *self._written(self.root, entries), self.marks.record[1]):
            if isinstance(part, Entry):
                written += " ".join((text[slice(*part.span)] if part.span else str(part.value)).split())
            else:
                written += part.lstrip() if written.endswith("[") and self.marks is JSON else part
        return written

    def _name(self, parent: Field) -> None:
        labels = self._labels([field.name for field in parent.fields], "field")
        for number, (field, label) in enumerate(zip(parent.fields, labels, strict=True), 1):
            is_bare = field.fields and self.marks is SHORT  # Its bracket follows.
            self._keys[field] = label if is_bare else self.marks.key.format(label=label, number=number)
            self.labels[field] = label
            self.options[field] = dict(zip(field.options, self._labels(field.options, "option"), strict=True))
            self._name(field)

    def _labels(self, names: Iterable[Any], noun: str) -> list[str]:
        """A name that the model couldn't write, or tell from another, gives way to its number."""
        labels: dict[str, str] = {}
        for number, name in enumerate(map(str, names), 1):
            label = json.dumps(name, ensure_ascii=False)[1:-1] if self.marks is JSON else in_words(name)
            if not letters(label) or (self._unspellable and self._unspellable(label)):
                label = f"{noun} {number}"
            while letters(label) in labels:
                label += f" {number}"
            labels[letters(label)] = label
        return list(labels.values())

    def _members(self, goal: _Members, is_open: IsOpen) -> Iterator[Goals]:
        marks, left = self.marks, [field for field in goal.parent.fields if field not in goal.done]
        if not (left and self.is_dense):
            is_wordless = goal.is_first and goal.parent is self.root and not marks.record[0]
            yield (FormPiece(marks.nulls[0]),) if is_wordless else ()
        for field in left[:1] if self.is_dense else filter(is_open, left):
            key = FormPiece(marks.separator * (not goal.is_first) + self._keys[field], is_neutral=self.is_dense)
            done = goal.done if field.is_list and not marks.commas else goal.done | {field}
            yield key, _Content(field), _Members(goal.parent, done, False)

    def _content(self, field: Field, is_begun: bool, is_open: IsOpen) -> Iterator[Goals]:
        marks = self.marks
        is_list = field.is_list and marks.commas
        opening, closing = marks.lists if is_list else ("", "")
        if is_begun:
            yield (FormPiece(closing),)
        elif self.is_dense:
            yield from (
                (FormPiece(null, is_neutral=True),) for null in ([opening + closing] if opening else marks.nulls)
            )
        for lead in (marks.commas if is_begun else [opening]) if is_open(field) else ():
            yield FormPiece(lead), field, *([_Content(field, is_begun=True)] if is_list else [])

    def _values(self, field: Field) -> Iterator[Goals]:
        (opening, closing), quotes = self.marks.objects, self.marks.quotes
        if field.fields:
            yield FormPiece(opening, field), _Members(field), FormPiece(closing, closes=True)
        elif field.options:
            for option, label in self.options[field].items():
                for text in {label.join(quotes), label.join(quotes) if isinstance(option, str) else f" {label}"}:
                    yield (FormPiece(text, field, option),)
        else:
            yield FormPiece(quotes[0]), FormPiece(field=field), FormPiece(quotes[1])
            if quotes[1] and field.kind in ("number", "integer"):
                yield (FormPiece(field=field),)

    def _written(self, parent: Field, entries: Sequence[Entry]) -> Iterator[str | Entry]:
        marks, ordered = self.marks, in_text_order(entries)
        if marks.commas:
            groups = by_field(ordered)
            fields = [field for field in parent.fields if self.is_dense or field.path in groups]
            members = [(field, groups.get(field.path, [])) for field in fields]
        else:
            members = [(entry.field, [entry]) for entry in ordered]
        if not (members or marks.record[0]):
            yield marks.nulls[0]
        for number, (field, items) in enumerate(members):
            yield marks.separator * bool(number) + self._keys[field]
            opening, closing = marks.lists if field.is_list else ("", "")
            yield opening if items or opening else marks.nulls[0]
            for at, item in enumerate(items):
                yield marks.commas[0] if at else ""
                if field.fields:
                    yield from (marks.objects[0], *self._written(field, item.entries), marks.objects[1])
                else:
                    value = self.options[field][item.value] if field.options else item
                    yield from (marks.quotes[0], value, marks.quotes[1])
            yield closing


def in_words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip()


def short_form(schema: Schema, unspellable: Unspellable = None) -> Form:
    """The form of a model that is trained on records. Stored checkpoints depend on every character of it."""
    return Form(schema.root, SHORT, False, unspellable)
