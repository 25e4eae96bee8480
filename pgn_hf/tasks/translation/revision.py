"""What the model wrote for a sentence, as a list of words that can be repaired one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...alignment.words import Alignment
from ...notes import Note
from ...text.words import Span, word_spans
from .cells import edges
from .kept import STAND_IN
from .sentence import Cell, Sentence

_CLOSING = set(".,;:!?)。，！？")


@dataclass(eq=False)
class TargetWord:
    """`gap` is the space before it, and `span` is where the model wrote it. A placed mark becomes one word."""

    gap: str
    text: str
    span: Span
    anchor: int | None = None
    """Its number as one of the sentence's anchors: the start, a stand-in or the end."""
    content: list[Cell] | None = None
    """What comes out, if not `text`."""
    before: list[Cell] = field(default_factory=list)
    after: list[Cell] = field(default_factory=list)

    def cells(self) -> list[Cell]:
        return [*self.before, *([self.text] if self.content is None else self.content), *self.after]


class Revision:
    """`words` starts and ends with an empty anchor. `alignment` is there if a repair or a mark needs it."""

    def __init__(self, sentence: Sentence, text: str, alignment: Alignment | None) -> None:
        self.sentence, self.text, self.alignment = sentence, text, alignment
        spans = list(_spans(text))
        gaps = (text[end:start] for (_, end), (start, _) in pairwise([(0, 0), *spans]))
        # A line break of the model's own would add a line to the user's text.
        written = [
            TargetWord(" " if gap else "", text[slice(*span)], span) for gap, span in zip(gaps, spans, strict=True)
        ]
        self.words = [
            TargetWord("", "", (0, 0), 0),
            *written,
            TargetWord("", "", (len(text),) * 2, len(sentence.kept) + 1),
        ]

    def projected(self, source_span: Span) -> list[TargetWord]:
        """The words that a span of the source became."""
        span = self.alignment.project(source_span) if self.alignment else None
        return self.within(span) if span else []

    def within(self, span: Sequence[int]) -> list[TargetWord]:
        return [word for word in self.words if word.span[0] < span[1] and span[0] < word.span[1]]

    def insert(self, word: TargetWord, source_span: Span) -> None:
        """Add a word that the model left out, after what became of the word before it in the source."""
        before = reversed(word_spans(self.sentence.text, end=source_span[0]))
        neighbours = next(filter(None, map(self.projected, before)), self.words[:1])
        at = self.words.index(neighbours[-1]) + 1
        is_last = source_span[1] == len(self.sentence.text)
        if at == len(self.words) - 1 and self.words[at - 1].text in _CLOSING and not is_last:
            at -= 1  # It stays before the full stop.
        word.gap, word.span = " " * (at > 1), (self.words[at - 1].span[1],) * 2
        if at == 1 and len(self.words) > 2:
            self.words[1].gap = " "
        self.words.insert(at, word)

    def replace(self, old: Sequence[TargetWord], word: TargetWord) -> None:
        """Put one word in place of a run of them, and inside their notes."""
        word.gap, word.span = old[0].gap, (old[0].span[0], old[-1].span[1])
        word.before = [edge for each in old for edge in each.before]
        word.after = [edge for each in old for edge in each.after]
        at = self.words.index(old[0])
        self.words[at : at + len(old)] = [word]

    def remove(self, word: TargetWord, leave_gap: bool = False) -> None:
        at = self.words.index(word)
        previous, following = self.words[at - 1], self.words[at + 1]
        if leave_gap or following.gap or following.text not in _CLOSING:
            following.gap = " " * (1 < at < len(self.words) - 2)
        previous.after += [*word.before, *word.after]
        del self.words[at]

    def add_note(self, note: Note, words: Sequence[TargetWord] = ()) -> None:
        """Its span will cover these words, or else the whole sentence."""
        opening, closing = edges(note)
        first, *_, last = [*words, words[-1]] if words else self.words
        first.before.insert(0, opening)
        last.after.append(closing)


def _spans(text: str) -> Iterator[Span]:
    """Those of its words. A stand-in is one, even inside another."""
    done = 0
    for start, end in [*(found.span() for found in STAND_IN.finditer(text)), (len(text), len(text))]:
        yield from ((done + first, done + last) for first, last in word_spans(text[done:start]))
        if end > start:
            yield start, end
        done = end
