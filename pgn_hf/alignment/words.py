"""Which words of a source each word of an output came from. Nothing here knows a model."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from operator import itemgetter
from typing import Self

import numpy as np
from scipy.sparse import csr_array, lil_array

from ..text.words import Span, extent, word_spans

_TWIN_GAIN = 5
"""Attention counts this many times on an equal word. That tells apart the words inside one token, such as a slot."""
_RUN_GAIN = 20
_FAINT_COLUMN, _FAINT_ROW = 0.01, 0.05
"""Added to the sums that weights are divided by, so that stray attention stays faint."""
_MOST_WORDS, _WORDS_A_TOKEN = 4000, 4
"""One unknown token can hold any number. Past both, tokens serve as words, which bounds the memory."""
LEAST_WEIGHT = 0.1
"""Below this, a word did not come from a place."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where the words of `output` came from. A span counts characters, and stands for each word that it touches.

    `weights` is (output words, source words). A row sums to at most 1, and the rest came from no word.
    """

    source: str
    output: str
    source_words: list[Span] = field(repr=False)
    output_words: list[Span] = field(repr=False)
    weights: np.ndarray = field(repr=False)
    is_partial: bool = False
    """Whether a text is longer than the model reads, so that nothing is known of the rest."""
    attention: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)), repr=False)
    """The attention weights that `weights` was made from, word by word."""
    coverage: float = 1.0
    """The mean, over the source's tokens, of the most attention that any token of the output gives each."""

    @classmethod
    def from_tokens(
        cls,
        source: str,
        output: str,
        source_tokens: Sequence[Span],
        output_tokens: Sequence[Span],
        attention: np.ndarray,
    ) -> Self:
        """Sum `attention` (output tokens, source tokens) into words. Those outside the tokens are left out."""
        source_words, in_source = _words_of_tokens(source, source_tokens)
        output_words, in_output = _words_of_tokens(output, output_tokens)
        # A word looks where its tokens do on average, and is looked at as much as its tokens are together.
        by_word = in_output.T @ attention @ in_source / in_output.sum(0).clip(min=1e-9)[:, None]
        written, read = (
            np.array([hash(text[start:end].casefold()) for start, end in words], dtype=np.int64)
            for text, words in ((output, output_words), (source, source_words))
        )
        twins = written[:, None] == read
        weights = np.where(twins, _TWIN_GAIN * by_word, by_word) ** 2
        # Some words draw a little attention from everywhere, so output words first compete for each source word.
        weights /= weights.sum(0) + _FAINT_COLUMN
        weights /= weights.sum(1, keepdims=True) + _FAINT_ROW
        coverage = float((attention.max(0, initial=0) @ in_source).sum() / in_source.sum().clip(min=1))
        weights = _favour_runs(weights, twins)
        return cls(source, output, source_words, output_words, weights, attention=by_word, coverage=coverage)

    def project(self, span: Sequence[int]) -> Span | None:
        """The stretch of the output that a span of the source became, or None if no word came from it."""
        columns = self._in_source(span)
        on_span = self.weights[:, columns].sum(1)
        if on_span.max(initial=0) < LEAST_WEIGHT:
            return None
        # The run of words with the largest sum, where a word with less than half the best weight counts against it.
        sums = np.append(0, (on_span - on_span.max() / 2).cumsum())
        last = (sums - np.minimum.accumulate(sums)).argmax()
        words = self.output_words[sums[:last].argmin() : last]
        asked = self.source_words[columns]
        # Punctuation stands at an end only if it did in the source.
        inner = [word for word in words if self.output[word[0]].isalnum()] or words
        first, final = ((inner if self.source[asked[at][0]].isalnum() else words)[at] for at in (0, -1))
        return first[0], final[1]

    def sources(self, span: Sequence[int]) -> list[Span]:
        """The stretches of the source that a span of the output came from, in the source's order."""
        rows = self.weights[self._in_output(span)]
        least = np.maximum(rows.max(1, keepdims=True, initial=0) / 2, LEAST_WEIGHT)
        edges = np.flatnonzero(np.diff((rows >= least).any(0), prepend=False, append=False))
        return [(self.source_words[first][0], self.source_words[last - 1][1]) for first, last in edges.reshape(-1, 2)]

    def shares(self, output_span: Sequence[int], source_spans: Sequence[Sequence[int]]) -> list[float]:
        """How much of a span of the output came from each span of the source, from 0 to 1."""
        rows = self.weights[self._in_output(output_span)]
        mean = rows.sum(0) / max(len(rows), 1)
        return [float(mean[self._in_source(span)].sum()) for span in source_spans]

    def confidence(self, source_span: Sequence[int], output_span: Sequence[int]) -> float:
        """How sure it is that the one span became the other, from 0 to 1."""
        return self.shares(output_span, [source_span])[0]

    def _in_source(self, span: Sequence[int]) -> slice:
        return self._touched(span, self.source, self.source_words, "source")

    def _in_output(self, span: Sequence[int]) -> slice:
        return self._touched(span, self.output, self.output_words, "output")

    def _touched(self, span: Sequence[int], text: str, words: list[Span], side: str) -> slice:
        is_pair = (
            isinstance(span, Sequence | np.ndarray) and [isinstance(edge, Integral) for edge in span] == [True] * 2
        )
        if not (is_pair and 0 <= span[0] <= span[1] <= len(text)):
            raise ValueError(
                f"{span!r} is not a span of the {side}. Pass (start, end), with 0 <= start <= end <= {len(text)}."
            )
        start, end = span
        if self.is_partial:
            first, last = extent(words)
            if (text[start : min(end, first)] + text[max(start, last) : end]).strip():
                raise ValueError(
                    f"The model read only characters {first} to {last} of the {side}, so it can't align {span!r}. "
                    "Split the text up."
                )
        return _touching(words, start, end)


def _favour_runs(weights: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """The heads look at every `the` of the source. A word came from the one whose neighbours were copied with it."""
    copied = np.pad(twins, 1).astype(weights.dtype)
    favoured = weights * (1 + _RUN_GAIN * (copied[:-2, :-2] + copied[2:, 2:]))
    return favoured * weights.sum(1, keepdims=True) / favoured.sum(1, keepdims=True).clip(min=1e-9)


def _words_of_tokens(text: str, tokens: Sequence[Span]) -> tuple[list[Span], csr_array]:
    """The words that the tokens cover, and the share of each token that lies in each: (tokens, words)."""
    words = word_spans(text, *extent(tokens))
    if len(words) > max(_MOST_WORDS, _WORDS_A_TOKEN * len(tokens)):
        words = sorted({(start, end) for start, end in tokens if text[start:end].strip()})
    shares = lil_array((len(tokens), len(words)), dtype=np.float32)
    for row, (start, end) in enumerate(tokens):
        touched = _touching(words, start, end)
        lengths = np.array([min(end, last) - max(start, first) for first, last in words[touched]])
        shares.rows[row], shares.data[row] = [*range(touched.start, touched.stop)], [*lengths / lengths.sum()]
    return words, shares.tocsr()


def _touching(words: Sequence[Span], start: int, end: int) -> slice:
    at = bisect_right(words, start, key=itemgetter(1))
    return slice(at, bisect_left(words, end, key=itemgetter(0)) if start < end else at)
