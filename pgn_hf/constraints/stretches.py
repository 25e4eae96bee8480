"""Holds an output to a run of stretches, each a part of its source or a fixed text.

Texts and tokens are compared as letters: without case, white space and compatibility forms. So a stretch can be written
with any tokens that spell it, and one token may end a stretch and begin the next.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..notes import Note
from ..text.folding import letters
from ..text.words import Span
from .protocol import Choices
from .token_index import TokenIndex, index_of
from .token_text import vocabulary_of

_BLANKS_IN_A_ROW = 2
"""Tokens that add no letter, such as a bare space. Without a limit, a model could write nothing else."""
_SKIPS_IN_A_ROW = 4
_MOST_PLACES, _LONG = 256, 16
"""Only a periodic text has more places for a stretch of more letters, and each step would visit them all."""


class LetterText:
    """A text as a model can spell it. It may skip the letters that it can't. A place counts letters."""

    def __init__(self, tokenizer: PointerGeneratorTokenizer, text: str, oovs: Sequence[str] = ()) -> None:
        self.letters = letters(text)
        self.before = before = [0, *accumulate(len(letters(character)) for character in text)]
        """For each offset in the text, its place."""
        self.gaps = {before[at] for at, each in enumerate(text) if each.isspace()}
        self._owners = [at for at in range(len(text)) for _ in range(before[at], before[at + 1])]
        self.bytes = {
            before[at]: each.encode() for at, each in enumerate(text) if not (each.isascii() or each.isspace())
        }
        finder, unk_id = tokenizer.finder, tokenizer.unk_token_id
        (tokens,) = finder.tokens([text], target=False, split_special_tokens=unk_id is None)
        self.ids = {token.id for token in tokens}
        pieces = finder.with_oovs(text, tokens, tokenizer.split_oovs, finder.control_ids)
        slots = {oov: id_ for id_, oov in enumerate(oovs, tokenizer.first_oov_id)}
        self.oovs: dict[int, tuple[int, set[Any]]] = {
            before[start]: (before[end], {slots.get(text[start:end], unk_id), unk_id} - {None})
            for id_, start, end in pieces
            if id_ is None
        }
        """By its first letter, where each OOV ends and the ids that write it."""
        self.token_ends = {before[piece.end] for piece in pieces} if finder.joiner.tokens_are_text else None
        """A whole word can't be the start of another: `in` may be a token where the rest of `inside` is none."""

    def span(self, start: int, end: int) -> Span:
        return self._owners[start], self._owners[end - 1] + 1

    def skipping(self, at: int) -> list[int]:
        """This place, and those after it that leave out only OOVs and accents."""
        places = [at]
        while len(places) <= _SKIPS_IN_A_ROW:
            if at in self.oovs:
                at = self.oovs[at][0]
            elif at < len(self.letters) and unicodedata.combining(self.letters[at]):
                at += 1
            else:
                break
            places.append(at)
        return places


class Extents:
    """Where a stretch may start and end in a text: at the edges of any spans, or with `are_whole`, of one."""

    def __init__(self, text: LetterText, spans: Iterable[Span], are_whole: bool = False) -> None:
        self.text, self.are_whole = text, are_whole
        self.ends: dict[int, set[int]] = defaultdict(set)
        """By start."""
        shared: set[int] = set()
        for start, end in spans:
            if are_whole:
                self.ends[text.before[start]].add(text.before[end])
            else:
                shared.add(text.before[end])
                self.ends |= dict.fromkeys(text.skipping(text.before[start]), shared)

    def reach(self, start: int) -> int:
        return max(self.ends[start]) if self.are_whole else len(self.text.letters)

    def end_of(self, start: int, reached: int) -> int | None:
        """Where the stretch ends, if it is whole."""
        return next((at for at in self.text.skipping(reached) if at in self.ends[start] and start < reached), None)


class TextStretch:
    """One stretch, after those that led to it. As it is, nothing follows it."""

    def __init__(self, extents: Extents) -> None:
        self.extents = extents

    def following(self, whole: list[Span], step: int) -> Collection["TextStretch | None"]:
        """What may follow if it ends as any of the places `whole`, before token number `step`. None is the end."""
        return [None]


Places = dict[TextStretch, dict[int, int]]
"""What the output may spell so far: for each stretch, the start for each end."""
Moves = dict[int, Places]


@dataclass(eq=False)
class StretchState:
    places: Places
    step: int = 0
    pending: bytes = b""
    """The bytes of a character that is not yet whole."""
    blanks: int = 0
    moves: Moves | None = None
    """Found when they are first needed."""


class Stretches:
    """A constraint, once a subclass adds its `report`."""

    def __init__(self, tokenizer: PointerGeneratorTokenizer, oovs: list[str], first: Iterable[TextStretch]) -> None:
        self._vocabulary = vocabulary_of(tokenizer)
        self._size = tokenizer.first_oov_id + len(oovs) + 1
        self._opening_ids = tokenizer.frame(True)[0]
        self._end_id = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        self.start = StretchState(_begun(first))
        self._states: dict[tuple[StretchState, int], StretchState] = {}

    def step(self, state: StretchState, id_: int) -> StretchState:
        if (state, id_) not in self._states:
            places = self._moves(state).get(id_)
            if places is None:  # It was forced, as the decoder's start is, and leaves the stretch as it was.
                after = StretchState(state.places, state.step + 1, state.pending, state.blanks)
            else:
                token = index_of(self._vocabulary, True, state.pending).tokens.get(id_)
                blanks = (state.blanks + 1) * (places is state.places)
                after = StretchState(places, state.step + 1, token.pending if token else b"", blanks)
            self._states[state, id_] = after
        return self._states[state, id_]

    def after(self, ids: Iterable[int]) -> StretchState:
        state = self.start
        for id_ in ids:
            state = self.step(state, id_)
        return state

    def choices(self, state: StretchState) -> Choices:
        allowed, moves = np.zeros(self._size, dtype=bool), list(self._moves(state))
        allowed[moves] = True
        allowed[self._end_id] = not state.pending and any(None in each for each in _after(state.places, state.step))
        return Choices(allowed, moves)

    def finish(self, text: str) -> tuple[str, Sequence[Note]]:
        return text, ()

    def _moves(self, state: StretchState) -> Moves:
        if state.moves is None:
            state.moves = self._find_moves(state)
        return state.moves

    def _find_moves(self, state: StretchState) -> Moves:
        index, moves = index_of(self._vocabulary, True, state.pending), Moves()
        self._walk(index, state, "", state.places, moves)
        opening = self._opening_ids if state.places is self.start.places else []
        if moves and state.blanks < _BLANKS_IN_A_ROW + len(opening) and not state.pending:
            moves |= dict.fromkeys([*index.spelling(""), *opening], state.places)
        return moves

    def _walk(self, index: TokenIndex, state: StretchState, spelt: str, places: Places, moves: Moves) -> None:
        """Add the tokens that begin with the letters `spelt`, which have led to `places`."""
        branches, is_midway = index.by_letters.node(spelt)[1], state.pending and not spelt
        # Stretches meet at a mark, and most tokens have none.
        if not (is_midway or (spelt and (spelt[-1] + "".join(branches)).isalnum())):
            places = places | self._begun_after(places, state.step)
        by_letter: defaultdict[str, Places] = defaultdict(dict)
        for stretch, start, at in _going_on(places, may_skip=not is_midway):
            text = stretch.extents.text
            if text.letters[at] in branches:
                _add(by_letter[text.letters[at]], stretch, start, at + 1)
            raw = text.bytes.get(at, b"")
            for id_ in (id_ for length in range(1, len(raw)) for id_ in index.spelling(spelt, raw[:length])):
                _add(moves.setdefault(id_, {}), stretch, start, at)
            if at in text.oovs and not (spelt or is_midway):
                end, ids = text.oovs[at]
                for id_ in ids:
                    _add(moves.setdefault(id_, {}), stretch, start, end)
        for letter, reached in by_letter.items():
            if (spelling := index.spelling(spelt + letter)) and (kept := _at_token_ends(reached)):
                moves |= dict.fromkeys(spelling, kept)
            self._walk(index, state, spelt + letter, reached, moves)

    def _begun_after(self, places: Places, step: int) -> Places:
        return _begun(stretch for following in _after(places, step) for stretch in following if stretch)


def whole_places(stretch: TextStretch, starts: dict[int, int]) -> list[Span]:
    """Those at which it may end, in order."""
    ends = ((start, stretch.extents.end_of(start, reached)) for reached, start in starts.items())
    return sorted({(start, end) for start, end in ends if end is not None})


def _after(places: Places, step: int) -> Iterator[Collection[TextStretch | None]]:
    for stretch, starts in places.items():
        if whole := whole_places(stretch, starts):
            yield stretch.following(whole, step)


def _begun(stretches: Iterable[TextStretch]) -> Places:
    return {stretch: {at: at for at in stretch.extents.ends} for stretch in stretches}


def _going_on(places: Places, may_skip: bool) -> Iterator[tuple[TextStretch, int, int]]:
    """Each stretch, its start, and a letter that may come next."""
    for stretch, starts in places.items():
        for reached, start in starts.items():
            reach = stretch.extents.reach(start)
            # Where nothing is written yet, each skip has a place of its own.
            for at in stretch.extents.text.skipping(reached) if may_skip and start < reached else [reached]:
                if at < reach:
                    yield stretch, start, at


def _add(places: Places, stretch: TextStretch, start: int, end: int) -> None:
    """Of the stretches with one end, the last to start stays: it skips least."""
    starts = places.setdefault(stretch, {})
    if len(starts) < _MOST_PLACES or end - start < _LONG:
        starts[end] = max(start, starts.get(end, 0))


def _at_token_ends(places: Places) -> Places:
    kept: Places = {}
    for stretch, starts in places.items():
        extents = stretch.extents
        if (ends := extents.text.token_ends) is None:
            return places
        for end, start in starts.items():
            if end in ends or (extents.are_whole and end in extents.ends[start]):
                _add(kept, stretch, start, end)
    return kept
