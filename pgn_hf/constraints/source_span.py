"""Holds an output to one stretch of its source, from the start of a word to the end of one.

Source and tokens are compared as letters: without case, white space and compatibility forms. So a stretch can be
written with any tokens that spell it, not only with those that the source was read as.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..notes import Note
from ..text.folding import letters
from .protocol import Choices, Report
from .token_index import TokenIndex, index_of
from .token_text import vocabulary_of

Span = tuple[int, int]
_BLANKS_IN_A_ROW = 2
"""Tokens that add no letter, such as a bare space. Without a limit, a model could write nothing else."""
_SKIPS_IN_A_ROW = 4


class SpanState(NamedTuple):
    places: frozenset[Span]
    """Each stretch of the source's letters that the output spells so far."""
    pending: bytes = b""
    """The bytes of a character that is not yet whole."""
    blanks: int = 0


class SourceSpan:
    """`words` are the spans of the source's words. A model may skip the letters that it can't spell.

    `refusal` is what the model writes when it finds nothing. Its first token is kept from starting some other word.
    """

    def __init__(
        self, tokenizer: PointerGeneratorTokenizer, source: str, oovs: list[str], words: Sequence[Span], refusal: str
    ) -> None:
        self._vocabulary = vocabulary_of(tokenizer)
        self._size = tokenizer.first_oov_id + len(oovs) + 1
        self._opening_ids = tokenizer.frame(True)[0]
        self._end_id = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id

        self._letters = letters(source)
        before = [0, *accumulate(len(letters(character)) for character in source)]
        self._owners = [at for at in range(len(source)) for _ in range(before[at], before[at + 1])]
        self._bytes = {before[at]: each.encode() for at, each in enumerate(source) if not each.isspace()}
        finder = tokenizer.finder
        tokens, refusing = finder.tokens([source, refusal], target=False)
        pieces = finder.with_oovs(source, tokens, tokenizer.split_oovs, finder.control_ids)
        unk_id: int = tokenizer.unk_token_id
        slots = {oov: id_ for id_, oov in enumerate(oovs, tokenizer.first_oov_id)}
        # By its first letter, where each OOV ends and the ids that write it.
        self._oovs = {
            before[start]: (before[end], {slots.get(source[start:end], unk_id), unk_id})
            for id_, start, end in pieces
            if id_ is None
        }
        # Greedy search would turn `un`, of `unanswerable`, into the source's `under`.
        self._false_starts = {piece.id for piece in refusing[:1]} - {piece.id for piece in tokens} - {unk_id}
        # A whole word can't be the start of another: `in` may be a token where the rest of `inside` is none.
        self._token_ends = {before[piece.end] for piece in pieces} if finder.joiner.tokens_are_text else None

        self._word_ends = {before[end] for _, end in words}
        starts = {at for start, _ in words for at in self._skipping(before[start])}
        self.start = SpanState(frozenset((at, at) for at in starts))
        self._known_moves: dict[SpanState, dict[int, SpanState]] = {}

    def step(self, state: SpanState, id_: int) -> SpanState:
        # Any other token was forced, as the decoder's start is, and leaves the stretch as it was.
        return self._moves(state).get(id_, state)

    def choices(self, state: SpanState) -> Choices:
        allowed, moves = np.zeros(self._size, dtype=bool), list(self._moves(state))
        allowed[moves] = True
        allowed[self._end_id] = not state.pending and any(map(self._is_whole, state.places))
        return Choices(allowed, moves)

    def finish(self, text: str) -> tuple[str, Sequence[Note]]:
        return text, ()

    def report(self, text: str) -> Report:
        """The text lacks each `<unk>`, so only the ids tell where an output stands."""
        return Report(fields={"spans_of": self.spans})

    def spans(self, ids: Sequence[int]) -> list[Span]:
        """The stretches of the source that `ids` spell, in order. One that was cut short can end inside a word."""
        state = self.start
        for id_ in ids:
            state = self.step(state, id_)
        places = list(filter(self._is_whole, state.places)) or state.places
        ends = ((start, end + bool(state.pending)) for start, end in places)
        return sorted({(self._owners[start], self._owners[end - 1] + 1) for start, end in ends if start < end})

    def _is_whole(self, place: Span) -> bool:
        return place[0] < place[1] and not self._word_ends.isdisjoint(self._skipping(place[1]))

    def _skipping(self, at: int) -> Iterator[int]:
        """This place, and those after it that leave out only OOVs and accents."""
        yield at
        for _ in range(_SKIPS_IN_A_ROW):
            if at in self._oovs:
                at = self._oovs[at][0]
            elif at < len(self._letters) and unicodedata.combining(self._letters[at]):
                at += 1
            else:
                return
            yield at

    def _moves(self, state: SpanState) -> dict[int, SpanState]:
        if state not in self._known_moves:
            self._known_moves[state] = self._find_moves(state)
        return self._known_moves[state]

    def _find_moves(self, state: SpanState) -> dict[int, SpanState]:
        index = index_of(self._vocabulary, True, state.pending)
        starts: defaultdict[tuple[int, bytes], dict[int, int]] = defaultdict(dict)
        # Of the stretches with one end, the last to start stays: it skips least.
        for start, reached in sorted(state.places):
            # Where nothing is written yet, each skip has a place of its own.
            for at in self._skipping(reached) if start < reached and not state.pending else [reached]:
                for id_, pending, end in self._spellings(index, at):
                    starts[id_, pending][end] = start
                if at in self._oovs and not state.pending:
                    end, ids = self._oovs[at]
                    for id_ in ids:
                        starts[id_, b""][end] = start
        is_empty = not state.pending and state.places == self.start.places
        moves = {
            id_: SpanState(frozenset((start, end) for end, start in found.items()), pending)
            for (id_, pending), found in starts.items()
            if not (is_empty and id_ in self._false_starts)
        }
        opening = self._opening_ids if is_empty else []
        if state.blanks < _BLANKS_IN_A_ROW + len(opening) and not state.pending:
            moves |= dict.fromkeys([*index.spelling(""), *opening], state._replace(blanks=state.blanks + 1))
        return moves

    def _spellings(self, tokens: TokenIndex, at: int) -> Iterator[tuple[int, bytes, int]]:
        """The tokens that the source goes on with at a place: each one's id, pending bytes and end."""
        paths = {("", at)}
        while paths:
            for text, end in paths:
                if text and (self._token_ends is None or end in self._token_ends):
                    yield from ((id_, b"", end) for id_ in tokens.spelling(text))
                raw = self._bytes.get(end, b"")
                for part in (raw[:length] for length in range(1, len(raw))):
                    yield from ((id_, part, end) for id_ in tokens.spelling(text, part))
            paths = {
                (text + self._letters[place], place + 1)
                for text, end in paths
                for place in (self._skipping(end) if text else [end])
                if place < len(self._letters) and self._letters[place] in tokens.by_letters.node(text)[1]
            }
