"""Carries the comments that people wrote in a translated locale file over to its next version."""

import re
from collections.abc import Collection, Iterator

from .fingerprints import checksum
from .layouts import Remark
from .units import Document

_COMMENTS = {
    "yaml": re.compile(r"(?<!\S)#.*"),
    "properties": re.compile(r"^[ \t]*[#!].*", re.MULTILINE),
    "android": re.compile(r"<!--.*?-->", re.DOTALL),
}


def comment_checksums(format: str, document: Document) -> set[str]:
    return {_checksum(comment) for _, comment in _comments(format, document)}


def with_comments(
    format: str, parts: list[str], source: Document, target: Document, known: Collection[str]
) -> tuple[str, list[Remark]]:
    """`parts` are the new translation's gaps and blocks. Each of the target's comments that is not `known` joins them.

    One at the end of a message's line stays there, and any other goes before the key that it was before.
    """
    places = {block.key: 2 * at for at, block in reversed(list(enumerate(source.blocks)))}
    parts, remarks = list(parts), []
    for index, comment in _comments(format, target):
        if _checksum(comment) in known:
            continue
        before, text = target.blocks[index - 1] if index else None, comment[0].strip().replace("\n", source.newline)
        if before and before.key in places and "\n" not in target.source[before.end : comment.start()]:
            at = places[before.key] + 2
            if re.match(r"[\r\n]|\Z", parts[at]) and source.newline not in parts[at - 1]:
                parts[at] = f" {text}{parts[at]}"
                continue
        at = places.get(target.blocks[index].key, -1) if index < len(target.blocks) else -1
        gap = _with_line(parts[at], text, source.newline, is_first=at == 0)
        parts[at] = gap or parts[at]
        remarks += [] if gap else [Remark(*comment.span())]
    return "".join(parts), remarks


def _comments(format: str, document: Document) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with the index of the block after it."""
    starts = [0, *(block.end for block in document.blocks)]
    ends = [*(block.start for block in document.blocks), len(document.source)]
    for index, gap in enumerate(zip(starts, ends, strict=True) if format in _COMMENTS else ()):
        yield from ((index, comment) for comment in _COMMENTS[format].finditer(document.source, *gap))


def _checksum(comment: re.Match[str]) -> str:
    return checksum(" ".join(comment[0].split()))[:6]


def _with_line(gap: str, comment: str, newline: str, is_first: bool) -> str | None:
    """On a line of its own, before the key that the gap ends in. None if that key starts no line."""
    is_xml = comment.startswith("<")
    start = gap.rfind(newline, 0, gap.rfind("<") if is_xml else len(gap))
    if start < 0 and (is_xml or not is_first):
        return None
    start = start + len(newline) if start >= 0 else gap.startswith("\ufeff")
    indent = gap[start : len(gap) - len(gap[start:].lstrip(" \t"))]
    return gap[:start] + indent + comment + newline + gap[start:]
