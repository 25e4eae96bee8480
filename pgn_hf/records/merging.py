"""Makes one record of what a model wrote for each window of a text."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..text.words import overlap
from .entries import Entry, by_field, in_text_order, leaves
from .flat import flattened


def merged(entries: Iterable[Entry]) -> list[Entry]:
    """A list has each mention once, in the text's order. Any other field has its best value."""
    kept: list[Entry] = []
    for same in by_field(entries).values():
        field = same[0].field
        if field.fields:
            groups = _same_objects(same) if field.is_list else [same]
            found = [Entry(field, entries=merged(each for item in group for each in item.entries)) for group in groups]
        else:
            found = _mentions(same)
        kept += in_text_order(found) if field.is_list else [max(found, key=lambda entry: entry.score)]
    return kept


def _mentions(values: list[Entry]) -> list[Entry]:
    if values[0].field.options:
        scores = {entry.value: entry.score for entry in sorted(values, key=lambda entry: entry.score)}
        return list({entry.value: replace(entry, score=scores[entry.value]) for entry in values}.values())
    kept: list[Entry] = []
    for entry in in_text_order(values):
        if kept and overlap(kept[-1].span or (0, 0), entry.span or (0, 0)):
            last = kept.pop()
            # A window may have cut a value short, and then its neighbour has all of it.
            whole = [one for one, other in ((last, entry), (entry, last)) if not one.is_within(other.window)]
            best = max(whole or (last, entry), key=lambda each: each.score)
            entry = replace(best, score=max(last.score, entry.score))
        kept.append(entry)
    return kept


def _same_objects(items: list[Entry]) -> list[list[Entry]]:
    """Items are one if they share a value and differ in none. Two windows need agree only on their first."""
    groups: list[list[Entry]] = []
    by_value = defaultdict[object, list[list[Entry]]](list)
    for item in items:
        values = list(leaves([item]))
        keys = [(leaf.field, leaf.span) for leaf in values if leaf.span] or [
            (leaf.field, leaf.value) for leaf in values
        ]
        sharing = [group for key in keys for group in by_value[key]]
        agreeing = [group for group in sharing if all(_agreement(group[0], item))]
        agreeing += [group for group in sharing if group[-1].window != item.window and _agreement(group[0], item)[0]]
        group = agreeing[0] if agreeing else []
        if not group:
            groups.append(group)
        group.append(item)
        for key in keys:
            by_value[key].append(group)
    return groups


def _agreement(one: Entry, other: Entry) -> list[bool]:
    """For each field that both have, in the schema's order, and that is in no inner list."""
    first, second = ({leaf.field.path: leaf for leaf in leaves([item])} for item in (one, other))
    single = (field.path for field in flattened(one.field).fields if not field.is_list)
    pairs = [(first[path], second[path]) for path in single if path in first and path in second]
    return [overlap(a.span, b.span) if a.span and b.span else a.value == b.value for a, b in pairs] or [True]
