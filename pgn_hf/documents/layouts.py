"""Carries over what people did around the paragraphs: text that they added, deleted or moved, and code or markup.

It is a merge of three versions, as Git's is. But the old one is known only by its hashes, and blocks may have moved.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from .pieces import HashedRow, TextRow, aligned, with_moved

_BACK = "The source has changed here, so what a person deleted or moved is back in its place."
_ADRIFT = "The source no longer has the text before this addition of a person's, which stays."
_BOTH = "A person added text where the source has new text too, and both stay. Delete one if they say the same."
_MOST_SLID = 20


class Remark(NamedTuple):
    """About a span of the old translation. With no `message`, it is left out of the new one."""

    start: int
    end: int
    message: str = ""


class _Hunk(NamedTuple):
    """Pieces of the old version, and those of the target that replace them."""

    old: range
    theirs: range


class LayoutEdits:
    """The old version is given by its signatures, and the others by their parts.

    The pairs lead from blocks of the old one to those of the others. `deleted` are the source's blocks that
    stay out. Those of the old version that are `stale` come back.
    """

    def __init__(
        self,
        old: Sequence[str],
        source: Sequence[str],
        target: Sequence[str],
        in_source: Mapping[int, int],
        in_target: Mapping[int, int],
        stale: Collection[int],
    ) -> None:
        self.old, self.ours, self.theirs = HashedRow(old, "old"), TextRow(source, "ours"), TextRow(target, "theirs")
        self.in_ours = with_moved(self.old, self.ours, aligned(self.old, self.ours, in_source))
        in_order = _in_order(in_target)
        moved = {old: theirs for old, theirs in in_target.items() if old not in in_order}
        self.moved = {self.theirs.places[theirs]: self.old.places[old] for old, theirs in moved.items()}
        self.stale = {self.old.places[old] for old in stale if old not in moved}

        hunks = list(self._hunks(aligned(self.old, self.theirs, in_order)))
        self.starts = {hunk: self._start(hunk) for hunk in hunks}
        # Half of a move would lose a block or repeat it, and half of an element would break the file.
        origins = set(self.moved.values())
        moves = [hunk for hunk in hunks if origins.intersection(hunk.old) or self.moved.keys() & hunk.theirs]
        halves = [hunk for hunk in hunks if not self._is_whole(hunk)]
        starts = [start for hunk in halves if (start := self.starts[hunk]) is not None]
        if (halves and None in self.starts.values()) or starts != sorted(starts):
            self.starts |= dict.fromkeys(halves)
        if any(self.starts[hunk] is None for hunk in moves):
            self.starts |= dict.fromkeys(moves + halves)
        gone = {place for hunk in hunks if self.starts[hunk] is not None for place in hunk.old} - origins
        self.deleted = {in_source[self.old.blocks[place]] for place in gone & self.old.blocks.keys()}

    def applied(self, written: Sequence[str], newline: str) -> tuple[str, list[Remark]]:
        """The source's translation, given by its parts, with the edits."""
        last_line_end = "" if written[-1].endswith(("\r", "\n")) else newline
        ours, theirs = TextRow([*written[:-1], written[-1] + last_line_end], "ours").texts, self.theirs.texts
        offsets = list(accumulate(map(len, theirs), initial=0))
        # What is new in the source, for each stretch between the blocks that it had before.
        known = {new for old, new in self.in_ours.items() if self._is_same(old, new) or old in self.old.blocks}
        edges = sorted(known & self.ours.blocks.keys())
        news: defaultdict[int, set[int]] = defaultdict(set)
        for place in set(range(len(ours))) - known:
            news[bisect_left(edges, place)].add(place)
        anywhere = {ours[place].strip() for places in news.values() for place in places}

        result, added, remarks = list(ours), [""] * len(ours), []
        for hunk, start in self.starts.items():
            span = offsets[hunk.theirs.start], offsets[hunk.theirs.stop]
            own = {theirs[place].strip() for place in hunk.theirs if place not in self.moved} - {""}
            if start is None:
                remarks += [] if own <= anywhere else [Remark(*span)]
                back = [place for place in hunk.old if place in self.old.blocks and place in self.in_ours]
                remarks += [Remark(*span, _BACK)] if back else []
                continue
            beside = set() if hunk.old else news[bisect_left(edges, start)]
            if own and own <= {ours[place].strip() for place in beside} and not self.moved.keys() & hunk.theirs:
                continue  # The source has the same addition.
            if not hunk.old and self.theirs.blocks.keys() & hunk.theirs:
                remarks += [Remark(*span, _BOTH)] if self.ours.blocks.keys() & beside else []
                remarks += [Remark(*span, _ADRIFT)] if hunk.old.start - 1 not in self.in_ours else []
            result[start : start + len(hunk.old)] = [""] * len(hunk.old)
            for place in hunk.theirs:
                is_moved = place in self.moved
                added[start] += (
                    ours[self.in_ours[self.moved[place]]] if is_moved else theirs[place].replace("\n", newline)
                )
        text = "".join(before + piece for before, piece in zip(added, result, strict=True))
        return text.removesuffix(last_line_end), remarks

    def _hunks(self, found: Mapping[int, int]) -> Iterator[_Hunk]:
        same = sorted(
            (a, b) for a, b in found.items() if a in self.old.blocks or self.old.hashes[a] == self.theirs.hashes[b]
        )
        hunks = [_Hunk(range(a + 1, c), range(b + 1, d)) for (a, b), (c, d) in pairwise(same) if c + d > a + b + 2]
        limits = [*(hunk.old.start - 1 for hunk in hunks[1:]), len(self.old.hashes)]
        for hunk, limit in zip(hunks, limits, strict=False):
            yield next(filter(self._is_whole, self._slid(hunk, limit)), hunk)

    def _slid(self, hunk: _Hunk, limit: int) -> Iterator[_Hunk]:
        """The same edit further on: adding `</div><div>…` before a `</div>` is adding `<div>…</div>` after it."""
        for _ in range(_MOST_SLID):
            yield hunk
            row, own = (self.old, hunk.old) if hunk.old else (self.theirs, hunk.theirs)
            repeats = row.is_inner(own.stop) and row.hashes[own.start] == row.hashes[own.stop]
            if not repeats or (hunk.old and hunk.theirs) or hunk.old.stop >= limit:
                return
            hunk = _Hunk(*(range(each.start + 1, each.stop + 1) for each in hunk))

    def _is_whole(self, hunk: _Hunk) -> bool:
        """Whether it needs no other edit to pair its tags. Of one with no place, only the target's side is known."""
        start = self._start(hunk)
        ours = [] if start is None else self.ours.unpaired_tags(start, start + len(hunk.old))
        return ours == self.theirs.unpaired_tags(hunk.theirs.start, hunk.theirs.stop)

    def _start(self, hunk: _Hunk) -> int | None:
        """Where its pieces are in the source, unless that has changed them. An addition follows the piece before it."""
        if not (old := hunk.old):
            if old.start - 1 not in self.in_ours and old.start in self.in_ours:
                return self.in_ours[old.start]
            before = next(place for place in reversed(range(old.start)) if place in self.in_ours)
            # A paragraph can stand anywhere, and a line of code can't.
            has_place = before == old.start - 1 or self.theirs.blocks.keys() & hunk.theirs
            return self.in_ours[before] + 1 if has_place else None
        first = next((place for place in old if place in self.old.blocks), old.start)
        if first not in self.in_ours:
            return None
        shift = self.in_ours[first] - first
        return old.start + shift if all(self._is_same(place, place + shift) for place in old) else None

    def _is_same(self, old: int, new: int) -> bool:
        if old in self.old.blocks:
            return self.in_ours.get(old) == new and old not in self.stale
        return self.ours.hashes[new : new + 1] == [self.old.hashes[old]]


def _in_order(pairs: Mapping[int, int]) -> dict[int, int]:
    """Without those that moved."""
    olds = sorted(pairs)
    runs = SequenceMatcher(None, olds, sorted(olds, key=pairs.__getitem__)).get_matching_blocks()
    return {old: pairs[old] for first, _, size in runs for old in olds[first : first + size]}
