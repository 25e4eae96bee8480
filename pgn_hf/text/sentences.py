"""Cuts a text into sentences, and a long stretch into parts that a model can read. Spans leave out outer spaces."""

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
_NUMBERING = regex.compile(r"\p{N}+(?:\.\p{N}+)*\.")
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
