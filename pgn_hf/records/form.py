"""The text in which a model writes a record: a small grammar, which both writes targets and steers the constraint."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import regex

from ..text.folding import letters
from ..text.words import Span
from .entries import Entry, by_field, in_text_order
from .schema import Field, Schema

_LINE_IN_CAPITALS = regex.compile(r"(?m)^[^\p{Ll}\n]+$")
_WORD_BREAK = regex.compile(r"[\s_]+|(?<=\p{Ll})(?=\p{Lu}\p{Ll})")

Unspellable = Callable[[str], object] | None
"""Whether a tokenizer would lose a part of a text."""


def shown(text: str) -> str:
    """What a model reads, with the same offsets. Capitals take far more tokens, and a value is cut from `text`."""
    return _LINE_IN_CAPITALS.sub(lambda line: line[0].replace("İ", "i").lower(), text)


class Marks(NamedTuple):
    """A pair is an opening and a closing mark. Without `lists`, each item has its key again."""

    key: str
    separator: str
    null: str
    quotes: tuple[str, str]
    objects: tuple[str, str]
    lists: tuple[str, str] | None
    record: tuple[str, str] = ("", "")


SHORT = Marks("{}:", " | ", "none", (" ", ""), (" [ ", " ]"), None)
"""For a model that is trained on it. T5 has no braces, and a vocabulary of words needs the spaces."""
JSON = Marks('"{}":', ", ", " null", (' "', '"'), (" {", "}"), (" [", "]"), ("{", "}"))
PAIRS = Marks("{} =", ", ", " none", (" ", ""), (" [ ", " ]"), ("", ""))
"""As FLAN's tasks have it."""


class FormPiece(NamedTuple):
    """Fixed text. With a `field`, it opens that object or is that enum's `option`. With no text, it is a span."""

    text: str = ""
    field: Field | None = None
    option: Any = None
    closes: bool = False
    is_forced: bool = False


class _Members(NamedTuple):
    parent: Field
    done: frozenset[Field] = frozenset()
    is_first: bool = True


class _Content(NamedTuple):
    """What follows a key, or with `is_begun`, an item of its list."""

    field: Field
    is_begun: bool = False


class _Item(NamedTuple):
    field: Field


Goals = tuple[FormPiece | _Members | _Content | _Item, ...]
"""What is left to write."""


class Form:
    """A dense form has every key, in the schema's order. A sparse one has those with a value, in any order."""

    def __init__(self, schema: Schema, marks: Marks, is_dense: bool, unspellable: Unspellable = None) -> None:
        self.marks, self.is_dense, self._unspellable = marks, is_dense, unspellable
        self.labels: dict[Field, str] = {}
        self.options: dict[Field, dict[Any, str]] = {}
        self._name(schema.root)
        self.start: Goals = (FormPiece(marks.record[0]), _Members(schema.root), FormPiece(marks.record[1]))
        self.root = schema.root

    @cached_property
    def words(self) -> list[str]:
        """All that a target has of its own, for a vocabulary."""
        options = (label for labels in self.options.values() for label in labels.values())
        return [self.marks.null, self.marks.separator, *self.marks.objects, *map(self._key, self.labels), *options]

    def pieces(self, goals: Goals, is_open: Callable[[Field], bool]) -> Iterator[tuple[FormPiece | None, Goals]]:
        """Each piece that may come next, or None for the end, and the goals after it. Only open fields get a value."""
        if not goals:
            yield None, ()
        elif not isinstance(goal := goals[0], FormPiece):
            for way in self._ways(goal, is_open):
                yield from self.pieces((*way, *goals[1:]), is_open)
        elif goal.text.strip() or goal.field:
            yield goal, goals[1:]
        else:
            yield from self.pieces(goals[1:], is_open)

    def write(self, entries: Sequence[Entry], text: str) -> tuple[str, list[tuple[Span, Span]]]:
        """The record's text, and where each value stands in it and in the source. A label with no span is as given."""
        written, places = "", []
        for part in (self.marks.record[0], *self._written(self.root, entries), self.marks.record[1]):
            if isinstance(part, Entry):
                value = " ".join((text[slice(*part.span)] if part.span else str(part.value)).split())
                places += [((len(written), len(written) + len(value)), part.span)] if part.span else []
                written += value
            else:
                written += part.lstrip() if written.endswith("[") and self.marks is JSON else part
        return written, places

    def _name(self, parent: Field) -> None:
        self.labels |= zip(parent.fields, self._labels([field.name for field in parent.fields], "field"), strict=True)
        for field in parent.fields:
            self.options[field] = dict(zip(field.options, self._labels(field.options, "option"), strict=True))
            self._name(field)

    def _labels(self, names: Iterable[Any], noun: str) -> list[str]:
        """A name that the model couldn't write, or tell from another, gives way to its number."""
        labels: dict[str, str] = {}
        for number, name in enumerate(map(str, names), 1):
            is_json = self.marks is JSON
            label = json.dumps(name, ensure_ascii=False)[1:-1] if is_json else _WORD_BREAK.sub(" ", name).strip()
            if not letters(label) or (self._unspellable and self._unspellable(label)):
                label = f"{noun} {number}"
            while letters(label) in labels:
                label += f" {number}"
            labels[letters(label)] = label
        return list(labels.values())

    def _key(self, field: Field) -> str:
        is_bare = field.fields and self.marks.lists is None  # Its bracket follows.
        return self.labels[field] if is_bare else self.marks.key.format(self.labels[field])

    def _ways(self, goal: _Members | _Content | _Item, is_open: Callable[[Field], bool]) -> Iterator[Goals]:
        if isinstance(goal, _Item):
            return self._values(goal.field)
        return self._members(goal, is_open) if isinstance(goal, _Members) else self._content(goal, is_open)

    def _members(self, goal: _Members, is_open: Callable[[Field], bool]) -> Iterator[Goals]:
        marks, left = self.marks, [field for field in goal.parent.fields if field not in goal.done]
        if not (left and self.is_dense):
            is_wordless = goal.is_first and goal.parent is self.root and not marks.record[0]
            yield (FormPiece(marks.null),) if is_wordless else ()
        for field in left[:1] if self.is_dense else filter(is_open, left):
            key = FormPiece(marks.separator * (not goal.is_first) + self._key(field), is_forced=self.is_dense)
            is_repeated = field.is_list and marks.lists is None
            yield key, _Content(field), _Members(goal.parent, goal.done if is_repeated else goal.done | {field}, False)

    def _content(self, goal: _Content, is_open: Callable[[Field], bool]) -> Iterator[Goals]:
        field, marks = goal.field, self.marks
        brackets = marks.lists if field.is_list else None
        opening, closing = brackets or ("", "")
        if goal.is_begun:
            yield (FormPiece(closing),)
        elif self.is_dense:
            yield (FormPiece(opening + closing or marks.null, is_forced=True),)
        lead = FormPiece(marks.separator.rstrip() if goal.is_begun else opening)
        if is_open(field):
            yield lead, _Item(field), *([_Content(field, is_begun=True)] if brackets else [])

    def _values(self, field: Field) -> Iterator[Goals]:
        (opening, closing), quotes = self.marks.objects, self.marks.quotes
        if field.fields:
            yield FormPiece(opening, field), _Members(field), FormPiece(closing, closes=True)
        elif field.options:
            for option, label in self.options[field].items():
                yield (FormPiece(label.join(quotes), field, option),)
        else:
            yield FormPiece(quotes[0]), FormPiece(field=field), FormPiece(quotes[1])

    def _written(self, parent: Field, entries: Sequence[Entry]) -> Iterator[str | Entry]:
        marks, ordered = self.marks, in_text_order(entries)
        groups = by_field(ordered)
        if marks.lists is None:
            members = [(entry.field, [entry]) for entry in ordered]
        else:
            members = [
                (each, groups.get(each.name, [])) for each in parent.fields if self.is_dense or each.name in groups
            ]
        if not (members or marks.record[0]):
            yield marks.null
        for number, (field, items) in enumerate(members):
            yield marks.separator * bool(number) + self._key(field)
            opening, closing = marks.lists if field.is_list and marks.lists else ("", "")
            yield opening if items or opening else marks.null
            for at, item in enumerate(items):
                yield marks.separator.rstrip() * bool(at)
                if field.fields:
                    yield from (marks.objects[0], *self._written(field, item.entries), marks.objects[1])
                else:
                    yield from (
                        marks.quotes[0],
                        self.options[field][item.value] if field.options else item,
                        marks.quotes[1],
                    )
            yield closing


def short_form(schema: Schema, unspellable: Unspellable = None) -> Form:
    """The form of a model that is trained on records. Stored checkpoints depend on every character of it."""
    return Form(schema, SHORT, False, unspellable)
