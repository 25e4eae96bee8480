"""The tags of template languages: Jinja, Liquid, Hugo, Handlebars, PHP and ERB.

They run before Markdown or HTML is parsed, so they may stand anywhere. A parser therefore gets a text of the same
length, with filler in their place.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from .lines import LineIndex
from .units import Part, Skipped, SourcePassage, Span, TextBlock, Unit

# Unicode's noncharacters, which no text has.
WORD = "\ufdd1"
"""Fills what stands in a sentence as a word does, such as a variable."""
BREAK = "\ufdd2"
"""Fills what no sentence reaches across, such as a condition."""

# No tag holds the start of another of its kind, so an unfinished one costs no second pass over the file.
_TAG = regex.compile(
    r"""\{\{(?:(?!\{\{|\n\n|</[a-z]+>).)*?\}\}+ | \{%(?:(?!\{%).)*?%\} | \{\#\s(?:(?!\{\#).)*?\#\}
    | <\?(?:php\b|=|\s)(?:(?!<\?php).)*?(?:\?>|\Z) | <%(?:(?!<%).)*?%>""",
    regex.DOTALL | regex.VERBOSE,
)
_NAME = regex.compile(r"\{(?:%[-+]?|\{[<%]|\{~?(?=[#/^]))\s*(?P<end>end|/)?[#^]?(?P<name>[\w./-]+)")
_STATEMENT = regex.compile(
    r"<\?(?!=|php\s+echo)|<%(?!=)|\{#|\{[{%][-+~]?\s*(?:if|else|elif|elsif|when|empty|plural|for|range|with|end)\b"
)
_PARAMETER = regex.compile(r'(?P<shown>\s(?:title|caption|alt|label|summary)=)?"(?P<text>[^"\\{}\n]*)"')
# Each language has its own escapes, so a parameter gets characters that need none.
_IN_PARAMETER = str.maketrans('"\\{}\n', "”＼｛｝ ")
_CONTROL = regex.compile(r"if\w*|unless|for|each|case|with|block\w*|trans\w*|macro|call|filter|autoescape|spaceless")
_CODE = regex.compile(r"(?i).*(?:highlight|code|script|style|schema|comment|math|tex$|mermaid|uml).*")
# How the body of any other tag starts if it is prose: with more markup, or with a line of words and a capital.
_PROSE = regex.compile(
    r"""\s*+(?:```|~~~|\{[{%]|<
    | [-\#>*_\[!|\d.\ ]*+(?=[\p{Lu}\p{Lo}`])(?:`[^`\n]*`|(?!\w\()[^\n={<>])++(?<!;)(?:\n|\Z|\{[{%]|<\w))""",
    regex.VERBOSE,
)


class Hidden(NamedTuple):
    span: Span
    filler: str


def filled(source: str, stretches: Iterable[Hidden]) -> str:
    """Of two stretches that overlap, the one that starts first counts."""
    pieces, position = [], 0
    for (start, end), filler in sorted(stretches, key=lambda stretch: (stretch.span[0], -stretch.span[1])):
        if start >= position:
            pieces += [source[position:start], filler * (end - start)]
            position = end
    return "".join([*pieces, source[position:]])


def hide_templates(source: str, is_code: Callable[[int], bool] = lambda _: False) -> tuple[str, list[Part]]:
    """The source with filler, and what is translated or given up behind that.

    `is_code` tells the offsets where a tag is only quoted.
    """
    hidden: list[Hidden] = []
    parts: list[Part] = []
    lines = LineIndex(source)
    opened = defaultdict(list)
    position = 0
    while tag := _TAG.search(source, position):
        if is_code(tag.start()):
            position = tag.start() + 1
            continue
        position = tag.end()
        hidden.append(Hidden(tag.span(), BREAK if _STATEMENT.match(tag[0]) else WORD))
        if not (named := _NAME.match(tag[0])):
            continue
        name = named["name"]
        if not named["end"]:
            parts += _parameters(source, tag.span(), lines)
            opened[name].append(len(hidden) - 1)
        elif opened[name]:
            first = opened[name].pop()
            start, body = hidden[first].span
            is_prose = _CONTROL.fullmatch(name) or (not _CODE.match(name) and _PROSE.match(source, body, tag.start()))
            hidden[first] = Hidden((start, body if is_prose else tag.end()), BREAK)
            hidden[-1] = Hidden(tag.span(), BREAK)
            if not is_prose and not _CODE.match(name) and any(map(str.isalpha, source[body : tag.start()])):
                parts.append(Skipped(start, f"The body of `{name}` may be code, so it stands as it was."))
    return filled(source, hidden), parts


def _parameters(source: str, tag: Span, lines: LineIndex) -> Iterator[Part]:
    def spell(units: Sequence[Unit]) -> list[str]:
        return [units[0].text.translate(_IN_PARAMETER)]

    for match in _PARAMETER.finditer(source, *tag):
        start, end = match.span("text")
        if match["shown"] and match["text"]:
            yield TextBlock(start, end, "parameter")
            yield SourcePassage(start, end, [Unit(match["text"], place=lines.place(match.start()))], spell)
        else:
            yield from Skipped.if_prose(start, match["text"], "A string in a template's tag")
