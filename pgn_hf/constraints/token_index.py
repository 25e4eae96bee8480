"""The one index of a vocabulary, which spares a constraint from judging it token by token."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..text.folding import fold, letters
from .token_text import Token, Vocabulary, vocabulary_of

_KEPT_WATCHES = 4096


class Watch(Hashable, Protocol):
    """Picks out the tokens that a rule may refuse, as a compiled pattern does. It is the same for every source."""

    def findall(self, text: str, /) -> list[str]:
        """The marks in a token's text. A watch with `starts` is asked only about tokens that begin with one."""


def starting_with(ordered: list[str], start: str) -> range:
    """Where a sorted list has the strings that begin with `start`."""
    return range(bisect_left(ordered, start), bisect_left(ordered, start + "\U0010ffff"))


def branches(ordered: list[str], start: str) -> dict[str, range]:
    """Where a sorted list has the strings that go on from `start`, by their next character."""
    found: dict[str, range] = {}
    at, stop = bisect_right(ordered, start), starting_with(ordered, start).stop
    while at < stop:
        character = ordered[at][len(start)]
        found[character] = starting_with(ordered, start + character)
        at = max(found[character].stop, at + 1)
    return found


class TokenTree:
    """Tokens in the order of a text of theirs. A node is a beginning of such texts."""

    def __init__(self, ids: Iterable[int], text_of: Callable[[int], str]) -> None:
        ordered = sorted((text_of(id_), id_) for id_ in ids)
        self.texts, self.ids = [text for text, _ in ordered], np.array([id_ for _, id_ in ordered], dtype=int)
        self._nodes: dict[str, tuple[list[int], dict[str, range]]] = {}

    def node(self, start: str) -> tuple[list[int], dict[str, range]]:
        """The ids whose text is just `start`, and where the longer ones are, by their next character."""
        if start not in self._nodes:
            same = slice(bisect_left(self.texts, start), bisect_right(self.texts, start))
            self._nodes[start] = self.ids[same].tolist(), branches(self.texts, start)
        return self._nodes[start]


class TokenIndex:
    """The tokens that can follow one that does or doesn't take a `space` after it."""

    def __init__(self, tokens: dict[int, Token], space: bool) -> None:
        self.tokens, self._space = tokens, space
        self.marked = lru_cache(_KEPT_WATCHES)(self._marked)

    @cached_property
    def texts(self) -> dict[int, str]:
        """What each token adds to an output, folded."""
        return {id_: fold(token.after(self._space)) for id_, token in self.tokens.items()}

    @cached_property
    def by_text(self) -> TokenTree:
        return TokenTree(self.tokens, self.texts.__getitem__)

    @cached_property
    def by_letters(self) -> TokenTree:
        return TokenTree(self.tokens, lambda id_: letters(self.tokens[id_].text))

    @cached_property
    def mask(self) -> np.ndarray:
        return np.bincount(list(self.tokens), minlength=1).astype(bool)

    def spelling(self, text: str, pending: bytes = b"") -> list[int]:
        """The ids with just these letters and pending bytes."""
        return [id_ for id_ in self.by_letters.node(text)[0] if self.tokens[id_].pending == pending]

    def _marked(self, watch: Watch) -> "MarkedTokens":
        ids: Iterable[int] = self.tokens
        if (starts := getattr(watch, "starts", None)) is not None:
            tree = self.by_letters
            ids = {int(tree.ids[at]) for start in starts for at in starting_with(tree.texts, start)}
        by_mark = defaultdict(list)
        for id_ in ids:
            for mark in watch.findall(self.texts[id_] + likely_character(self.tokens[id_].pending)):
                by_mark[mark].append(id_)
        return MarkedTokens(by_mark, self.texts)


class MarkedTokens:
    def __init__(self, by_mark: dict[str, list[int]], texts: dict[int, str]) -> None:
        self._by_mark, self._texts = by_mark, texts
        self.ids = np.array(sorted({id_ for ids in by_mark.values() for id_ in ids}), dtype=int)

    @cached_property
    def tree(self) -> TokenTree:
        return TokenTree(self.ids.tolist(), self._texts.__getitem__)

    def only(self, marks: set[str]) -> TokenTree:
        ids = {id_ for mark in self._by_mark.keys() & marks for id_ in self._by_mark[mark]}
        return TokenTree(ids, self._texts.__getitem__)


@cache
def likely_character(pending: bytes) -> str:
    """Stands for the most harmless character that starts with these bytes: no letter with case, if it can."""
    if not pending:
        return ""
    missing = (2 if pending[0] < 0xE0 else 3 if pending[0] < 0xF0 else 4) - len(pending)
    letter = "0"
    for rest in product(range(0xBF, 0x7F, -1), repeat=missing):
        # Reversed, so that the byte which decides whether there is such a character changes first.
        folded = fold((pending + bytes(reversed(rest))).decode(errors="ignore"))
        if folded and not any(map(str.isdigit, folded)):
            if folded.lower() == folded.upper():
                return "#"
            letter = "ꝏ"
    return letter


_INDEXES: WeakKeyDictionary[Vocabulary, dict[tuple[bool, bytes], TokenIndex]] = WeakKeyDictionary()


def index_of(vocabulary: Vocabulary, space: bool, pending: bytes) -> TokenIndex:
    indexes = _INDEXES.setdefault(vocabulary, {})
    if (space, pending) not in indexes:
        indexes[space, pending] = TokenIndex(vocabulary.tokens(pending), space)
    return indexes[space, pending]


class SourceTokens:
    """What an output of one source can be made of: the vocabulary, and that source's slots."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, oovs: list[str]) -> None:
        self.vocabulary = vocabulary_of(tokenizer)
        slots, silent = self.vocabulary.slots(tokenizer, oovs), self.vocabulary.silent
        self._slots = [TokenIndex(slots, space) for space in (False, True)] if slots else []
        self.silent = np.ones(max(len(silent), max(slots, default=0) + 1) + 1, dtype=bool)
        """The ids that add no text: the end token, and those beyond the vocabulary."""
        self.silent[: len(silent)] = silent
        self.silent[list(slots)] = False

    def indexes(self, space: bool, pending: bytes) -> list[TokenIndex]:
        index = index_of(self.vocabulary, space, pending)
        return [index, self._slots[space]] if self._slots and not pending else [index]
