"""A version of a document as a row of pieces: its blocks, and the lines or tags of the gaps between them.

A gap's first piece closes the block before it and its last one opens the next, so these two go where their block goes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from .anchors import ANCHORS
from .fingerprints import checksum
from .html_tokens import VOID

# After a line, and between two tags. A heading's anchor is part of its opening piece.
_CUT = re.compile(r"(?<=\n)|(?<=\r)(?!\n)|(?<=>)(?=<)(?!</a>|<a id=)")
_FENCE = re.compile(r"[ \t>]*+(`{3,}+|~{3,}+)")
_TAG = re.compile(r"<(/?[A-Za-z][\w:.-]*+)[^<>]*+(?<!/)>")
_BLANK = {"\n": "", "": "-"}


class _Piece(NamedTuple):
    """`tags` are the names of what it opens, and after a slash, of what it closes. A code fence counts as a tag."""

    text: str
    tags: Sequence[str] = ()
    is_code: bool = False


class HashedRow:
    """A version as the lock has it. `places` are those of its blocks, where -1 and `count` are the file's two ends."""

    def __init__(self, signatures: Sequence[str], name: str) -> None:
        self.count = len(signatures) - 1
        self.hashes, self.places = ["", name], {-1: 1}
        for block, gap in enumerate(signatures):
            closing, *inner, opening = gap.split(".")
            self.hashes += [f"{closing}>", *inner, f"<{opening}", f"<{name}>"]
            self.places[block] = len(self.hashes) - 1
        self.hashes.append("")
        self.blocks = {place: block for block, place in self.places.items()}

    def is_inner(self, place: int) -> bool:
        return self.hashes[place].isalnum() or not self.hashes[place]


class TextRow(HashedRow):
    """A version from its gaps and blocks, in turn. A byte-order mark stays first."""

    def __init__(self, parts: Sequence[str], name: str) -> None:
        super().__init__(signatures(parts[::2]), name)
        self._pieces = [_Piece("\ufeff" * parts[0].startswith("\ufeff")), _Piece("")]
        for gap, block in zip(_cut(parts[::2]), [*parts[1::2], ""], strict=True):
            self._pieces += [*gap, _Piece(block)]
        self.texts = [*(piece.text for piece in self._pieces), ""]

    def unpaired_tags(self, start: int, stop: int) -> list[str]:
        left: list[str] = []
        for tag in (tag for piece in self._pieces[start:stop] for tag in piece.tags):
            if left and tag == f"/{left[-1]}":
                left.pop()
            else:
                left.append(tag)
        return left


def signatures(gaps: Sequence[str]) -> list[str]:
    """For each gap, the hashes of its pieces."""

    def hashed(piece: _Piece) -> str:
        text = "\0" * piece.is_code + re.sub("\r\n?", "\n", ANCHORS.sub("", piece.text))
        return _BLANK[text] if text in _BLANK else checksum(text)[:5]

    return [".".join(map(hashed, pieces)) for pieces in _cut(gaps)]


def aligned(old: HashedRow, new: HashedRow, pairs: Mapping[int, int]) -> dict[int, int]:
    """For places of `old`, those of `new`: of the paired blocks, and of equal pieces between the same two of them."""
    pairs = {-1: -1, **pairs, old.count: new.count}
    found = {old.places[a] + step: new.places[b] + step for a, b in pairs.items() for step in (-1, 0, 1)}
    following = dict(pairwise(sorted(pairs.values())))
    for before, after in pairwise(sorted(pairs)):
        if following.get(pairs[before]) == pairs[after]:
            # Backwards, so that an added paragraph comes with the blank line before it.
            olds = range(old.places[after] - 2, old.places[before] + 1, -1)
            news = range(new.places[pairs[after]] - 2, new.places[pairs[before]] + 1, -1)
            matcher = SequenceMatcher(None, [old.hashes[at] for at in olds], [new.hashes[at] for at in news])
            for first, second, size in matcher.get_matching_blocks():
                found.update(zip(olds[first : first + size], news[second : second + size], strict=True))
    return found


def with_moved(old: HashedRow, new: HashedRow, found: dict[int, int]) -> dict[int, int]:
    """With the other pieces that each version has once, wherever they are."""
    places: defaultdict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, (row, taken) in enumerate(((old, set(found)), (new, set(found.values())))):
        for place in set(range(len(row.hashes))) - taken:
            places[row.hashes[place]][side].append(place)
    return found | {a[0]: b[0] for key, (a, b) in places.items() if key.isalnum() and len(a) == len(b) == 1}


def _cut(gaps: Sequence[str]) -> Iterator[list[_Piece]]:
    """Two pieces at least for each gap. The last line is taken to have its line end."""
    for index, gap in enumerate([*gaps[:-1], gaps[-1] + "\n" * (not gaps[-1].endswith(("\r", "\n")))]):
        pieces, fence = [], None
        for text in _CUT.split(gap) if index else ["", *_CUT.split(gap.removeprefix("\ufeff"))]:
            signs = found[1] if (found := _FENCE.match(text)) else ""
            if fence:
                fence = None if signs.startswith(fence) else fence
                pieces.append(_Piece(text, [] if fence else ["/`"], is_code=True))
            else:
                fence = signs
                tags = [tag for tag in _TAG.findall(text) if tag.lower() not in VOID]
                pieces.append(_Piece(text, ["`"] if fence else tags))
        yield pieces + [_Piece("")] * (len(pieces) == 1)
