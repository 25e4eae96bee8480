"""Puts each paired mark around the words that its own became. The marks nest as they did in the source."""

from collections.abc import Sequence

from ...notes import note
from ...text.words import Span
from .cells import edges
from .revision import Revision, TargetWord
from .sentence import Cell, TagPair

_REQUIRED, _FORBIDDEN = 1e6, -1e12


def with_marks(revision: Revision) -> list[Cell]:
    return _cells(_place(revision, revision.words, revision.sentence.pairs, (0, len(revision.sentence.text))))


def _cells(words: Sequence[TargetWord]) -> list[Cell]:
    """Without the space before the first."""
    return [cell for word in words for cell in (word.gap, *word.cells())][1:]


def _place(revision: Revision, words: Sequence[TargetWord], pairs: Sequence[TagPair], around: Span) -> list[TargetWord]:
    """These words, with those of each pair joined into one. `around` is the source's span of them all."""
    words, text = list(words), revision.sentence.text
    # A mark with anchors has the least choice.
    for pair in sorted(pairs, key=lambda pair: not pair.anchors):
        start, end = pair.span
        has_all = not any(map(str.isalnum, text[around[0] : start] + text[end : around[1]]))
        wanted = [word for word in words if word.text.isalnum()] if has_all else []
        wanted += revision.projected(pair.span)
        first, last = _best_run([_score(revision, word, pair, wanted) for word in words]) if start < end else (0, 0)
        if first == last:  # It holds nothing, or no word is free.
            first = last = int(bool(words) and words[0].anchor == 0)
        inner = _place(revision, words[first:last], pair.children, pair.span)
        content: list[Cell] = [*filter(None, [pair.opening]), *_cells(inner), *filter(None, [pair.closing])]
        if start < end and not (pair.anchors or any(word in wanted for word in words[first:last])):
            opening, closing = edges(note("misplaced", f"Found no sure place for the tags around {text[start:end]!r}."))
            content = [opening, *content, closing]
        anchor = 0 if 0 in pair.anchors else -1
        gap = inner[0].gap if inner else ""
        if pair.opening and {"`", "_"}.intersection(pair.opening.spelling):  # These count only beside no letter.
            gap = gap or " " * (first > 0 and words[first - 1].text.isalnum())
            for following in words[last : last + 1]:
                following.gap = following.gap or " " * following.text.isalnum()
        words[first:last] = [TargetWord(gap, "", (0, 0), anchor, content)]
    return words


def _score(revision: Revision, word: TargetWord, pair: TagPair, wanted: Sequence[TargetWord]) -> float:
    if word.anchor is not None:
        # What another mark has taken is an anchor too, with no span.
        is_own = word.anchor in pair.anchors and not (word.anchor == 0 and word.content)
        return _REQUIRED if is_own else _FORBIDDEN
    if word in wanted:
        return 1
    # If none is wanted, the best is the word that stands about where the source's did.
    distance = abs(word.span[0] / len(revision.text) - pair.span[0] / len(revision.sentence.text))
    return -(0.5 + distance / 10) if word.text.isalnum() else -0.7 if not wanted else -0.1


def _best_run(scores: Sequence[float]) -> tuple[int, int]:
    """The run with the largest sum. It is empty only where nothing may be taken."""
    best, run = _FORBIDDEN / 2, (0, 0)
    total, first = 0.0, 0
    for at, score in enumerate(scores):
        total, first = (total + score, first) if total > 0 else (score, at)
        if total > best:
            best, run = total, (first, at + 1)
    return run
