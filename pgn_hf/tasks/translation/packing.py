"""Units as JSON values, so that a file's can go to other processes, and wait on disk until all are translated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...documents.units import Mark, Unit


def numbered(unit: Unit) -> Unit:
    """With each mark's number in place of its key, which may be any object."""
    return replace(unit, marks=tuple(replace(mark, key=number) for number, mark in enumerate(unit.marks)))


def with_keys(translated: Unit, source: Unit) -> Unit:
    """The translation of `numbered(source)` as one of `source`."""
    keys: dict[object, Any] = {number: mark.key for number, mark in enumerate(source.marks)}
    return Unit(translated.text, tuple(replace(mark, key=keys[mark.key]) for mark in translated.marks), source.place)


def packed(unit: Unit) -> dict[str, Any]:
    return {"text": unit.text, "marks": [[mark.start, mark.end, mark.key, mark.fixed] for mark in unit.marks]}


def unpacked(value: Mapping[str, Any]) -> Unit:
    return Unit(value["text"], tuple(Mark(*mark) for mark in value["marks"]))
