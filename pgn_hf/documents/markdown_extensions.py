"""Hides from the parser what it would take for words: the syntax of MkDocs, Docusaurus, Hugo, Jekyll and MDX.

Few extensions are known by name. A line that starts with a run of signs is some extension's marker, and no line that
starts with a sign is joined with another.
"""

import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import pyromark
import regex
from pyromark import Options

from .templates import BREAK, WORD, Hidden, filled, hide_templates
from .units import Part, Skipped, Span

TAG = "\ufdd3"
"""Fills a tag that has Markdown inside, where the parser would start a block of HTML."""
_DROPPED = "\ufdd4"

_OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_MATH
)
_CONTAINERS = rf"(?:[ \t>{_DROPPED}]|[-+*][ \t]|\d{{1,9}}[.)][ \t])*+"
_SIGN = r"[!?=/:+%@;^&]"
_MARKER = regex.compile(
    rf"""^{_CONTAINERS}\K(?!=+[ ]*$)(?:
      (?:!!!|\?\?\?|===)[^"\n]*+(?:"(?P<title>.*)")?.*          # !!! note "Title"
    | (?:{_SIGN}{{3,}}+|{_SIGN}{{2}}(?=[ \t]|$)|::(?=\w)|-+8<-+)
      (?:[ ]?(?!html)[\w{{}}-]*+
        (?:[ ]\|[ ](?![<>^\#])(?P<title>.*)                     # /// note | Title
        | [ ](?P<title>[\p{{Lu}}\p{{Lo}}][^\n{{]*)              # :::note Title
        | \[(?P<title>.*)\])                                    # :::note[Title]
      )?.*
      (?:\n[ \t]*+:[\w-]+:.*)*+                                 # Its options, as fields or as indented YAML.
      (?:\n[ \t]++[a-z_]+:(?:[ ].*)?(?:\n[ \t]++\S.*)*+)?
    | \[!\w+\][-+]?(?![(\[])(?P<title>.*)                       # [!NOTE] Title
    | \*\[[^\]\n]+\]:(?P<title>.*)                              # *[HTML]: Its meaning
    | (?i:\[\[?_?toc_?\]\]?)[ ]*
    )$""",
    regex.MULTILINE | regex.VERBOSE,
)
_SNIPPETS = regex.compile(r"^([ \t]*-+8<-+)\n(?:.+\n)*?\1$", regex.MULTILINE)
# Around words with no sign of mathematics, `\(` and `\[` are escapes.
_HAS_SIGN = r"[^\\^=+{]*+(?:[\^=+{]|\\[A-Za-z])"
_LATEX = regex.compile(
    rf"""\\\((?={_HAS_SIGN}|(?:(?!\p{{L}}{{3}})[^\\])*+\\)(?:(?!\\\(|\n\n).)*?\\\)
    | ^[ \t>]*+\K\\\[(?={_HAS_SIGN})(?:(?!\\\[|\n\n).)*?\\\](?=[ ]*$)
    | \\begin\{{([\w*]+)\}}(?:(?!\\begin\{{\1\}}|\n\n).)*?\\end\{{\1\}}""",
    regex.DOTALL | regex.MULTILINE | regex.VERBOSE,
)
_LETTERED_ITEM = regex.compile(
    r"^[ \t>]*+\K(?:\(?(?:[a-z#]|[ivx]+)[.)]|\(?[A-Z]\)|[A-Z]+\.(?=  ))(?=[ \t])", regex.MULTILINE
)
_DEFINITION = regex.compile(rf"^{_CONTAINERS}\K[:~](?=[ \t]+\S)", regex.MULTILINE)
_INDENTS = regex.compile(rf"^{_CONTAINERS}\K(?:!!!|\?\?\?|===)(?!=*[ ]*$)[ +!].", regex.MULTILINE)
# Attributes in braces: `{#id}` and `{: .wide }` anywhere, and `{ width=30 }` too after a link or an image.
_ATTRIBUTES = regex.compile(r"(?<![\\{$])\{(?::|[ ]*[#.][\w-])[^{}\n]*\}|(?<=[)\]])\{[^{}\n]*[=#.][^{}\n]*\}")
_LINE_END = re.compile(r"[ #]*$", re.MULTILINE)
_HOLDS_MARKDOWN = regex.compile(r"""<[a-z]+(?=[^<>]*\smarkdown\b)[^<>]*>""")

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`"""
_EXPRESSION = regex.compile(
    rf"""(?:\\.|\w="[^"\n]*"|\w='[^'\n]*')(*SKIP)(*FAIL)        # An escape, or an attribute's string.
    | (\{{(?:[^{{}}"'`]++|{_STRING}|["'`]|(?1))*+(?:\}}|\Z(?P<unclosed>)))""",
    regex.VERBOSE,
)
_UNCLOSED = "A brace is never closed, so the rest of the file stands as it was."
_MODULE = regex.compile(r"(?<=\A\s*|\n\n)^(?:import|export)[ {*].*(?:\n.+)*", regex.MULTILINE)
_JSX = regex.compile(r"""\\.(*SKIP)(*FAIL)|</?(?:[A-Za-z][\w.:-]*+(?:\s(?:"[^"]*"|'[^']*'|[^"'<>])*+)?/?)?>""")

_APART = regex.compile(
    rf"""{_CONTAINERS}(?:[{WORD}{BREAK}{TAG} \t]++$ | {BREAK}
    | (?:[%@&|\\^=;:!/+]|\.\.)(?![\[:]|[\w+-]+:)                # It starts with a sign, but not an image or an emoji.
    | [^`\n]*[ ]\|[ ])                                          # The row of a table that follows no blank line.""",
    regex.MULTILINE | regex.VERBOSE,
)
# Other parsers have lists where CommonMark has none.
_ITEM = re.compile(rf"[ \t>{_DROPPED}]*(?:[-+*•]|\(?\d+[.)])[ \t]")
_TERMS = re.compile(r"(?:\S.*\n){1,4}\n?: ")
_TAGS_MEET = regex.compile(rf"(?<={TAG}[ \t]*\n)[ \t>{_DROPPED}]*{TAG}")

Event = tuple[str, str, Any, int, int]


def events(text: str) -> Iterator[Event]:
    """The parser's events as (Start, End or nothing, type, details, start, end), with offsets in characters."""
    characters = _character_offsets(text)
    text, whole = text.replace(_DROPPED, ""), text

    def define(link: Any) -> tuple[str, str] | None:
        """A site may define the label of `[text][label]` in another file. `a[i][j]` is no link."""
        start = characters[link["span"]["start"]]
        return None if link["link_type"] == "Shortcut" or whole[start - 1 : start].encode().isalnum() else ("#", "")

    for event, span in pyromark.events_with_range(text, options=_OPTIONS, broken_link_callback=define):
        edge, details = _split(event)
        edge, (name, details) = (edge, _split(details)) if edge in ("Start", "End") else ("", (edge, details))
        first, last = span["start"], span["end"]
        end = characters[last - 1] + 1 if last else 0  # What was dropped after it is no part of it.
        start = characters[first] if first < last else end
        yield edge, name, details, start, end


def definitions(text: str) -> Iterator[tuple[str, Span | None]]:
    """Each link's label, and its definition if that has a title. One like `[//]: # (a remark)` is no link."""
    characters = _character_offsets(text)
    for label, link in pyromark.reference_definitions(text.replace(_DROPPED, "")).items():
        span = characters[link["span"]["start"]], characters[link["span"]["end"] - 1] + 1
        is_link = link["dest"] not in ("", "#") and not label.startswith("^")
        yield label, span if link["title"] and is_link else None


def hide_extensions(source: str, is_mdx: bool) -> tuple[str, str, list[Part]]:
    """The source with filler for what is no Markdown, the same as the parser must see it, and the parts behind that."""
    is_code = _code_in(_for_parser(source, source, is_mdx))

    def found(pattern: regex.Pattern[str], text: str) -> Iterator[regex.Match[str]]:
        position = 0
        while match := pattern.search(text, position):
            position = match.start() + 1 if is_code(match.start()) else match.end()
            yield from [] if is_code(match.start()) else [match]

    if is_mdx:
        expressions = list(found(_EXPRESSION, source))
        parts: list[Part] = [
            Skipped(match.start(), _UNCLOSED) for match in expressions if match["unclosed"] is not None
        ]
        text = filled(source, (Hidden(each.span(), BREAK if "/*" in each[0][:4] else WORD) for each in expressions))
        # A module's braces may hold blank lines, so they are filled first.
        text = filled(text, (Hidden(match.span(), BREAK) for match in found(_MODULE, text)))
    else:
        text, parts = hide_templates(source, is_code)
    hidden = [Hidden(match.span(), BREAK) for pattern in (_SNIPPETS, _LETTERED_ITEM) for match in found(pattern, text)]
    hidden += [Hidden(match.span(), WORD) for match in found(_LATEX, text)]
    for match in found(_MARKER, text):
        start, end = match.span("title") if match["title"] else (match.end(), match.end())
        hidden += [Hidden((match.start(), start), BREAK), Hidden((end, match.end()), BREAK)]
    for match in found(_ATTRIBUTES, source):
        is_last = source[match.start() - 1].isspace() and _LINE_END.match(source, match.end())
        hidden.append(Hidden(match.span(), BREAK if is_last else WORD))
    text = filled(text, hidden)
    tags = [
        Hidden(match.span(), TAG if len(match[0]) > 3 or match[0][1].isalpha() else BREAK)
        for match in found(_JSX if is_mdx else _HOLDS_MARKDOWN, text)
    ]
    return text, _for_parser(source, filled(text, tags), is_mdx), parts


def keeps_line_break(source: str, parsed: str, position: int) -> bool:
    """Whether the line that starts at `position` stays apart from the one before it."""
    previous = parsed.rfind("\n", 0, position - 1) + 1
    is_apart = _APART.match(parsed, previous) or _APART.match(parsed, position) or _ITEM.match(parsed, position)
    return bool(is_apart or _TERMS.match(source, position) or _TAGS_MEET.match(parsed, position))


def _for_parser(source: str, text: str, is_mdx: bool) -> str:
    """An admonition, a tab and a definition indent their bodies as an item of a list does, so they become one."""
    characters = list(text)
    for match in _INDENTS.finditer(source):
        if text[match.start()] in (BREAK, source[match.start()]):
            characters[match.start() : match.start() + 4] = "-   "
    for match in _DEFINITION.finditer(text):
        characters[match.start()] = "-"
    text = "".join(characters)
    # MDX has no indented code. Without their indentation, lists nest otherwise, but have the same paragraphs.
    return re.sub(r"(?m)^[ \t]+", lambda indent: _DROPPED * len(indent[0]), text) if is_mdx else text


def _code_in(text: str) -> Callable[[int], bool]:
    """Tells whether an offset is in code or a formula. Indented code may be the body of a template's tag."""

    @cache
    def edges() -> list[int]:
        return [
            position
            for edge, name, details, start, end in events(text)
            if name in ("Code", "InlineMath", "DisplayMath")
            or (edge == "Start" and name == "CodeBlock" and details != "Indented")
            for position in (start, end)
        ]

    return lambda position: bisect_right(edges(), position) % 2 == 1


def _character_offsets(text: str) -> Sequence[int]:
    """For each byte that the parser reads, the index of its character."""
    kept = ((index, character) for index, character in enumerate(text) if character != _DROPPED)
    return array("I", (index for index, character in kept for _ in character.encode()))


def _split(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))
