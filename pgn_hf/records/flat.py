"""A schema as a flat list of fields, for a model that can't write nested objects, and the way back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .entries import Entry, in_text_order
from .placing import rivals
from .schema import Field


def flattened(root: Field) -> Field:
    """A field inside a list becomes a list."""

    def inside(parent: Field, is_list: bool) -> Iterator[Field]:
        for field in parent.fields:
            in_list = is_list or field.is_list
            yield from inside(field, in_list) if field.fields else [replace(field, is_list=in_list)]

    return replace(root, fields=tuple(inside(root, False)))


def nested(root: Field, values: Sequence[Entry], threshold: float) -> list[Entry]:
    """In the text's order, a list's next object begins where one of its fields comes again.

    A value that the result will lack must not begin one.
    """
    left_out = rivals(values)
    return _nested(root, [value for value in values if value.score >= threshold and value not in left_out])


def _nested(parent: Field, values: Sequence[Entry]) -> list[Entry]:
    entries = []
    for field in parent.fields:
        own = [value for value in values if value.field.path[: len(field.path)] == field.path]
        if field.fields:
            items = _items(field, own) if field.is_list else [own]
            entries += [Entry(field, entries=_nested(field, item)) for item in items]
        else:
            entries += [replace(value, field=field) for value in own]
    return entries


def _items(field: Field, values: list[Entry]) -> list[list[Entry]]:
    single = {leaf.path for leaf in flattened(field).fields if not leaf.is_list}
    items: list[list[Entry]] = []
    for value in in_text_order(value for value in values if value.span):
        if not items or (value.field.path in single and any(each.field is value.field for each in items[-1])):
            items.append([])
        items[-1].append(value)
    # An enum has no place, so only its number tells its item.
    for leaf in field.leaves():
        options = [value for value in values if value.field.path == leaf.path and not value.span]
        if len(options) == len(items):
            for item, option in zip(items, options, strict=True):
                item.append(option)
    return items
