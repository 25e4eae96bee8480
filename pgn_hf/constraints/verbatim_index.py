"""Spares the guard from judging a vocabulary token by token.

Most tokens have nothing of the source's values, and only their *shape* matters: after `1987`, if `-born` may follow
then so may `-era`. The few others can be looked up by the letters or digits that they share with a value.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np
import regex

from .token_text import Token, Vocabulary
from .verbatim_values import ALPHANUMERIC, IN_A_CHAIN, NUMBER, fold

# Folding leaves no wide letter in a text, so these stand for letters that are in no value.
ANY_UPPER, ANY_LOWER = "Ａ", "ａ"
_ANY_SYMBOL = "#"
_START = regex.compile(rf"( *[-_/.,]? *)({ALPHANUMERIC}+|\Z)")


@cache
def likely_character(pending: bytes) -> str:
    """Stands for the most harmless character that starts with these bytes: a symbol, else a letter, else `0`."""
    if not pending:
        return ""
    missing = (2 if pending[0] < 0xE0 else 3 if pending[0] < 0xF0 else 4) - len(pending)
    best = "0"
    for rest in product(range(0xBF, 0x7F, -1), repeat=missing):
        # Reversed, so that the byte which decides whether there is such a character changes first.
        folded = fold((pending + bytes(reversed(rest))).decode(errors="ignore"))
        if folded and not NUMBER.search(folded):
            if not IN_A_CHAIN.match(folded):
                return _ANY_SYMBOL
            best = ANY_LOWER
    return best


def _shape(text: str) -> str:
    """How a text could join a value before it: `-born` is `-ａ`, and `Rome` is `Ａ`. `.)` could not, and is `#`."""
    if (start := _START.match(text)) and start[2]:
        return start[1] + (ANY_LOWER if start[2][0].islower() else ANY_UPPER)
    return _ANY_SYMBOL


class TokenIndex:
    """Tokens by id, folded. Each has a shape or a number, and may be listed by its start as well."""

    def __init__(self, tokens: dict[int, Token], uncased: bool) -> None:
        self.tokens = {id_: token._replace(text=fold(token.text, uncased)) for id_, token in tokens.items()}
        self.ids = slice(min(tokens, default=0), max(tokens, default=-1) + 1)
        self.by_start: dict[str, list[int]] = defaultdict(list)  # `-19th` is under `19th`, and a lone `.` under ``.
        self.by_number: dict[str, list[int]] = defaultdict(list)  # `(19th` is under `19`.
        self.by_pending: dict[bytes, list[int]] = defaultdict(list)
        self.shapes: dict[Token, int] = {}
        self._shape_of = np.full(self.ids.stop - self.ids.start, -1)
        for id_, token in self.tokens.items():
            text = token.text + likely_character(token.pending)
            if token.pending:
                self.by_pending[token.pending].append(id_)
            if start := _START.match(text):
                self.by_start[start[2]].append(id_)
            if number := NUMBER.search(text):
                self.by_number[number[0]].append(id_)
            else:
                shape = Token(token.space_before, _shape(text), token.space_after)
                self._shape_of[id_ - self.ids.start] = self.shapes.setdefault(shape, len(self.shapes))
        self._longest = max(map(len, [*self.by_start, *self.by_number]), default=0)

    def spread(self, verdicts: list[bool]) -> np.ndarray:
        """For each of `ids`, the verdict on its shape. An id with no shape gets False."""
        return np.array([*verdicts, False]).take(self._shape_of)

    def beginning(self, texts: Iterable[str], listed: dict[str, list[int]]) -> Iterator[int]:
        """The ids listed under a beginning of one of `texts`, longest first: for `87`, under `87`, `8` and ``."""
        keys = {text[:end] for text in texts for end in range(min(len(text), self._longest) + 1)}
        return (id_ for key in sorted(keys, key=len, reverse=True) for id_ in listed.get(key, ()))


_INDEXES: WeakKeyDictionary[Vocabulary, dict[bytes, TokenIndex]] = WeakKeyDictionary()


def index_of(vocabulary: Vocabulary, pending: bytes) -> TokenIndex:
    indexes = _INDEXES.setdefault(vocabulary, {})
    if pending not in indexes:
        indexes[pending] = TokenIndex(vocabulary.tokens(pending), vocabulary.uncased)
    return indexes[pending]
