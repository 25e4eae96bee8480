"""Holds an output to one stretch of its source, from the start of a word to the end of one."""

from collections.abc import Sequence

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.words import Span
from .protocol import Report
from .stretches import Extents, LetterText, Moves, Stretches, StretchState, TextStretch, whole_places


class SourceSpan(Stretches):
    """`words` are the spans of the source's words.

    `refusal` is what the model writes when it finds nothing. Its first token is kept from starting some other word.
    """

    def __init__(
        self, tokenizer: PointerGeneratorTokenizer, source: str, oovs: list[str], words: Sequence[Span], refusal: str
    ) -> None:
        self._source = LetterText(tokenizer, source, oovs)
        super().__init__(tokenizer, oovs, [TextStretch(Extents(self._source, words))])
        (refusing,) = tokenizer.finder.tokens([refusal], target=False)
        # Greedy search would turn `un`, of `unanswerable`, into the source's `under`.
        self._false_starts = {piece.id for piece in refusing[:1]} - self._source.ids - {tokenizer.unk_token_id}

    def report(self, text: str) -> Report:
        """The text lacks each `<unk>`, so only the ids tell where an output stands."""
        return Report(fields={"spans_of": self.spans})

    def spans(self, ids: Sequence[int]) -> list[Span]:
        """The stretches of the source that `ids` spell, in order. One that was cut short can end inside a word."""
        state = self.after(ids)
        ((stretch, starts),) = state.places.items()
        places = [(start, end) for end, start in starts.items()]
        whole = [(start, end) for start, end in places if whole_places(stretch, {end: start})]
        ends = ((start, end + bool(state.pending)) for start, end in whole or places)
        return sorted({self._source.span(start, end) for start, end in ends if start < end})

    def _find_moves(self, state: StretchState) -> Moves:
        moves = super()._find_moves(state)
        if state.places is not self.start.places:
            return moves
        return {id_: to for id_, to in moves.items() if id_ not in self._false_starts or to is state.places}
