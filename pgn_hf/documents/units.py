"""What all formats have in common: a document is units of text, and can be written again with other units."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from types import MappingProxyType

import regex

from ..text.words import word_spans
from .lines import LineIndex

Span = tuple[int, int]

# Stands in a unit's text for what has no characters of its own, such as an image.
OBJECT = "\ufffc"
_ADDRESS = re.compile(r'(?<=\]\()[^()\s]+|(?<==")[^"<>]*')
"""A link's address or an attribute's value, whose words are not those of the unit around it."""
_PROSE = regex.compile(r"\p{Lu}[\p{L}'’]*+(?:,? \p{Lu}[\p{L}'’]*+)*+,? \p{Ll}[\p{L}'’]*+,? \w|[\p{Lo}，]{6}")
_WORD_REACH = 2_000
"""How much markup may stand between two words of a unit, for the second one's line to be found."""


@dataclass(frozen=True)
class Mark:
    """A span of a unit's text. `key` is the format's own business.

    A paired mark, such as emphasis or a link, belongs around the matching words of a translation. A fixed mark's
    characters, such as inline code, belong in it once and unchanged.
    """

    start: int
    end: int
    key: Hashable
    fixed: bool = False


@dataclass(frozen=True)
class Unit:
    """A paragraph, heading, cell, cue, attribute or message, as plain text.

    Marks are properly nested, and listed in opening order. A translation has each of them once, in the same parent.
    `place` is for notes: "line 12" or "key a.b".
    """

    text: str
    marks: tuple[Mark, ...] = ()
    place: str = ""


@dataclass(frozen=True)
class SourcePassage:
    """A stretch of the source, and how to write it with other units.

    `spell` gives new text, and slices of the source to copy. Such a slice may hold passages, as a tag holds its `alt`.
    It is called if a unit has changed, or `always`.
    """

    start: int
    end: int
    units: Sequence[Unit]
    spell: Callable[[Sequence[Unit]], Iterable[str | slice]]
    always: bool = False

    @classmethod
    def edit(cls, start: int, end: int, text: str) -> "SourcePassage":
        """A change that needs no translating, such as the language in a header."""
        return cls(start, end, (), lambda _: [text], always=True)


@dataclass(frozen=True)
class TextBlock:
    """What an update keeps or replaces as a whole. A format finds the same blocks in a file and in its translation.

    Only blocks with the same `key` can stand for each other. `content` is what counts as a change, if not the text.
    `anchor` is written before the block once it differs from the source.
    """

    start: int
    end: int
    key: str = ""
    content: str | None = None
    is_empty: bool = False
    anchor: str = ""


@dataclass(frozen=True)
class Skipped:
    """Text that may be prose, and is left as it is."""

    start: int
    message: str

    @classmethod
    def if_prose(cls, start: int, value: str, name: str) -> list["Skipped"]:
        """For a value that only some program knows the use of."""
        return [cls(start, f"{name} may be text for readers, and stands as it was.")] if _PROSE.match(value) else []


Part = SourcePassage | TextBlock | Skipped
"""A format is a function that finds these."""


@dataclass(frozen=True)
class Context:
    """What a format knows beyond its file. `links` are the `#fragments` that other files link to."""

    language: str | None = None
    source_language: str | None = None
    links: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Written:
    text: str
    blocks: Sequence[Span] = field(repr=False)
    _units: Sequence[Unit] = field(repr=False)
    passages: Sequence[Span] = field(repr=False)
    """Where each unit stands in `text`, with its markup."""

    def span(self, unit_index: int, span: Span) -> Span:
        """Where characters of a unit stand in `text`. If a tag or an escape parts them, where the whole unit does."""
        text, (start, end) = self._units[unit_index].text, self.passages[unit_index]
        wanted = re.compile(re.escape(text[span[0] : span[1]]))
        before = [match.span() for match in wanted.finditer(text)]
        after = [match.span() for match in wanted.finditer(self.text, start, end)]
        return after[before.index(span)] if span in before and len(before) == len(after) else (start, end)


@dataclass(frozen=True)
class PlainText:
    """A document's text without its markup. The text from each of `offsets` on is on that one of `lines`."""

    text: str
    offsets: Sequence[int] = field(repr=False)
    lines: Sequence[int] = field(repr=False)

    def line(self, offset: int) -> int:
        """The line of the file, counted from 1."""
        return self.lines[max(bisect_right(self.offsets, offset) - 1, 0)]


class Document:
    """A text with its units, in reading order. `find` reads `source`: LF line ends, and no byte-order mark."""

    def __init__(self, text: str, find: Callable[[str], Iterable[Part]]) -> None:
        self._text = text.removeprefix("\ufeff")
        self._byte_order_mark = text[: len(text) - len(self._text)]
        self.newline = match[0] if (match := re.search("\r\n?|\n", text)) else "\n"
        self._lost_returns = [crlf.start() - count for count, crlf in enumerate(re.finditer("\r\n", self._text))]
        self.source = re.sub("\r\n?", "\n", self._text)
        parts = sorted(find(self.source), key=lambda part: part.start)
        self._passages = [part for part in parts if isinstance(part, SourcePassage)]
        self.units = [unit for passage in self._passages for unit in passage.units]
        self.unit_starts = [passage.start for passage in self._passages for _ in passage.units]
        self.skipped = [part for part in parts if isinstance(part, Skipped)]
        self.blocks: list[TextBlock] = []
        for part in parts:
            if isinstance(part, TextBlock) and (not self.blocks or part.start >= self.blocks[-1].end):
                self.blocks.append(part)

    def write(self, translated: Sequence[Unit], kept: Mapping[int, str] = MappingProxyType({})) -> Written:
        """The whole text with these units in place of its own. An unchanged or blank unit is written as it was.

        `kept` has finished text for some of the blocks, by their index.
        """
        units = [new if new.text.strip() else old for old, new in zip(self.units, translated, strict=True)]
        firsts = list(accumulate((len(passage.units) for passage in self._passages), initial=0))
        starts = [passage.start for passage in self._passages]
        pieces = [self._byte_order_mark]
        extents = [(0, 0)] * len(starts)  # Each passage's first and last piece.

        def copy(start: int, end: int, index: int) -> int:
            """Add a stretch of the source, and write the passages in it, from number `index` on. Gives the next."""
            while (index := bisect_left(starts, start, index)) < len(starts) and self._passages[index].end <= end:
                passage, first = self._passages[index], len(pieces) + 1
                pieces.append(self._original(start, passage.start))
                for piece in _spelled(passage, units[firsts[index] : firsts[index + 1]]):
                    if isinstance(piece, slice):
                        copy(piece.start, piece.stop, index + 1)
                    else:
                        pieces.append(piece.replace("\n", self.newline))
                extents[index] = (first, len(pieces))
                start, index = passage.end, index + 1
            pieces.append(self._original(start, end))
            return index

        blocks, position, index = [], 0, 0
        for number, block in enumerate(self.blocks):
            index, first = copy(position, block.start, index), len(pieces)
            if number in kept:
                pieces.append(kept[number].replace("\n", self.newline))
            else:
                index = copy(block.start, block.end, index)
            if block.anchor and "".join(pieces[first:]) != self._original(block.start, block.end):
                pieces[first - 1] += block.anchor
            blocks.append((first, len(pieces)))
            position = block.end
        copy(position, len(self.source), index)

        offsets = list(accumulate(map(len, pieces), initial=0))
        of_units = [extent for extent, passage in zip(extents, self._passages, strict=True) for _ in passage.units]
        block_spans, unit_spans = ([(offsets[a], offsets[b]) for a, b in spans] for spans in (blocks, of_units))
        return Written("".join(pieces), block_spans, units, unit_spans)

    def plain_text(self) -> PlainText:
        """The units, with a blank line between them."""
        texts = [unit.text.replace(OBJECT, " ") for unit in self.units]
        ends = [passage.end for passage in self._passages for _ in passage.units]
        lines, length = LineIndex(self.source), 0
        found = {0: 1}
        for text, position, end in zip(texts, self.unit_starts, ends, strict=True):
            found[length] = lines.number(position)
            visible, done = _ADDRESS.sub(lambda address: " " * len(address[0]), self.source[position:end]), 0
            # A Chinese character is a word here, since markup may stand inside a run of them.
            for first, last in word_spans(text):
                if text[first].isalnum() and (at := visible.find(text[first:last], done, done + _WORD_REACH)) >= 0:
                    found[length + first], done = lines.number(position + at), at + last - first
            length += len(text) + 2
        return PlainText("\n\n".join(texts), list(found), list(found.values()))

    def like_own(self, source: str) -> str:
        """Another source with this text's line ends and byte-order mark."""
        return self._byte_order_mark + source.replace("\n", self.newline)

    def _original(self, start: int, end: int) -> str:
        return self._text[start + bisect_left(self._lost_returns, start) : end + bisect_left(self._lost_returns, end)]


def _spelled(passage: SourcePassage, units: Sequence[Unit]) -> Iterator[str | slice]:
    same = all(
        (old.text, old.marks) == (new.text, tuple(new.marks)) for old, new in zip(passage.units, units, strict=True)
    )
    yield from [slice(passage.start, passage.end)] if same and not passage.always else passage.spell(units)
