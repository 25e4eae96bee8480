"""What all formats have in common: a document is units of text, and can be written again with other units."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

Span = tuple[int, int]

# Stands in a unit's text for what has no characters of its own, such as an image.
OBJECT = "\ufffc"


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
class Passage:
    """A stretch of the source, and how to write it with other units. A format is a function that finds these.

    `spell` gives new text, and slices of the source to copy. Such a slice may hold passages, as a tag holds its `alt`.
    It is called if a unit has changed, or `always`.
    """

    start: int
    end: int
    units: Sequence[Unit]
    spell: Callable[[Sequence[Unit]], Iterable[str | slice]]
    always: bool = False

    @classmethod
    def edit(cls, start: int, end: int, text: str) -> "Passage":
        """A change that needs no translating, such as the language in a header."""
        return cls(start, end, (), lambda _: [text], always=True)


@dataclass(frozen=True)
class Written:
    text: str
    _units: Sequence[Unit] = field(repr=False)
    _passages: Sequence[Span] = field(repr=False)

    def span(self, unit_index: int, span: Span) -> Span:
        """Where characters of a unit stand in `text`. If a tag or an escape parts them, where the whole unit does."""
        text, (start, end) = self._units[unit_index].text, self._passages[unit_index]
        wanted = re.compile(re.escape(text[span[0] : span[1]]))
        before = [match.span() for match in wanted.finditer(text)]
        after = [match.span() for match in wanted.finditer(self.text, start, end)]
        return after[before.index(span)] if span in before and len(before) == len(after) else (start, end)


class Document:
    """A text with its units, in reading order. `find` sees the text with LF line ends and no byte-order mark."""

    def __init__(self, text: str, find: Callable[[str], Iterable[Passage]]) -> None:
        self._text = text.removeprefix("\ufeff")
        self._byte_order_mark = text[: len(text) - len(self._text)]
        self._newline = match[0] if (match := re.search("\r\n?|\n", text)) else "\n"
        self._lost_returns = [crlf.start() - count for count, crlf in enumerate(re.finditer("\r\n", self._text))]
        self._passages = sorted(find(re.sub("\r\n?", "\n", self._text)), key=lambda passage: passage.start)
        self.units = [unit for passage in self._passages for unit in passage.units]

    def write(self, translated: Sequence[Unit]) -> Written:
        """The whole text with these units in place of its own. An unchanged or blank unit is written as it was."""
        units = [new if new.text.strip() else old for old, new in zip(self.units, translated, strict=True)]
        firsts = list(accumulate((len(passage.units) for passage in self._passages), initial=0))
        starts = [passage.start for passage in self._passages]
        pieces = [self._byte_order_mark]
        extents: dict[int, Span] = {}  # A passage's first and last piece.

        def copy(start: int, end: int, index: int) -> None:
            """Add a stretch of the source, and write the passages in it, from number `index` on."""
            while (index := bisect_left(starts, start, index)) < len(starts) and self._passages[index].end <= end:
                passage, first = self._passages[index], len(pieces) + 1
                pieces.append(self._original(start, passage.start))
                for piece in _spelled(passage, units[firsts[index] : firsts[index + 1]]):
                    if isinstance(piece, slice):
                        copy(piece.start, piece.stop, index + 1)
                    else:
                        pieces.append(piece.replace("\n", self._newline))
                extents[index] = (first, len(pieces))
                start, index = passage.end, index + 1
            pieces.append(self._original(start, end))

        copy(0, len(self._text), 0)
        offsets = list(accumulate(map(len, pieces), initial=0))
        spans = [
            (offsets[first], offsets[last])
            for index, (first, last) in sorted(extents.items())
            for _ in self._passages[index].units
        ]
        return Written("".join(pieces), units, spans)

    def _original(self, start: int, end: int) -> str:
        return self._text[start + bisect_left(self._lost_returns, start) : end + bisect_left(self._lost_returns, end)]


def _spelled(passage: Passage, units: Sequence[Unit]) -> Iterator[str | slice]:
    same = all(
        (old.text, old.marks) == (new.text, tuple(new.marks)) for old, new in zip(passage.units, units, strict=True)
    )
    yield from [slice(passage.start, passage.end)] if same and not passage.always else passage.spell(units)
