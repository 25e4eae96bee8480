"""Plain text. Each line is a unit, except that the lines of a hard-wrapped sentence are one."""

import re
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import pairwise

from .lines import PARAGRAPH, Lines, unwrap, width, wrap_like
from .units import Passage, Unit

_LINE = re.compile(r"^[^\S\n]*(?P<bullet>(?:[-*•]|\d{1,3}[.)]) +)?(?P<text>\S(?:.*\S)?)", re.MULTILINE)
_SENTENCE_END = re.compile(r"""[.!?:…。！？：]["'”’»)）」]*$""")
# Nobody wraps at fewer or more columns than these.
_NARROWEST, _WIDEST = 30, 130


def passages(source: str, language: str | None) -> Iterator[Passage]:
    place = Lines(source).place
    for paragraph in PARAGRAPH.finditer(source):
        groups = _groups(list(_LINE.finditer(source, *paragraph.span())))
        for group in groups:
            for lines in [group] if _is_sentence(group, len(groups) == 1) else [[line] for line in group]:
                start, end = lines[0].start("text"), lines[-1].end()
                yield _passage(source[start:end], start, place(start))


def _groups(lines: Sequence[re.Match[str]]) -> list[list[re.Match[str]]]:
    """Group lines that stop in mid-sentence, near the paragraph's right margin, with the next."""
    # Among several lines, one may run over, as with a URL.
    margin = min(nlargest(1 + (len(lines) > 2), (width(line[0]) for line in lines)), default=0)
    groups = [[line] for line in lines[:1]]
    for line, following in pairwise(lines):
        # A small letter shows that the sentence goes on, so a more ragged margin will do.
        least = margin * (0.7 if following["text"][0].islower() else 0.9)
        word = min(width(following["text"].split()[0]), 12)
        is_full = max(_NARROWEST, least - word) <= width(line[0]) <= _WIDEST
        if not is_full or following["bullet"] or "\t" in line["text"] or _SENTENCE_END.search(line[0]):
            groups.append([])
        groups[-1].append(following)
    return groups


def _is_sentence(lines: Sequence[re.Match[str]], is_paragraph: bool) -> bool:
    """Lines of titles all start with a capital, and lines of a lower-cased corpus all end with no full stop."""
    texts = [line["text"] for line in lines]
    ends = _SENTENCE_END.search(texts[-1]) is not None
    if any(text[0].islower() for text in texts[1:]):
        return ends or texts[0][0].isupper()
    return ends and (is_paragraph or not texts[0][0].isupper())


def _passage(original: str, start: int, place: str) -> Passage:
    def spell(units: Sequence[Unit]) -> list[str]:
        return [wrap_like(original, units[0].text.strip().replace("\r", " ").replace("\n", " "))]

    return Passage(start, start + len(original), [Unit(unwrap(original), place=place)], spell)
