"""Tells which of two lists of texts are the same text, perhaps changed or moved, from their hashes alone."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import product

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

_DIGITS = 10
_ALIKE = 14
"""Of a SimHash's 64 bits, about half differ between unrelated sentences, and a sixth after a word in ten is changed."""
_MOST_COMPARED = 1_000_000


@dataclass(frozen=True)
class Fingerprint:
    """Only equal keys can pair. `before` is the hash of the markup before the text."""

    key: str
    digest: str
    before: str = field(default="", compare=False)

    def distance(self, other: "Fingerprint") -> int:
        return (int(self.digest[_DIGITS + 1 :], 16) ^ int(other.digest[_DIGITS + 1 :], 16)).bit_count()

    def misfit(self, other: "Fingerprint") -> int:
        """A text that was written anew has at least a like length, and the same markup."""
        doublings = abs(int(self.digest[_DIGITS], 16) - int(other.digest[_DIGITS], 16))
        return self.distance(other) + 4 * doublings + 16 * (self.before != other.before)


def checksum(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))[:_DIGITS]


def digest(text: str) -> str:
    """A hash, a digit for the length, and a SimHash, which changes little when the text does."""
    lower = text.lower()
    trigrams = {lower[at : at + 3].encode(errors="replace") for at in range(max(len(lower) - 2, 1))}
    bits = np.unpackbits(np.frombuffer(b"".join(map(xxh3_64_digest, trigrams)), np.uint8)).reshape(-1, 64)
    return (
        f"{checksum(text)}{min(int(math.log2(len(text) + 1)), 15):x}{np.packbits(bits.mean(0) > 0.5).tobytes().hex()}"
    )


def paired(old: Mapping[int, Fingerprint], new: Mapping[int, Fingerprint], only_alike: bool = False) -> dict[int, int]:
    """For indexes of `old`, that of the same text in `new`. Unless `only_alike`, one that took its place will do."""
    groups: defaultdict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, prints in enumerate((old, new)):
        for index, each in prints.items():
            groups[each.key][side].append(index)
    return {
        olds[first]: news[second]
        for olds, news in groups.values()
        for first, second in _paired([old[at] for at in olds], [new[at] for at in news], only_alike).items()
    }


def _paired(old: Sequence[Fingerprint], new: Sequence[Fingerprint], only_alike: bool) -> dict[int, int]:
    pairs: dict[int, int] = {}
    taken: set[int] = set()

    def add(candidates: Iterable[tuple[int, int]]) -> None:
        for first, second in candidates:
            if first not in pairs and second not in taken:
                pairs[first] = second
                taken.add(second)

    def free(firsts: range, seconds: range) -> tuple[list[int], list[int]]:
        return [at for at in firsts if at not in pairs], [at for at in seconds if at not in taken]

    def by_fit(left: list[int], right: list[int]) -> Iterable[tuple[int, int]]:
        if len(left) * len(right) > _MOST_COMPARED:
            return zip(left, right, strict=False)
        return sorted(product(left, right), key=lambda pair: old[pair[0]].misfit(new[pair[1]]))

    # Equal texts in their order, which tells apart those that repeat. Then those that moved.
    matcher = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > _MOST_COMPARED)
    add((first + at, second + at) for first, second, size in matcher.get_matching_blocks() for at in range(size))
    left, right = free(range(len(old)), range(len(new)))
    moved: defaultdict[Fingerprint, deque[int]] = defaultdict(deque)
    for second in right:
        moved[new[second]].append(second)
    add((first, moved[old[first]].popleft()) for first in left if moved[old[first]])
    # Texts that are alike, wherever they are. Last, those that took another's place.
    candidates = by_fit(*free(range(len(old)), range(len(new))))
    add((first, second) for first, second in candidates if old[first].distance(new[second]) <= _ALIKE)
    for _, first, last, low, high in () if only_alike else matcher.get_opcodes():
        left, right = free(range(first, last), range(low, high))
        add(zip(left, right, strict=True) if len(left) == len(right) else by_fit(left, right))
    return pairs
