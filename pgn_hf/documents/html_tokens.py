"""HTML as tokens, by the standard library's parser, for pages and for the HTML inside other formats."""

import html
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from html.entities import html5
from html.parser import HTMLParser
from itertools import groupby
from typing import Any

from .lines import LineIndex
from .marks import Escapes, Run
from .templates import BREAK, WORD
from .tokens import MarkupToken, pair, peeled, runs
from .units import Part, Skipped, SourcePassage, TextBlock, Unit

VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_KEPT = {"code", "kbd", "math", "pre", "samp", "script", "style", "textarea", "tt", "var"}
_KEPT |= {"xliff:g", "codeblock"}  # Android's and MDX's.
_DRAWN = {"title", "desc", "text", "foreignobject"}
_TRANSLATED = re.compile(
    "alt|title|placeholder|label|abbr|caption|description|summary|aria-(?:label|description|placeholder|roledescription|valuetext)"
)
_SHOWN_META = re.compile(r"(?i)description|keywords|(?:og|twitter):(?:title|description|image:alt)")

# The parser gives an attribute's value, but not its place.
ATTRIBUTE = re.compile(r"""(?P<name>[^\s"'=<>/]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+)))?""")
_TAG_NAME = re.compile(r"[\w:-]+")
# What the parser doesn't take for tags: i18next's <0>, WebVTT's <00:01.000>, SubRip's {\i1}, and <![if IE]>.
_ODD_TAG = re.compile(r"</?\d[\d:.]*/?>|\{\\[a-z0-9][^{}<>\n]*\}|<!\[(?!CDATA\[)")
_TEXT_PART = rf"(?P<entity>&#?\w+(?:;|\b(?!=)))|(?P<space>(?<![ \t])[ \t]*\n[ \t\n]*)|(?P<hidden>{WORD}+|{BREAK}+)"

_SHORT_ENTITIES = "|".join(name for name in html5 if not name.endswith(";"))
ENTITY = r"&(?=#\d|#[xX]|\w+;)"
MARKUP = rf"{ENTITY}|&(?=(?:{_SHORT_ENTITIES})(?!\w*=))|<(?=[A-Za-z/!?]|\d[\d:.]*/?>)|\{{(?=\\[a-z0-9])"


def entity(character: str) -> str:
    return html.escape(character) if character in "&<>\"'" else f"&#{ord(character)};"


IN_HTML = Escapes(entity, unsafe=re.compile(MARKUP), doubtful=re.compile("[&<>]"))


class _Starts(HTMLParser):
    """Lists where each piece starts, as (line and column, kind, attributes)."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[tuple[int, int], Any, dict[str, str | None]]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found.append((self.getpos(), "fixed" if tag in VOID else "open", dict(attrs)))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found.append((self.getpos(), "fixed", dict(attrs)))

    def handle_endtag(self, tag: str) -> None:
        self.found.append((self.getpos(), "close", {}))

    def handle_data(self, data: str) -> None:
        if not self.found or self.found[-1][1] != "text":
            self.found.append((self.getpos(), "text", {}))

    def handle_comment(self, data: str) -> None:
        self.found.append((self.getpos(), "fixed", {}))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def html_tokens(
    text: str, offset: int, place: Callable[[int], str], join: Callable[[str], str]
) -> tuple[list[MarkupToken], int]:
    """The tokens of `text`, which stands at `offset`, and where they end: before any tag that is never finished.

    `join` says what white space with a line break reads as.
    """
    parser = _Starts()
    # The parser holds back an unfinished end. Closing it would take time that grows with the square of that end.
    parser.feed(_ODD_TAG.sub(_as_tag, text) + "\n")
    lines = LineIndex(text + "\n").starts
    positions = [*(position for position, _, _ in parser.found), parser.getpos()]
    starts = [min(lines[line - 1] + column, len(text)) for line, column in positions]
    tokens: list[MarkupToken] = []
    for (_, kind, attributes), start, end in zip(parser.found, starts, starts[1:], strict=False):
        piece = text[start:end]
        if kind == "text":
            tokens += text_tokens(piece, offset + start, join)
            continue
        name = match[0].lower() if (match := _TAG_NAME.match(piece, 1 + (kind == "close"))) else ""
        refuses = (attributes.get("translate") or "").lower() == "no"
        refuses |= "notranslate" in (attributes.get("class") or "").split()
        inner = [] if refuses or not attributes else list(_attributes(piece, attributes, offset + start, place))
        tokens.append(
            MarkupToken(kind, offset + start, offset + end, name=name, kept=refuses or name in _KEPT, inner=inner)
        )
    return tokens, offset + starts[-1]


def text_tokens(
    text: str, offset: int, join: Callable[[str], str], *, backslashes: bool = False
) -> Iterator[MarkupToken]:
    """Text with its entities, and Markdown's `backslashes`, resolved."""
    position = 0
    for match in re.finditer(_TEXT_PART + (r"|\\(?P<escaped>[!-/:-@\[-`{-~])" if backslashes else ""), text):
        start, end = offset + match.start(), offset + match.end()
        if match["hidden"]:
            token = hidden_token(match[0], start)
        elif match["space"]:
            token = MarkupToken("text", start, end, join(match[0]))
        elif len(read := html.unescape(match[0]) if match["entity"] else match["escaped"]) == 1:
            token = MarkupToken("text", start, end, read, spelling=match[0])
        elif match[0].endswith(";"):  # One that the file's DTD defines.
            token = MarkupToken("fixed", start, end, match[0], "entity")
        else:
            continue
        yield from (MarkupToken("text", offset + position, start, text[position : match.start()]), token)
        position = match.end()
    yield MarkupToken("text", offset + position, offset + len(text), text[position:])


def hidden_token(filler: str, start: int) -> MarkupToken:
    if filler[0] == WORD:
        return MarkupToken("fixed", start, start + len(filler), "{…}", "hidden")
    return MarkupToken("break", start, start + len(filler), name="hidden")


def blocks(paired: Sequence[MarkupToken]) -> Iterator[TextBlock]:
    """The stretches between breaks that have words. Unlike a unit's, their ends don't depend on the order of words."""
    for is_break, group in groupby(paired, lambda token: token.kind == "break"):
        shown = [token for token in group if token.kind != "text" or token.text.strip() or token.spelling]
        texts = (token.text for token in shown if token.kind == "text")
        if not is_break and any(character.isalnum() for text in texts for character in text):
            first, last = shown[0], shown[-1]
            head, tail = first.spelling or first.text, last.spelling or last.text
            yield TextBlock(first.start + len(head) - len(head.lstrip()), last.end - len(tail) + len(tail.rstrip()))


def html_passage(tokens: list[MarkupToken], place: Callable[[int], str]) -> SourcePassage:
    run = Run(peeled(tokens, fixed=True), place)
    return run.passage(partial(run.write, escapes=IN_HTML))


def with_drawings(tokens: list[MarkupToken], place: Callable[[int], str]) -> list[MarkupToken]:
    """An `<svg>` stands in its sentence as an image does, and its labels are as the image's `alt`."""
    labels: list[Part] = []
    depth, first = 0, None
    for index, token in enumerate(tokens):
        if token.name == "svg" and token.kind != "fixed":
            if token.kind == "open" and not depth:
                labels = list(token.inner)
                token.inner, token.kept = () if token.kept else labels, True
            depth = max(depth + (1 if token.kind == "open" else -1), 0)
        elif depth and token.name in _DRAWN:
            if token.kind == "open" and first is None:
                first = index
            elif token.kind == "close" and first is not None:
                label, first = pair([replace(each) for each in tokens[first : index + 1]]), None
                labels += [*blocks(label), *(html_passage(run, place) for run in runs(label))]
    return tokens


def one_space(space: str) -> str:
    return " "


def _as_tag(match: re.Match[str]) -> str:
    """A tag of the same length that the parser knows."""
    return re.sub(r"\d|\[", "x", match[0], count=1) if match[0][0] == "<" else f"<?{match[0][2:-1]}>"


def _attributes(tag: str, values: Mapping[str, str | None], offset: int, place: Callable[[int], str]) -> Iterator[Part]:
    element = tag[1:].split(maxsplit=1)[0].lower()
    for match in ATTRIBUTE.finditer(tag):
        value = match.lastindex or 1
        if value > 1 and _is_shown(element, match["name"].lower(), values):
            quote = "" if value == 4 else tag[match.start(value) - 1]
            yield TextBlock(offset + match.start(value) - len(quote), offset + match.end(), "attribute")
            # An odd brace is a template's tag that was cut at its own quotation mark.
            if match[value].count("{") == match[value].count("}"):
                for tokens in runs(text_tokens(match[value], offset + match.start(value), one_space)):
                    yield _attribute(Run(tokens, place), quote)
        elif value > 1:
            yield from Skipped.if_prose(offset + match.start(), match[value], f"`{match['name']}`")


def _is_shown(element: str, name: str, values: Mapping[str, str | None]) -> bool:
    if name == "value":  # That of a <button> is sent, and not shown.
        return element == "input" and (values.get("type") or "").lower() in ("button", "submit", "reset")
    if name == "content":
        return bool(_SHOWN_META.fullmatch(values.get("name") or values.get("property") or ""))
    return bool(_TRANSLATED.fullmatch(name))


def _attribute(run: Run, quote: str) -> SourcePassage:
    # A bar would end the cell of a Markdown table that the tag stands in.
    escapes = Escapes(entity, re.compile(f"{MARKUP}|{quote or chr(34)}"), doubtful=re.compile("[&<>|]"))
    added = "" if quote else '"'

    def write(unit: Unit) -> list[str | slice]:
        return [added, *run.write(unit, escapes), added]

    return run.passage(write)
