"""Finds where a text starts to say the same thing over and over."""

from collections import Counter

import regex

from .words import word_spans

_TOO_OFTEN = {3: 4, 5: 3, 8: 2}
"""By the number of words in a run, how often it comes only in a loop, unless the source has it as often."""
_STUTTER = regex.compile(r"(\S{1,6}? ?)\1{9,}")
_COUNTED = regex.compile(r"[\p{L}\p{N}\p{Sentence_Terminal}]")
"""Other marks lay a text out, and come again in each row of a list or a table."""
_LEAD = regex.compile(r"(?rm)^[^\w\n]*\d{0,3}[^\w\n]*|(?<=\s)[^\w\s]*|")
"""A bullet, a number or an opening mark, which goes with the word after it."""


def loop_start(text: str, source: str) -> int | None:
    """Where the first repeat of its loop begins, or None if it has no loop."""
    starts = [found.end(1) for found in _STUTTER.finditer(text) if not (found[0] in source or _is_rule(found))]
    for length, limit in _TOO_OFTEN.items():
        runs = _runs(text, length)
        if often := {run: count for run, count in Counter(run for run, _ in runs).items() if count >= limit}:
            known = Counter(run for run, _ in _runs(source, length) if run in often)
            first = dict(reversed(runs))
            starts += [start for run, start in runs if often.get(run, 0) > known[run] and start > first[run]]
    return _LEAD.match(text, 0, min(starts)).start() if starts else None


def _is_rule(stutter: regex.Match[str]) -> bool:
    """A line of dashes, as under a table's head, has words after it."""
    return not _COUNTED.search(stutter[0]) and bool(_COUNTED.search(stutter.string, stutter.end()))


def _runs(text: str, length: int) -> list[tuple[tuple[str, ...], int]]:
    """Each run of so many words, and where it starts."""
    spans = [span for span in word_spans(text) if _COUNTED.search(text, *span)]
    words = [text[start:end].casefold() for start, end in spans]
    return [(tuple(words[at : at + length]), spans[at][0]) for at in range(len(words) - length + 1)]
