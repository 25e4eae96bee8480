"""Line numbers, and joining wrapped lines and wrapping them again."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

import regex

PARAGRAPH = regex.compile(r"^(?:[^\S\n]*+\S.*\n?)++", regex.MULTILINE)

_WIDE = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff60]"
_WRAP = regex.compile(r"(?<![ \t])[ \t]*\n[ \t]*")
_WIDE_WRAP = regex.compile(rf"(?<={_WIDE})[ \t]*\n[ \t]*(?={_WIDE})")
# Not inside a tag or a placeholder, and not before a dash, which would start an item or another speaker.
_GAP = regex.compile(
    rf"(?:<[^<>]*>|\{{[^{{}}]*\}})(*SKIP)(*FAIL)|(?<=\S) +(?=[^\s*•–—-])|(?<={_WIDE})(?<!\p{{Ps}})(?=\w)(?={_WIDE})"
)


class Lines:
    def __init__(self, text: str) -> None:
        self.starts = [0, *(match.end() for match in regex.finditer("\n", text))]

    def place(self, offset: int) -> str:
        return f"line {bisect_right(self.starts, offset)}"

    def start(self, offset: int) -> int:
        return self.starts[bisect_right(self.starts, offset) - 1]


def width(text: str) -> int:
    return len(text) + len(regex.findall(_WIDE, text))


def unwrap(text: str) -> str:
    """One line. Chinese and Japanese get no space where they were wrapped."""
    return _WRAP.sub(" ", _WIDE_WRAP.sub("", text))


def wrap_like(original: str, text: str) -> str:
    """`text` in as many lines as `original`, as far as it has words for them, of even length and indented alike."""
    breaks = _WRAP.findall(original)
    gaps = [match.span() for match in _GAP.finditer(text)]
    cuts, first = [(0, 0)], 0
    for left in range(len(breaks), 0, -1):
        if first < len(gaps):
            aim = cuts[-1][1] + (len(text) - cuts[-1][1]) / (left + 1)
            last = max(first, len(gaps) - left)  # Later lines need a gap each.
            after = bisect_left(gaps, (aim,), first, last)
            index = min(max(after - 1, first), after, key=lambda index: abs(gaps[index][0] - aim))
            cuts.append(gaps[index])
            first = index + 1
    lines = [text[start:end] for (_, start), (end, _) in pairwise([*cuts, (len(text), 0)])]
    return "".join(before + line for before, line in zip(["", *breaks], lines, strict=False))
