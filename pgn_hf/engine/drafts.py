"""Guesses an output's next tokens from its source, so that greedy decoding can check several in one decoder pass."""

from collections import defaultdict
from collections.abc import Callable
from numbers import Integral

from torch import Tensor
from transformers import PreTrainedModel
from transformers.generation import GenerationMode

from ..modeling.architecture import TappedArchitecture
from ..modeling.generation_settings import GenerationSettings

DRAFT_TOKENS, REPLY_DRAFT_TOKENS = 11, 23
"""With the token before them they make 12 or 24 rows, which oneDNN works through in blocks of 6."""
_FREE_MISSES = 2
_SHORTEST_DRAFT = 2


class Drafter:
    """Guesses how one row goes on: as the source does, after its best match with the last tokens written.

    Some decoders leave padding out when they number a pass's positions. For them, `pad` is in no pass with a draft.
    """

    longest_match = 4

    def __init__(self, source: list[int], length: int, pad: int | None = None, positions: int | None = None) -> None:
        self.source, self.length, self.pad, self.positions = source, length, pad, positions
        self.misses = self.accepted = self.rejections = 0
        self.pointer = [0.0] * len(source)
        """The one that the last token was written with. It decides between equal matches."""
        self.places = defaultdict(list)
        for place, token in enumerate(source[:-1]):
            self.places[token].append(place)

    def draft(self, written: list[int], max_length: int) -> list[int]:
        if written[-1] == self.pad:
            return []
        start, length = self._stretch(written)
        room = min(max_length - 1, self.positions or max_length) - len(written)
        draft = self.source[start : start + max(0, min(length, room))]
        return draft[: draft.index(self.pad)] if self.pad in draft else draft

    def learn(self, drafted: int, accepted: int) -> None:
        self.misses = 0 if accepted else self.misses + 1
        self.accepted += accepted
        self.rejections += accepted < drafted

    def _stretch(self, written: list[int]) -> tuple[int, int]:
        """Where in the source the draft starts, and how long it may be."""
        if len(written) == 1:
            return 0, self.length
        # Where the output doesn't follow the source, as in a translation, long drafts would only cost time.
        wary = min(self.length, max(_SHORTEST_DRAFT, self.length >> max(0, self.misses - _FREE_MISSES)))
        if not (places := self.places.get(written[-1])):
            # The token may stand for the one pointed at, as a word does for the same word with a capital.
            return self.pointer.index(max(self.pointer)) + 1, min(wary, self.length // 2)
        best = max(places, key=lambda place: (self._match(written, place), self.pointer[place]))
        return best + 1, self.length if self._match(written, best) > 1 else wary

    def _match(self, written: list[int], place: int) -> int:
        most = min(self.longest_match, len(written), place + 1)
        return next((n for n in range(1, most) if self.source[place - n] != written[-1 - n]), most)


class ReplyDrafter(Drafter):
    """For a row among others. A run that has lasted so long tends to last as long again, so drafts grow with it.

    `first` is where the prompt's source starts, as a reply that rewrites it does. `forced` gives the tokens that the
    row's constraints leave no choice in.
    """

    longest_match = 32
    boldness = 1.0
    """Drafted tokens for each that has matched."""

    def __init__(
        self, prompt: list[int], first: int, length: int, forced: Callable[[int], list[int]] | None = None
    ) -> None:
        super().__init__(prompt, length)
        self.first, self.forced = first, forced

    def draft(self, written: list[int], max_length: int) -> list[int]:
        forced = self.forced and self.forced(min(self.length, max_length - 1 - len(written)))
        return forced or super().draft(written, max_length)

    def _stretch(self, written: list[int]) -> tuple[int, int]:
        if len(written) == 1:
            return self.first, min(self.length, int(self.boldness * _SHORTEST_DRAFT))
        if not (places := self.places.get(written[-1])):
            return 0, 0
        match, _, best = max((self._match(written, place), self.pointer[place], place) for place in places)
        # Where wrong drafts cost little, a new run is also expected to last as long as the row's earlier ones.
        usual = max(self.boldness - 1, 0) * self.accepted / (self.rejections + 1)
        return best + 1, min(self.length, int(self.boldness * (match - (self.misses > _FREE_MISSES)) + usual))


def draft_length(settings: GenerationSettings) -> int | None:
    length = settings["num_draft_tokens"]
    if length is not None and not (isinstance(length, Integral) and int(length) >= 0):
        raise ValueError(f"num_draft_tokens is {length!r}, but must be a whole number, 0 or more.")
    return None if length is None else int(length)


def drafters_for(model: PreTrainedModel, source_ids: Tensor, settings: GenerationSettings) -> list[Drafter]:
    """One for each source, if the settings ask for drafts and the model and the search can take them."""
    length, architecture = draft_length(settings), model.architecture
    can_take_steps_back = isinstance(architecture, TappedArchitecture) and not architecture.is_recurrent
    if not (length and can_take_steps_back and settings.mode == GenerationMode.GREEDY_SEARCH):
        return []
    pad = settings["pad_token_id"] if architecture.positions_skip_padding else None
    return [Drafter(source, length, pad, model.sizes.target_positions) for source in source_ids.tolist()]
