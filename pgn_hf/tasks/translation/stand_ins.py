"""Gives a translation its source's skeleton: each kept stretch once, whatever the model wrote, and no other syntax."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from ...documents.units import OBJECT
from ...notes import note
from .kept import STAND_IN, Keeper
from .revision import Revision, TargetWord
from .sentence import IS_WORD_CHARACTER, Sentence, TagPair
from .syntax import CLOSED, SIGN, compiled, syntax_spans

_COUNT = compiled(
    r"#|%[^%]*[diu]|%L?n|\{\w+,\s*number\b.*|[%${(:\s]+(?:n|(?:\w+_)?(?:count|num|number|total)(?:_\w+|er)?)[)}\s]*s?"
)
"""Placeholders that are seen to stand for a number."""
_SIGN = compiled(SIGN)
_SHORTENED = compiled(r"-\p{Ll}{3,}")
"""As in `Dateiname und -pfad`."""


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
            kept = sentence.kept[word.anchor - 1]
            word.text, word.content = kept.text, [kept]
    for count, word in list(pairwise(revision.words)):
        # The model takes a stand-in for a name, and in German joins a name to its noun: `X1-Dateien`.
        if word.text == "-" and not word.gap and _COUNT.fullmatch(count.text) and "-" not in sentence.text:
            revision.remove(word, leave_gap=True)
    for previous, word in pairwise(revision.words):
        _space(sentence, previous, word)
        if word.text == "%" and word.content is None and sentence.has_printf and "%" not in sentence.text:
            word.text = "％"
    while words := _false_syntax(revision, keeper):
        following = revision.words[revision.words.index(words[0]) + 1]
        if words[0].text in ".,:;!?" and following.text and not following.gap:
            following.gap = " "
            continue
        removed = "".join(word.text for word in words)
        revision.add_note(note("repaired", f"Removed {removed!r}, which would have read as syntax."), words)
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
    """Unnamed placeholders keep their order, as does syntax that may open or close something.

    So do all, where another order would take one out of its tags.
    """
    sentence = revision.sentence
    words = [word for word in revision.words[1:-1] if word.anchor]
    written = [word.anchor or 0 for word in words]
    ordered = [
        number
        for number, (kept, (start, end)) in enumerate(zip(sentence.kept, sentence.stand_ins, strict=True), 1)
        if kept.keeps_its_order or not sentence.added_spaces.isdisjoint((start - 1, end))
    ]
    waiting = iter(ordered)
    order = [next(waiting) if number in ordered else number for number in written]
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
    for own, side, other in (previous, 1, word), (word, 0, previous):
        if not (own.anchor and own.text and other.text):
            continue
        # Chinese needs no space, but would lengthen a name or an address.
        if other.anchor or IS_WORD_CHARACTER(other.text) or (other.text.isalpha() and _is_open(own.text, side)):
            edge = sentence.stand_ins[own.anchor - 1][side]
            word.gap = "" if edge - 1 + side in sentence.added_spaces else " "
            if word.gap:
                return


def _is_open(text: str, side: int) -> bool:
    end = text[-side]
    return not CLOSED.fullmatch(text) and end.isascii() and (end in "`_/" or (side == 1 and end.isalnum()))


def _false_syntax(revision: Revision, keeper: Keeper) -> list[TargetWord]:
    """The model's words that must go so that they make no syntax, and lengthen none."""
    texts = [word.gap + (OBJECT if word.anchor and _is_whole(word.text) else word.text) for word in revision.words]
    text, ends = "".join(texts), list(accumulate(map(len, texts)))
    for start, end in (*syntax_spans(text), *keeper.spans(text)):
        found, touched = text[start:end], revision.words[bisect_right(ends, start) : bisect_left(ends, end) + 1]
        own = [word for word in touched if word.anchor is None and word.content is None]
        if not own or found in revision.sentence.text or _SHORTENED.fullmatch(found):
            continue
        # Prose may rightly stand between two kept halves, as in `[` and `](%s)`.
        signs = [word for word in own if not word.text.isalnum() and (" " not in found or _SIGN.match(word.text))]
        if signs or own == touched:
            return signs[:1] or own
    return []


def _is_whole(text: str) -> bool:
    """Whether no word can lengthen it."""
    return text.endswith(tuple("()[]{}`")) or any(found.end() == len(text) for found in CLOSED.finditer(text))
