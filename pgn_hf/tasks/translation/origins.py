"""Where each word of a finished translation came from: the translator's alignments, carried to the two whole texts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Self

import numpy as np

from ...alignment.words import Alignment
from ...documents.units import OBJECT, Document, Written
from ...text.words import Span, overlap, word_spans
from .cells import Edge
from .revision import Revision
from .sentence import Cell

_FAINTEST = 0.01
_MARKUP = re.compile(rf"</?[A-Za-z][^<>]*>|\]\([^()]*\)|{OBJECT}")
"""Tags and addresses have words, such as `a`, that could be taken for those of the text around them."""


class Sourced(str):
    """A piece of text, with a weight for each character of the source's unit that it came from."""

    weights: Mapping[int, float]

    def __new__(cls, text: str, weights: Mapping[int, float]) -> Self:
        piece = super().__new__(cls, text)
        piece.weights = weights
        return piece


def locate(cells: list[Cell], offset: int = 0) -> int:
    """Give each character of a unit its own place, which it keeps if it comes out as it is. Returns the next offset."""
    for at, cell in enumerate(cells):
        if isinstance(cell, str):
            cells[at] = Sourced(cell, {offset: 1.0})
            offset += 1
        else:
            offset = locate(cell.spelling if isinstance(cell, Edge) else cell.cells, offset)
    return offset


def trace(revision: Revision) -> None:
    """Give each of the model's words the places that its alignment names."""
    if (alignment := revision.alignment) is None:
        return
    cells, owners = revision.sentence.cells, revision.sentence.owners
    offsets = [
        [at for owner in owners[start:end] for at in _offsets(cells[owner])] for start, end in alignment.source_words
    ]
    for word in revision.words:
        if word.anchor is None:
            rows = [row for row, span in enumerate(alignment.output_words) if overlap(span, word.span)]
            weights = alignment.weights[rows].max(0, initial=0)
            places = {
                at: float(weights[column]) for column in np.flatnonzero(weights > _FAINTEST) for at in offsets[column]
            }
            word.content = [Sourced(word.text, places)]


def whole_alignment(source: str, document: Document, written: Written, pieces: Sequence[Sequence[str]]) -> Alignment:
    """`pieces` are those of each translated unit, and `written` is the document with these units."""
    read, words = word_spans(source), word_spans(written.text)
    weights = np.zeros((len(words), len(read)), dtype=np.float16)
    # A document may differ from its source already, by a plural's new branches or the language in its header.
    own = document.write(document.units)
    own_words = word_spans(own.text)
    in_source = dict(_matches(_texts(own.text, own_words), _texts(source, read)))
    markup_rows, markup_columns = set(range(len(words))), set(range(len(read)))
    for unit, of_unit, before, after in zip(document.units, pieces, own.passages, written.passages, strict=True):
        columns = {
            offset: [column for word in found for column in in_source.get(word, ())]
            for offset, found in _words_at(unit.text, own.text, own_words, before).items()
        }
        rows = _words_at("".join(of_unit), written.text, words, after)
        markup_rows.difference_update(*rows.values())
        markup_columns.difference_update(*columns.values())
        end = 0
        for piece in of_unit:
            start, end = end, end + len(piece)
            own_rows = list({row for offset in range(start, end) for row in rows.get(offset, ())})
            for offset, weight in piece.weights.items() if isinstance(piece, Sourced) else ():
                weights[np.ix_(own_rows, columns.get(offset, []))] = weight
    # What no unit has, such as a tag or a block of code, was copied.
    left, right = sorted(markup_rows), sorted(markup_columns)
    markup = _texts(written.text, [words[row] for row in left]), _texts(source, [read[column] for column in right])
    for at, found in _matches(*markup):
        weights[left[at], [right[each] for each in found]] = 1
    return Alignment(source, written.text, read, words, weights)


def _offsets(cell: Cell) -> Iterator[int]:
    if isinstance(cell, Sourced):
        yield from cell.weights
    elif not isinstance(cell, str | Edge):
        for inner in cell.cells:
            yield from _offsets(inner)


def _words_at(unit: str, text: str, words: Sequence[Span], passage: Span) -> dict[int, list[int]]:
    """For each character of a unit, the words of the text that spell it. There it may have tags and escapes in it."""
    unit, shown = (_MARKUP.sub(lambda found: " " * len(found[0]), each) for each in (unit, text[slice(*passage)]))
    numbers = [
        number
        for number, word in enumerate(words)
        if overlap(word, passage) and shown[max(word[0] - passage[0], 0)] != " "
    ]
    own = word_spans(unit)
    matches = _matches(_texts(unit, own), _texts(text, [words[number] for number in numbers]))
    return {offset: [numbers[each] for each in found] for at, found in matches for offset in range(*own[at])}


def _matches(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, range]]:
    """Words of `old`, each with the equal one of `new`, or else with those that stand in its place."""
    matcher = SequenceMatcher(None, old, new)
    for kind, start, end, low, high in matcher.get_opcodes():
        if kind == "delete":  # They were moved, or are a copy.
            start, low, length = matcher.find_longest_match(start, end)
            end = start + length
        for at in range(start, end):
            twin = low + at - start
            yield at, range(low, high) if kind == "replace" else range(twin, twin + 1)


def _texts(text: str, spans: Sequence[Span]) -> list[str]:
    return [text[start:end] for start, end in spans]
