"""What a word is, in any script, and spans of a text. A span counts code points, as `str` does."""

from collections.abc import Iterable, Sequence

import regex

Span = tuple[int, int]

# modeling/spacing.py has these too, because a checkpoint's code can't import the package. A test keeps them equal.
_CJK_LETTERS = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
UNSPACED = _CJK_LETTERS + r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts that put no spaces between words. Like the three below, it is a part of a pattern."""
CJK = _CJK_LETTERS + r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
"""Those that tokenizers cut into characters, with their punctuation."""
WORD_CHARACTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}{CJK}]]"
"""A letter, digit or mark of a script with spaces. It needs `(?V1)`."""

GAP = "\ufdef"
"""Stands for letters that a tokenizer lacks. Unicode keeps it for a program's internal use."""
LETTER = rf"[{WORD_CHARACTER}{GAP}]"
_WORD = regex.compile(rf"(?V1){LETTER}[{LETTER}\u00ad\u200c\u200d]*|(?=\S)\X")


def word_spans(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """A word is a run of letters and digits, a character of a script without spaces, or any other but a space."""
    return [word.span() for word in _WORD.finditer(text, start, end)]


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def stripped(text: str, span: Span) -> Span:
    """The span without the white space at its ends."""
    part = text[span[0] : span[1]]
    start = span[1] - len(part.lstrip())
    return start, start + len(part.strip())


def extent(spans: Iterable[Sequence[int]]) -> Span:
    """From the first to the last of the spans that aren't empty."""
    edges = [edge for span in spans if span[0] < span[1] for edge in span]
    return min(edges, default=0), max(edges, default=0)


def overlap(one: Sequence[int], other: Sequence[int]) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])


def shifted(spans: Iterable[Sequence[int]], by: int) -> list[Span]:
    return [(start + by, end + by) for start, end in spans]
