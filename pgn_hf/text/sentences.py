"""Cuts a text into sentences, and a long stretch into parts that a model can read. Spans leave out outer spaces."""

from bisect import bisect
from collections.abc import Callable, Iterator
from itertools import pairwise

import regex
import sentencex

from .words import Span, stripped

_QUOTE_OR_BRACKET = regex.compile(r"""[\p{Ps}\p{Pe}\p{Pi}"”»]|(?<!\w)['’]|['’](?!\w)""")
_CLOSING = regex.compile(r"""(?:[\p{Pe}\p{Pf}]|["'“](?!\w))*""")
# No sentence starts inside `"Stop!" she said`, `torch.Tensor`, `am 3. Oktober` or `1. Open the lid`.
_NO_START = regex.compile(
    r"""(?<=[\p{Pe}\p{Pf}"'“]\s*)\p{Ll}|(?<=[a-z]\.)[A-Za-z]|(?<=\b(?i:[ai]m|vom|zum|de[mnrs]) \d\d?\. )"""
)
_NUMBERING = regex.compile(r"[#*_ ]*\p{N}+(?:\.\p{N}+)*\.")
_PARAGRAPH, _LINE = regex.compile(r"(?m)(?:^.*\S.*\n?)+"), regex.compile(r".+")
# A line is wrapped if it fills so much of a column of such a width, with the next line's first word.
_FULL_LINE, _NARROWEST_COLUMN, _WIDEST_COLUMN, _LONG_WORD = 0.85, 36, 160, 15
# Where to cut, from best to worst.
_CUTS = [regex.compile(cut) for cut in (r"[;:]\s|[；：。]|\s[–—-]\s", r",\s|[，、]", r"\s", r"\X")]


def sentence_spans(text: str, language: str | None = None) -> list[Span]:
    """In any script. `language` tells which abbreviations end no sentence."""
    # The library keeps a quotation or a bracket whole, however many sentences it has. So it is shown none.
    found = sentencex.get_sentence_boundaries(language or "en", _QUOTE_OR_BRACKET.sub(" ", text))
    # A sentence ends before the spaces that follow it, some of which stand for such marks.
    ends = [boundary["start_index"] + len(kept) for boundary in found if (kept := boundary["text"].rstrip())]
    spans: list[Span] = []
    for span in pairwise([0, *(_CLOSING.match(text, end).end() for end in ends[:-1]), len(text)]):
        first, last = stripped(text, span)
        if first >= last:
            continue
        if spans and (_NO_START.match(text, first) or _NUMBERING.fullmatch(text, *spans[-1])):
            first = spans.pop()[0]
        spans.append((first, last))
    return spans


def parts_that_fit(text: str, span: Span, fits: Callable[[str], bool]) -> Iterator[Span]:
    """Halve a span until each part fits: between clauses if it can, else between words, else anywhere."""
    start, end = span
    if fits(text[start:end]):
        yield span
        return
    middle, leeway = (start + end) // 2, (end - start) // 3
    for pattern in _CUTS:
        cuts = [found.end() for found in pattern.finditer(text, start, end)]
        if cuts := [cut for cut in cuts if abs(cut - middle) <= leeway and cut < end]:
            cut = min(cuts, key=lambda cut: abs(cut - middle))
            for half in (start, cut), (cut, end):
                yield from parts_that_fit(text, stripped(text, half), fits)
            return
    yield span


def citable_spans(text: str) -> list[Span]:
    """Its sentences, with each heading, row or item of a list by itself, though it has no full stop.

    A run of signs, such as Markdown's `---`, says nothing and is left out.
    """
    breaks = []
    for paragraph in _PARAGRAPH.finditer(text):
        lines = list(_LINE.finditer(text, *paragraph.span()))
        width = max(_NARROWEST_COLUMN, *(len(line[0]) for line in lines))
        for line, following in pairwise(lines):
            word = following[0].split(maxsplit=1)[0]
            is_full = len(line[0]) + min(len(word), _LONG_WORD) >= _FULL_LINE * width and width <= _WIDEST_COLUMN
            if not (word[0].islower() or (is_full and word[0].isalnum())):
                breaks.append(line.end())
    parts = (
        stripped(text, part)
        for start, end in sentence_spans(text)
        for part in pairwise([start, *breaks[bisect(breaks, start) : bisect(breaks, end)], end])
    )
    return [(start, end) for start, end in parts if any(map(str.isalnum, text[start:end]))]
