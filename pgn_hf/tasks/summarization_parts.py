"""What the model reads of a source in each round of summarizing, and which of the source's sentences that rests on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np
import regex

from ..alignment.citations import citations
from ..alignment.words import Alignment
from ..inference.settings import Settings
from ..notes import Note, note
from ..output import Output
from ..text.prompt import Prompt
from ..text.sentences import parts_that_fit, sentence_spans
from ..text.words import CJK, Span, overlap

_LEAST_SHARE = 0.25
"""A source sentence supports an output sentence if it gave this much of what the one that gave most did."""
_PARAGRAPH_BREAK = regex.compile(r"\s*\n[^\S\n]*\n|\s*\u2029")
_LASTING = ("source_cut", "too_many_oovs", "left_out", "looped")
"""The kinds of note that stay true of a source after the round that got them."""
_CJK = regex.compile(f"[{CJK}]")

Shares = dict[Span, float]
"""How much of a sentence came from each sentence of the source."""


@dataclass(frozen=True)
class Passage:
    """A text for the model, or by it, which stands for the stretch `origin` of `source`."""

    text: str
    source: str
    origin: Span
    sentences: dict[Span, Shares]
    """By their spans in `text`."""
    notes: Sequence[Note] = ()

    @classmethod
    def whole(cls, source: str) -> Self:
        return cls(source, source, (0, len(source)), {span: {span: 1.0} for span in sentence_spans(source)})

    @classmethod
    def joined(cls, passages: Sequence[Self]) -> Self:
        text, sentences, notes = "", dict[Span, Shares](), list[Note]()
        for passage in passages:
            text += " " * bool(text and passage.text and not _CJK.match(text[-1]))
            sentences |= {(len(text) + a, len(text) + b): shares for (a, b), shares in passage.sentences.items()}
            for each in passage.notes:
                span = each["span"] and [len(text) + edge for edge in each["span"]]
                notes.append(note(each["kind"], each["message"], span))
            text += passage.text
        return cls(text, passages[0].source, (passages[0].origin[0], passages[-1].origin[1]), sentences, notes)

    def prompt(self, settings: Settings) -> Prompt:
        """The guards get only the stretch that it stands for, so a round's read the source once between them."""
        return replace(settings.prompt(self.text), original=self.source[slice(*self.origin)])

    def excerpt(self, start: int, end: int) -> Self:
        """A part of its text, which stands for as much of the source as all of it did."""
        inside = {span: shares for span, shares in self.sentences.items() if overlap(span, (start, end))}
        sentences = {(first - start, min(last, end) - start): shares for (first, last), shares in inside.items()}
        return replace(self, text=self.text[start:end], sentences=sentences)

    def summarized(self, output: Output) -> Self:
        """What the model made of this passage."""
        spans, earlier, sentences = sentence_spans(output.text), list(self.sentences.values()), {}
        for span, cited in zip(spans, citations(output.alignment, spans, list(self.sentences)), strict=True):
            shares = defaultdict[Span, float](float)
            for number, score in cited.items():
                for place, share in earlier[number].items():
                    shares[place] += score * share
            sentences[span] = _main(shares)
        lasting = {each["message"]: each for each in self.notes if each["kind"] in _LASTING}
        return replace(self, text=output.text, sentences=sentences, notes=[*lasting.values(), *output.notes])

    def with_full_stop(self) -> Self:
        """That keeps it apart from what will be joined to it."""
        if not self.text[-1:].isalnum():
            return self
        *others, ((start, end), shares) = self.sentences.items()
        text = self.text + ("。" if _CJK.match(self.text[-1]) else ".")
        return replace(self, text=text, sentences={**dict(others), (start, end + 1): shares})

    def support(self) -> list[dict[str, object]]:
        return [
            {"span": list(span), "sources": [list(place) for place in sorted(shares)]}
            for span, shares in self.sentences.items()
        ]

    def alignment(self) -> Alignment:
        """With sentences for words."""
        places = sorted({place for shares in self.sentences.values() for place in shares})
        weights = np.array([[shares.get(place, 0.0) for place in places] for shares in self.sentences.values()])
        return Alignment(self.source, self.text, places, list(self.sentences), weights)


def _main(shares: Shares) -> Shares:
    least = _LEAST_SHARE * max(shares.values(), default=0)
    kept = {place: share for place, share in shares.items() if share >= least}
    return {place: share / sum(kept.values()) for place, share in kept.items()}


@dataclass(frozen=True)
class Splitter:
    """`length` counts a text's tokens, and `room` is how many the model reads beside the rest of its prompt."""

    length: Callable[[str], int]
    room: int

    def parts(self, whole: Passage) -> list[Passage]:
        """All of a source. It is cut between paragraphs, and inside only those that are too long."""
        if self._fits(whole.text):
            return [whole]
        pieces = []
        for sentences in self._paragraphs(whole):
            paragraph = Passage.joined(sentences)
            pieces += [paragraph] if self._fits(paragraph.text) else sentences
        return self.packed(pieces) or [whole]

    def packed(self, pieces: Sequence[Passage], fewest: int = 1) -> list[Passage]:
        """Joined into parts of a like length: a model makes things up to fill the summary of a short last part."""
        # A text's first word can take a token more after a space.
        lengths = [self.length(piece.text) + 1 for piece in pieces]
        ends = [0, *accumulate(lengths)]
        parts, first = [], 0
        for last in range(1, len(pieces) + 1):
            taken, left = ends[last] - ends[first], ends[-1] - ends[first]
            is_full = last < len(pieces) and (
                taken + lengths[last] > self.room or taken >= left / -(-left // self.room)
            )
            if last == len(pieces) or (is_full and last - first >= fewest):
                parts.append(Passage.joined(pieces[first:last]))
                first = last
        return parts

    def _fits(self, text: str) -> bool:
        return self.length(text) <= self.room

    def _paragraphs(self, whole: Passage) -> Iterator[list[Passage]]:
        sentences: list[Passage] = []
        for span in whole.sentences:
            for start, end in parts_that_fit(whole.text, span, self._fits):
                text = " ".join(whole.text[start:end].split())
                sentences.append(Passage(text, whole.source, (start, end), {(0, len(text)): {span: 1.0}}))
            if _PARAGRAPH_BREAK.match(whole.text, span[1]):
                yield sentences
                sentences = []
        if sentences:
            yield sentences
