"""Plain text. Each line is a unit: nothing tells a wrapped sentence from two lines that belong apart."""

import re
from collections.abc import Iterator, Sequence

from .lines import LineIndex
from .units import Context, Part, SourcePassage, TextBlock, Unit

_LINE = re.compile(r"^[^\S\n]*+(?P<line>(?:(?:[-*•]|\d{1,3}[.)]) +)?(?P<text>\S(?:.*\S)?))", re.MULTILINE)


def parts(source: str, context: Context) -> Iterator[Part]:
    place = LineIndex(source).place
    for line in _LINE.finditer(source):
        yield TextBlock(*line.span("line"))
        yield SourcePassage(*line.span("text"), [Unit(line["text"], place=place(line.start()))], _one_line)


def _one_line(units: Sequence[Unit]) -> list[str]:
    return [re.sub("[\r\n]", " ", units[0].text.strip())]
