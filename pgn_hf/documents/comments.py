"""Carries the comments that people wrote in a translated locale file over to its next version."""

import re
from collections.abc import Iterator, Sequence

from .fingerprints import checksum
from .units import Span

_HASH = re.compile(r"(?<!\S)#.*")
_COMMENTS = {"yaml": _HASH, "properties": _HASH, "android": re.compile(r"<!--.*?-->", re.DOTALL)}


def comments(format: str, text: str, gaps: Sequence[Span]) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with the index of its gap between messages."""
    for index, gap in enumerate(gaps if format in _COMMENTS else ()):
        yield from ((index, comment) for comment in _COMMENTS[format].finditer(text, *gap))


def comment_checksum(comment: re.Match[str]) -> str:
    return checksum(" ".join(comment[0].split()))[:6]


def with_comment(gap: str, comment: str, newline: str, is_first: bool) -> str | None:
    """On a line of its own, before the key that the gap ends in. None if that key starts no line."""
    is_xml = comment.startswith("<")
    start = gap.rfind(newline, 0, gap.rfind("<") if is_xml else len(gap))
    if start < 0 and (is_xml or not is_first):
        return None
    start = start + len(newline) if start >= 0 else gap.startswith("\ufeff")
    indent = gap[start : len(gap) - len(gap[start:].lstrip(" \t"))]
    return gap[:start] + indent + comment.replace("\n", newline) + newline + gap[start:]
