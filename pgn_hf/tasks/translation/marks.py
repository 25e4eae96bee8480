"""Puts each paired mark around the words that its own became. The marks nest as they did in the source."""

from collections.abc import Sequence

from ...notes import note
from .cells import edges
from .draft import Draft, Word
from .sentence import Cell, Pair

_MUST, _NEVER = 1e6, -1e12


def with_marks(draft: Draft) -> list[Cell]:
    return _cells(_place(draft, draft.words, draft.sentence.pairs, (0, len(draft.sentence.text))))


def _cells(words: Sequence[Word]) -> list[Cell]:
    """Without the space before the first."""
    return [cell for word in words for cell in (word.gap, *word.cells())][1:]


def _place(draft: Draft, words: Sequence[Word], pairs: Sequence[Pair], around: tuple[int, int]) -> list[Word]:
    """These words, with those of each pair joined into one. `around` is the source's span of them all."""
    words, text = list(words), draft.sentence.text
    # A mark with anchors has the least choice.
    for pair in sorted(pairs, key=lambda pair: not pair.anchors):
        start, end = pair.span
        has_all = not any(map(str.isalnum, text[around[0] : start] + text[end : around[1]]))
        wanted = [word for word in words if word.text.isalnum()] if has_all else []
        wanted += draft.projected(pair.span)
        first, last = _best_run([_worth(draft, word, pair, wanted) for word in words]) if start < end else (0, 0)
        if first == last:  # It holds nothing, or no word is free.
            first = last = int(bool(words) and words[0].anchor == 0)
        inner = _place(draft, words[first:last], pair.children, pair.span)
        content: list[Cell] = [*filter(None, [pair.opening]), *_cells(inner), *filter(None, [pair.closing])]
        if start < end and not (pair.anchors or any(word in wanted for word in words[first:last])):
            opening, closing = edges(note("misplaced", f"Found no sure place for the tags around {text[start:end]!r}."))
            content = [opening, *content, closing]
        anchor = 0 if 0 in pair.anchors else -1
        words[first:last] = [Word(inner[0].gap if inner else "", "", (0, 0), anchor, content)]
    return words


def _worth(draft: Draft, word: Word, pair: Pair, wanted: Sequence[Word]) -> float:
    if word.anchor is not None:
        # What another mark has taken is an anchor too, with no span.
        is_own = word.anchor in pair.anchors and not (word.anchor == 0 and word.content)
        return _MUST if is_own else _NEVER
    if word in wanted:
        return 1
    # If none is wanted, the best is the word that stands about where the source's did.
    distance = abs(word.span[0] / len(draft.text) - pair.span[0] / len(draft.sentence.text))
    return -(0.5 + distance / 10) if word.text.isalnum() else -0.7 if not wanted else -0.1


def _best_run(worths: Sequence[float]) -> tuple[int, int]:
    """The run with the largest sum. It is empty only where nothing may be taken."""
    best, run = _NEVER / 2, (0, 0)
    total, first = 0.0, 0
    for at, worth in enumerate(worths):
        total, first = (total + worth, first) if total > 0 else (worth, at)
        if total > best:
            best, run = total, (first, at + 1)
    return run
