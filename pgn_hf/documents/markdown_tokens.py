"""Markdown as tokens, by pulldown-cmark, which says where each piece stands."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from .html_tokens import ENTITY, hidden_token, html_tokens, one_space, text_tokens, with_drawings
from .markdown_extensions import TAG, events, hide_extensions, keeps_line_break
from .marks import Escapes, Run
from .templates import BREAK, WORD
from .tokens import BLOCKS, MAX_NESTING, MarkupToken, pair, runs
from .units import Part, Skipped, Span, TextBlock

# What may be syntax somewhere. The last character of a match is the one to escape.
SYNTAX = rf"[\\`*\[\]|~$]|<(?! )|(?<![^\W_])_|_(?![^\W_])|{ENTITY}|^\s*(?:[-+#>=:(!?]|\d+[.)])|[!#](?=\s*$)|\{{(?=#)"

_TAGS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
# GitHub sees no emphasis in a bare URL. The parser would, so it gets a noncharacter for each `_` there.
_URL, _UNDERSCORE = re.compile(r"(?<!\[)https?://[\w./~%?=&#+:@-]*[^\W_]", re.ASCII), "\ufdd0"
_QUOTED = r"""\s("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\((?:[^()\\]|\\.)*+\))\s*"""
_TITLE, _DEFINED_TITLE = re.compile(rf"{_QUOTED}\)$"), re.compile(f"{_QUOTED}$")
_PIECE = re.compile(f"{WORD}+|{BREAK}+|{TAG}+|[^{WORD}{BREAK}{TAG}]+")
_LINK_COMPONENT = re.compile(r"(?:(?<=<)|(?<=</))Link\b")  # It is no <link>.
_FENCED_PROSE = re.compile(r"`+\{(?:admonition|attention|caution|danger|error|hint|important|note|seealso|tip|warning)")
_CONTAINER = re.compile(r"[ \t>]+")  # Starts the later lines of a quote or an item.


def backslash(character: str) -> str:
    # Some parsers take a heading for a table's first row if it has a bar, even after a backslash.
    return "&#124;" if character == "|" else f"\\{character}"


def _takes_attributes(token: MarkupToken) -> bool:
    return token.name in ("Link", "Image", "Code") and token.kind != "open" and not token.spelling


class Tokenizer:
    """Each block starts with a break whose `spelling` is its type. `labels` are those of the footnotes."""

    def __init__(self, source: str, place: Callable[[int], str], is_mdx: bool) -> None:
        self.source, self.parsed, self.hidden = hide_extensions(source, is_mdx)
        self.place, self.is_mdx = place, is_mdx
        self.tokens: list[MarkupToken] = []
        self.labels: set[str] = set()
        self._read = 0  # Where the last token ends.
        self._end = 0  # Where the last block ends.
        self._depth = 0  # Of links and images, which may hold images.
        self._events = events(_URL.sub(lambda url: url[0].replace("_", _UNDERSCORE), self.parsed))
        for event in self._events:
            self._add(*event)
        with_drawings(self.tokens, place)

    def titles(self, definitions: Iterable[Span]) -> Iterator[Part]:
        for span in definitions:
            if match := _DEFINED_TITLE.search(self.source, *span):
                yield TextBlock(*match.span(1), "title")
                yield from self._title(match)

    def _add(self, edge: str, name: str, details: Any, start: int, end: int) -> None:
        source = self.source
        details = details.replace(_UNDERSCORE, "_") if isinstance(details, str) else details
        # `${a}/${b}` and `$5-$6` are no formulas.
        if name == "InlineMath" and re.match("[{0-9]", source[end : end + 1]):
            self._append(*text_tokens(source[start:end], start, one_space, backslashes=True))
        elif name == "Text":
            self._text(details, start, end)
        elif name == "SoftBreak":
            is_kept = keeps_line_break(self.source, self.parsed, end)
            self._append(
                MarkupToken("break", start, end, name="line") if is_kept else MarkupToken("text", start, end, " ")
            )
        elif name == "HardBreak":
            end += len(match[0]) if (match := _CONTAINER.match(source, end)) else 0
            self._append(MarkupToken("fixed", start, end, name="br", spelling="<br>"))
        elif name in ("Code", "InlineMath", "DisplayMath", "FootnoteReference"):
            self._append(MarkupToken("fixed", start, end, details.strip() if name == "Code" else "", name))
        elif name in _TAGS:
            width = 1 if name == "Emphasis" or source[start] != source[start + 1] else 2
            span = (start, start + width) if edge == "Start" else (end - width, end)
            kind: Any = "open" if edge == "Start" else "close"
            self._append(MarkupToken(kind, *span, name=_TAGS[name], spelling=source[slice(*span)]))
        elif name in ("Link", "Image"):
            self._link(name, details, start, end)
        elif name == "InlineHtml":
            tag = re.sub(r"(?<=\n)[ >]*> ", lambda match: " " * len(match[0]), source[start:end])
            first = len(self.tokens)
            self._html(tag, start)
            # "Use the <script> tag" must not start a script that takes the rest of the file.
            token = self.tokens[first]
            if token.kind == "open" and token.name in BLOCKS and source.find(f"</{token.name}", end, self._end) < 0:
                token.kind, token.name = "fixed", ""
        else:
            self._block(edge, name, details, start, end)

    def _block(self, edge: str, name: str, details: Any, start: int, end: int) -> None:
        self.tokens.append(MarkupToken("break", start, start, spelling=name if edge == "Start" else ""))
        self._end = end if edge == "Start" else self._end
        if name == "FootnoteDefinition" and details:
            self.labels.add(f"^{details}")
        if name == "CodeBlock" and _FENCED_PROSE.match(self.source, start):
            self.hidden.append(Skipped(start, "A directive in a code fence stands as it was. Write it with `:::`."))
        if name in ("CodeBlock", "HtmlBlock"):
            # Spaces take the place of the marks of the quotes and lists around the block.
            text, read = [], start
            for *_, first, last in self._until(name):
                text += [" " * (first - read), self.source[first:last]]
                read = last
            if name == "HtmlBlock":
                self._html("".join(text), start)
            self.tokens.append(MarkupToken("break", end, end))

    def _text(self, text: str, start: int, end: int) -> None:
        # The parser leaves an escape's backslash out of its range.
        if start > self._read and self.source[start - 1] == "\\":
            self._append(
                MarkupToken("text", start - 1, start + 1, text[0], spelling=self.source[start - 1 : start + 1])
            )
            text, start = text[1:], start + 1
        written = self.source[start:end]
        if len(text) == 1 and written != text and text != TAG:
            self._append(MarkupToken("text", start, end, text, spelling=written))
            return
        for piece in _PIECE.finditer(self.parsed, start, end):
            if piece[0][0] == TAG:
                self._html(_LINK_COMPONENT.sub("a   ", self.source[slice(*piece.span())]), piece.start())
            elif piece[0][0] not in (WORD, BREAK):
                self._append(MarkupToken("text", *piece.span(), self.source[slice(*piece.span())]))
            elif piece[0][0] == WORD and self._read == piece.start() and _takes_attributes(self.tokens[-1]):
                # As in `[a](b){ .button }`, it belongs to what it touches.
                self.tokens[-1].end = self._read = piece.end()
            else:
                self._append(hidden_token(piece[0], piece.start()))

    def _html(self, text: str, start: int) -> None:
        tokens, end = html_tokens(text, start, self.place, one_space)
        self._append(*tokens, *([MarkupToken("break", end, end)] if end < start + len(text) else []))

    def _link(self, name: str, details: Any, start: int, end: int) -> None:
        kind = details["link_type"].removesuffix("Unknown")
        if kind in ("Autolink", "Email"):
            list(self._until(name))
            self._append(MarkupToken("fixed", start, end, self.source[start + 1 : end - 1], "Autolink"))
            return
        first = len(self.tokens)
        self._append(MarkupToken("open", start, start + (2 if name == "Image" else 1), name=name))
        if self._depth == MAX_NESTING:
            raise ValueError(f"{self.place(start)}: images are nested over the limit of {MAX_NESTING} deep.")
        self._depth += 1
        for event in self._until(name):
            self._add(*event)
        self._depth -= 1
        bracket = self.source.index("]", self._read)
        end += 2 * (kind == "Collapsed" and self.source.startswith("[]", end))
        # The text of `[name]` is also its label, which a translation must spell out.
        label = details["id"] if kind in ("Shortcut", "Collapsed") else ""
        title = _TITLE.search(self.source, bracket, end) if details["title"] else None
        inner = [TextBlock(bracket, end, "title"), *self._title(title)] if title else []
        if name == "Link":
            self._append(MarkupToken("close", bracket, end, name=name, spelling=label and f"][{label}]", inner=inner))
            return
        if not label:
            inner += self._plain(pair(self.tokens[first + 1 :]), r"[\[\]`<]")
        del self.tokens[first:]
        self._append(MarkupToken("fixed", start, end, name=name, inner=[TextBlock(start, end, "image"), *inner]))

    def _title(self, match: re.Match[str]) -> Iterator[Part]:
        text = re.sub(r"(?<=\n)[ >]+", lambda prefix: " " * len(prefix[0]), match[1][1:-1])
        tokens = text_tokens(text, match.start(1) + 1, one_space, backslashes=True)
        yield from self._plain(list(tokens), f"[{match[1][0]}{match[1][-1]}]")

    def _plain(self, tokens: list[MarkupToken], unsafe: str) -> Iterator[Part]:
        """An image's description, or a title."""
        unsafe += "|[{}<]" * self.is_mdx
        escapes = Escapes(backslash, re.compile(rf"{unsafe}|\||\\(?![^\W_])|{ENTITY}"), re.compile(r"[*`~$]|\b_|_\b"))
        for found in runs(tokens):
            run = Run(found, self.place)
            yield run.passage(partial(run.write, escapes=escapes))

    def _until(self, name: str) -> Iterator[tuple[str, str, Any, int, int]]:
        for event in self._events:
            if event[:2] == ("End", name):
                return
            yield event

    def _append(self, *tokens: MarkupToken) -> None:
        self.tokens += tokens
        self._read = self.tokens[-1].end
