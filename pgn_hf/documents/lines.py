"""Line numbers, and wrapping a translation as its source was."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

import regex

PARAGRAPH = regex.compile(r"^(?:[^\S\n]*+\S.*\n?)++", regex.MULTILINE)

_WIDE = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff60]"
_WRAP = regex.compile(r"(?<![ \t])[ \t]*\n[ \t]*")
# Not inside a tag or a placeholder, and not before a dash, which would start an item or another speaker.
_GAP = regex.compile(
    rf"(?:<[^<>]*>|\{{[^{{}}]*\}})(*SKIP)(*FAIL)|(?<=\S) +(?=[^\s*•–—-])|(?<={_WIDE})(?<!\p{{Ps}})(?=\w)(?={_WIDE})"
)


class LineIndex:
    def __init__(self, text: str) -> None:
        self.starts = [0, *(match.end() for match in regex.finditer("\n", text))]

    def place(self, offset: int) -> str:
        return f"line {self.number(offset)}"

    def number(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def start(self, offset: int) -> int:
        return self.starts[bisect_right(self.starts, offset) - 1]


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
