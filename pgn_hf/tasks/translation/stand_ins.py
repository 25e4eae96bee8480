"""Puts back what was kept: each once, whatever the model wrote, and nothing else that looks like it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from ...notes import note
from .kept import COUNT, STAND_IN, Keeper
from .revision import Revision, TargetWord
from .sentence import IS_WORD_CHARACTER, Sentence, TagPair

_ESCAPES = {"{": "｛", "}": "｝", "`": "'", "%": "％", "#": "＃", "'": "’"}


def stand_in_errors(source: str, text: str) -> int:
    """How many stand-ins the model has lost, repeated or made up."""
    read, written = (Counter(map(str.upper, STAND_IN.findall(side))) for side in (source, text))
    return (read - written).total() + (written - read).total()


def put_back(revision: Revision, keeper: Keeper) -> None:
    sentence = revision.sentence
    _each_once(revision)
    _order(revision)
    for word in revision.words[1:-1]:
        if word.anchor:
            word.text, word.content = sentence.kept[word.anchor - 1].text, [sentence.kept[word.anchor - 1]]
    for count, word in list(pairwise(revision.words)):
        # The model takes a stand-in for a name, and in German joins a name to its noun: `X1-Dateien`.
        if word.text == "-" and not word.gap and COUNT.fullmatch(count.text) and "-" not in sentence.text:
            revision.remove(word, leave_gap=True)
    for previous, word in pairwise(revision.words):
        _space(sentence, previous, word)
        if previous.content is None:
            previous.text = _escaped(previous.text, sentence, word)
    while words := _false_syntax(revision, keeper):
        removed = "".join(word.text for word in words)
        revision.add_note(note("repaired", f"Removed {removed!r}, which would have read as something to keep."), words)
        for word in words:
            revision.remove(word, leave_gap=True)


def _each_once(revision: Revision) -> None:
    waiting = {str(number): number for number in range(1, len(revision.sentence.kept) + 1)}
    for word in [word for word in revision.words if word.content is None and STAND_IN.fullmatch(word.text)]:
        word.anchor = waiting.pop(word.text[1:], None)
        if word.anchor is None:
            revision.add_note(note("repaired", "Removed a placeholder that the model had repeated or made up."), [word])
            revision.remove(word)
    for number in waiting.values():
        word, kept = TargetWord("", f"X{number}", (0, 0), number), revision.sentence.kept[number - 1]
        revision.insert(word, revision.sentence.stand_ins[number - 1])
        name = "".join(cell for cell in kept.cells if isinstance(cell, str))
        revision.add_note(note("repaired", f"Put back {name!r:.60}, which the model left out."), [word])


def _order(revision: Revision) -> None:
    """Unnamed placeholders keep their order. So do all, where another order would take one out of its tags."""
    sentence = revision.sentence
    words = [word for word in revision.words[1:-1] if word.anchor]
    written = [word.anchor or 0 for word in words]
    unnamed = iter([number for number, kept in enumerate(sentence.kept, 1) if kept.is_unnamed])
    order = [next(unnamed) if sentence.kept[number - 1].is_unnamed else number for number in written]
    if not all(_stay_together([0, *order, len(order) + 1], sentence.pairs)):
        order = sorted(order)
    for word, number in zip(words, order, strict=True):
        word.anchor = number
    if order != written:
        message = "The model changed the order of the placeholders, which must stay. Check that each fits its place."
        revision.add_note(note("misplaced", message), words)


def _stay_together(order: Sequence[int], pairs: Sequence[TagPair]) -> Iterator[bool]:
    for pair in pairs:
        places = [place for place, number in enumerate(order) if number in pair.anchors]
        yield not places or places[-1] - places[0] == len(places) - 1
        yield from _stay_together(order, pair.children)


def _space(sentence: Sentence, previous: TargetWord, word: TargetWord) -> None:
    """A kept stretch touches a word if it did so in the source, as in `{width}px`, and not otherwise."""
    sides = [(previous.anchor, 1, word), (word.anchor, 0, previous)]
    for number, side, other in sides:
        if number and number <= len(sentence.kept) and (other.anchor or IS_WORD_CHARACTER(other.text)) and other.text:
            edge = sentence.stand_ins[number - 1][side]
            word.gap = "" if edge - 1 + side in sentence.added_spaces else " "
            if word.gap:
                return


def _escaped(text: str, sentence: Sentence, following: TargetWord) -> str:
    """In an ICU message, an apostrophe is syntax only before other syntax."""
    if len(text) != 1 or text not in sentence.reserved:
        return text
    if text == "'":
        is_quote = following.anchor is not None and not following.gap
        return _ESCAPES[text] if is_quote and "'X" not in sentence.text else text
    return text if text in sentence.text else _ESCAPES[text]


def _false_syntax(revision: Revision, keeper: Keeper) -> list[TargetWord]:
    """The model's words that must go so that they don't make a placeholder or a link, or lengthen one."""
    text = "".join(word.gap + word.text for word in revision.words)
    ends = list(accumulate(len(word.gap + word.text) for word in revision.words))
    for start, end in keeper.spans(text):
        touched = (
            word for word, at in zip(revision.words, ends, strict=True) if start < at and at - len(word.text) < end
        )
        if own := [word for word in touched if word.anchor is None and word.content is None]:
            return [word for word in own if not word.text.isalnum()][:1] or own
    return []
