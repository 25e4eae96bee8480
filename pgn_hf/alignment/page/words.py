"""An output as the page shows it: its words, the kind of each, and the places that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...notes import Note
from ...text.words import Span
from ..trace import Step
from ..words import Alignment

COPIED_FROM = 0.5
"""The mean `copy_share` of its tokens from which a word counts as copied."""

_MOST_PLACES = 3
_LEAST_WEIGHT, _LEAST_SHARE_OF_BEST = 0.01, 0.2


@dataclass
class Word:
    """What lights up together. A token that wrote nothing, such as `</s>`, is a word of the kind "silent"."""

    start: int
    end: int
    kind: str = "silent"
    steps: list[Step] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    """Of the alignment's weights. There are several where one token wrote several words."""
    places: dict[Span, float] = field(default_factory=dict)
    notes: list[int] = field(default_factory=list)
    """The positions of the notes about it."""


def words_of(alignment: Alignment, trace: Sequence[Step], notes: Sequence[Note]) -> list[Word]:
    words = _grouped(alignment.output_words, trace)
    for word in words:
        are_twins = []
        for row in word.rows:
            places = _places(alignment, row)
            word.places |= {span: max(weight, word.places.get(span, 0)) for span, weight in places.items()}
            text = alignment.output[slice(*alignment.output_words[row])].casefold()
            are_twins.append(any(alignment.source[slice(*span)].casefold() == text for span in places))
        word.notes = _notes_on(word, notes)
        if word.start < word.end:
            word.kind = _kind(word, notes, is_same=bool(are_twins) and all(are_twins))
    return words


def sentences_of(alignment: Alignment, notes: Sequence[Note]) -> list[Word]:
    """Each sentence lights up as one, with all of its support."""
    sentences = [Word(*span, kind="sentence") for span in alignment.output_words]
    for sentence, weights in zip(sentences, alignment.weights, strict=True):
        sentence.places = {alignment.source_words[column]: float(weights[column]) for column in weights.nonzero()[0]}
        sentence.notes = _notes_on(sentence, notes)
    return sentences


def _notes_on(word: Word, notes: Sequence[Note]) -> list[int]:
    return [
        at for at, note in enumerate(notes) if (span := note["span"]) and span[0] < word.end and word.start < span[1]
    ]


def _grouped(spans: Sequence[Span], trace: Sequence[Step]) -> list[Word]:
    """Words and tokens that overlap become one. A token that is only a space is left out."""
    parts = [Word(*span, rows=[row]) for row, span in enumerate(spans)]
    parts += [
        Word(step["span"][0], step["span"][1], steps=[step]) for step in trace if step["text"] or step["token"].strip()
    ]
    words: list[Word] = []
    for part in sorted(parts, key=lambda part: (part.start, part.end)):
        if words and part.start < (last := words[-1]).end:
            last.end = max(last.end, part.end)
            last.steps += part.steps
            last.rows += part.rows
        else:
            words.append(part)
    return words


def _places(alignment: Alignment, row: int) -> dict[Span, float]:
    weights = alignment.weights[row]
    least = max(_LEAST_WEIGHT, _LEAST_SHARE_OF_BEST * weights.max(initial=0))
    heaviest = sorted((weights >= least).nonzero()[0], key=lambda column: -weights[column])[:_MOST_PLACES]
    return {alignment.source_words[column]: float(weights[column]) for column in heaviest}


def _kind(word: Word, notes: Sequence[Note], is_same: bool) -> str:
    if any(notes[at]["kind"] == "repaired" for at in word.notes):
        return "restored"
    shares = [step["copy_share"] for step in word.steps]
    # Only the head can write an OOV, however much of the word around it was generated.
    if any(step["oov"] for step in word.steps) or (shares and sum(shares) / len(shares) >= COPIED_FROM):
        return "copied"
    return "same" if is_same else "new"
