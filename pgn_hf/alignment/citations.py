"""Which sentences of a source each sentence of an output rests on. Nothing here knows a model."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ..text.frequencies import frequency, guess_language
from ..text.words import Span, overlap
from .words import Alignment

_STEM = 4
"""Words that begin with so many equal letters are twins."""
_COMMONEST, _RAREST = 1e-2, 1e-6
"""Between these frequencies, a word counts the more the rarer it is."""
_LEAST_ON_TWINS, _LEAST_ON_ONE_WORD = 0.08, 0.25
"""A sentence rests on the source if its words look at their twins, or, as a translation's do, each at some one word."""
_LEAST_SHARE_OF_BEST = 1 / 3


def citations(alignment: Alignment, sentences: Sequence[Span], places: Sequence[Span]) -> list[dict[int, float]]:
    """For each of the output's `sentences`, the numbers of the source's `places` that it rests on, best first.

    Each has a score from 0 to 1. `places` are in order, and don't overlap.
    """
    if not (places and alignment.source_words):
        return [{} for _ in sentences]
    read = [alignment.source[start:end].casefold() for start, end in alignment.source_words]
    written = [alignment.output[start:end].casefold() for start, end in alignment.output_words]
    # Punctuation soaks up idle attention.
    are_words = np.array([word[0].isalnum() for word in read])
    attention = alignment.attention * are_words
    are_twins = np.array([word[:_STEM] for word in written], str)[:, None] == np.array([word[:_STEM] for word in read])
    are_twins &= are_words
    starts = np.array([start for start, _ in alignment.source_words])
    of_word = np.searchsorted([end for _, end in places], starts, side="right").clip(max=len(places) - 1)
    in_place = csr_array((np.ones(len(read)), (range(len(read)), of_word)), shape=(len(read), len(places)))
    # No head foresees a sentence's first word, or one in another form. But the next word then looks just past its twin.
    hindsight = np.zeros_like(attention)
    hindsight[:-1, :-1] = alignment.attention[1:, 1:]
    on_twins = np.maximum(attention, hindsight) * are_twins
    # The root lets many faint matches outweigh one strong one.
    by_place = (attention @ in_place + 2 * np.sqrt((on_twins @ in_place).clip(max=1))) / 3
    language = guess_language(alignment.output) or guess_language(alignment.source)
    rarities = np.array([_rarity(word, language) for word in written])
    # A word that many sentences have, such as the source's topic, doesn't tell them apart.
    spread = np.sqrt(np.count_nonzero(are_twins @ in_place, axis=1).clip(min=1))
    on_any_twin, on_one_word = np.sqrt(on_twins.sum(1)), attention.max(1)

    found = []
    for sentence in sentences:
        weights = _shares(rarities * [overlap(word, sentence) for word in alignment.output_words])
        rests = weights @ on_any_twin >= _LEAST_ON_TWINS or weights @ on_one_word >= _LEAST_ON_ONE_WORD
        scores = _shares(weights / spread) @ by_place
        best = np.flatnonzero(rests & (scores >= _LEAST_SHARE_OF_BEST * scores.max()))
        found.append({int(place): float(scores[place]) for place in sorted(best, key=lambda place: -scores[place])})
    return found


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum() or 1)


def _rarity(word: str, language: str | None) -> float:
    if not word[0].isalnum():
        return 0
    listed = frequency(word, language, "small") if language else 0
    return max(math.log10(_COMMONEST / max(listed, _RAREST)), 0.01)
