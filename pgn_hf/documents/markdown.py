"""Markdown. Whether text is syntax depends on all around it, so each translation is parsed again before it is used."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby

import regex

from .anchors import ANCHORS, Anchors, without_anchors
from .front_matter import FRONT_MATTER, front_matter
from .html_tokens import blocks, html_passage
from .lines import LineIndex
from .markdown_extensions import definitions
from .markdown_tokens import SYNTAX, Tokenizer, backslash
from .marks import Escapes, Run, key
from .tokens import EMPHASIS, MarkupToken, pair, runs
from .units import Context, Part, Unit

# Parsing a unit alone can't clear these: they may pair with one in an image's description, or parsers differ on them.
_FEW = Escapes(backslash, doubtful=re.compile("[|`~]|<(?=[!?])"))
_NEW = Escapes(backslash, doubtful=re.compile(SYNTAX))
_ALL = Escapes(backslash, unsafe=re.compile(SYNTAX))
# From the gentlest way to write a unit to the surest. `_` can't stand inside a word, and `**` can't stand between a
# letter and punctuation, but HTML's tags can stand anywhere.
_WAYS = [(style, escapes) for style in ("source", "stars", "tags") for escapes in (_FEW, _NEW)] + [("tags", _ALL)]
_WITHIN_SPACE = regex.compile(r"\S.*(?<!\s)", regex.DOTALL)
# ASCII's punctuation stays, since it may belong to a placeholder.
_EDGE = r"[\s[\p{P}--\p{ASCII}]]"
_WITHIN_PUNCTUATION = regex.compile(f"(?!{_EDGE}).+(?<!{_EDGE})", regex.DOTALL | regex.VERSION1)
# The parser lets these open and close a strikethrough, and GitHub doesn't.
_MISPLACED_TILDES = regex.compile(r"(?<=[^\W_])~++[\W_]"), regex.compile(r"(?<=[\W_])~++[^\W_]")


def parts(source: str, context: Context, is_mdx: bool = False) -> Iterator[Part]:
    lines = LineIndex(source)
    if found := FRONT_MATTER.match(source):
        yield from front_matter(found, lines)
        source = re.sub(".", " ", found[0]) + source[found.end() :]
    tokenizer = Tokenizer(source, lines.place, is_mdx)
    yield from tokenizer.hidden
    defined = dict(definitions(tokenizer.parsed))
    yield from tokenizer.titles(filter(None, defined.values()))
    labels = {_label(label) for label in (*tokenizer.labels, *defined)}
    anchors = Anchors(source, context)
    block = ""
    for is_start, group in groupby(pair(tokenizer.tokens), lambda token: token.kind == "break" and not token.name):
        inside = list(group)
        if is_start:
            block = inside[-1].spelling
            continue
        yield from anchors.heading(inside) if block == "Heading" else blocks(inside)
        for token in inside:
            yield from token.inner
        for tokens in runs(inside):
            if block == "HtmlBlock":
                yield html_passage(tokens, lines.place)
            else:
                run = Run(without_anchors(source, tokens), lines.place)
                is_whole = len(tokens) == len(inside)
                before = _before(source, lines.start(run.start), run.start, block) if tokens[0] is inside[0] else ""
                yield run.passage(_Writer(source, run, before, is_whole, labels, is_mdx).write)


def _before(source: str, line_start: int, start: int, block: str) -> str:
    """What must stand before a unit for it to be parsed alone as it is in its place."""
    if block == "TableCell":
        return "| |\n|-|\n" + ("|" if source.find("|", line_start, start) >= 0 else "")
    return re.sub(r"\s+", " ", ANCHORS.sub("", source[line_start:start])).lstrip()


@dataclass(frozen=True)
class _Writer:
    source: str
    run: Run
    before: str
    is_whole: bool  # Otherwise the rest of the block may hold the other half of a new `*`.
    labels: Collection[str]
    is_mdx: bool

    def write(self, unit: Unit) -> list[str | slice]:
        for style, escapes in _WAYS:
            if self.is_whole or escapes is not _FEW:
                if self.is_mdx:
                    escapes = replace(escapes, unsafe=re.compile(f"{escapes.unsafe.pattern}|[{{}}<]"))
                tokens = list(self.run.tokens(_tightened(unit, punctuation=style == "stars"), escapes))
                pieces = list(self._pieces(tokens, style))
                if self._reads_as(pieces, tokens):
                    return pieces
        # What is left are tags that start a block when they come first, and pieces that merge when they touch.
        pieces = list(self._pieces(tokens, "tags"))
        before = ["fixed", *(token.kind for token in tokens)]
        spaces = [
            "&#32;" * (kind == "fixed" and token.kind != "text") for kind, token in zip(before, tokens, strict=False)
        ]
        return list(chain.from_iterable(zip(spaces, pieces, strict=True)))

    def _pieces(self, tokens: list[MarkupToken], style: str) -> Iterator[str | slice]:
        for index, token in enumerate(tokens):
            if token.kind == "text":
                yield token.spelling
            elif token.name in EMPHASIS and token.spelling and style != "source":
                tag = f"<{'/' * (token.kind == 'close')}{token.name}>"
                yield tag if style == "tags" else token.spelling.replace("_", "*")
            elif token.name == "br" and token.spelling and style == "tags":
                yield token.spelling
            elif token.name == "Link" and token.spelling:
                inside = tokens[index - 1]
                text = inside.spelling if inside.kind == "text" else self.source[inside.start : inside.end]
                is_same = style == "source" and tokens[index - 2] is token.partner and token.spelling == f"][{text}]"
                yield slice(token.start, token.end) if is_same else token.spelling
            else:
                yield slice(token.start, token.end)

    def _reads_as(self, pieces: list[str | slice], tokens: list[MarkupToken]) -> bool:
        parts = [re.sub(r"\n[ \t>]*", "\n", self.source[part]) if isinstance(part, slice) else part for part in pieces]
        text = "".join(parts)
        for token, part, end in zip(tokens, parts, accumulate(map(len, parts)), strict=True):
            if token.name == "del" and _MISPLACED_TILDES[token.kind == "close"].match(text, end - len(part)):
                return False
        used = [label for label in re.findall(r"\[((?:[^\[\]\\]|\\.)+)\]", text) if _label(label) in self.labels]
        after = "|" * self.before.startswith("|") + "".join(f"\n\n[{label}]: #" for label in used)
        read = pair(Tokenizer(self.before + text + after, str, self.is_mdx).tokens)
        return _outline(read).strip("\n") == _outline(pair([replace(token) for token in tokens]))


def _tightened(unit: Unit, punctuation: bool) -> Unit:
    """Move white space, and `punctuation` such as Chinese quotation marks, from the ends of emphasis to outside it."""
    characters = list(unit.text)
    for mark in unit.marks:
        if mark.fixed:
            characters[mark.start : mark.end] = "x" * (mark.end - mark.start)
    text, marks = "".join(characters), []
    core = _WITHIN_PUNCTUATION if punctuation else _WITHIN_SPACE
    for mark in unit.marks:
        match = core.search(text, mark.start, mark.end) if key(mark).name in EMPHASIS else None
        marks.append(replace(mark, start=match.start(), end=match.end()) if match else mark)
    return replace(unit, marks=tuple(marks))


def _outline(tokens: Iterable[MarkupToken]) -> str:
    """All that a reader sees of tokens, white space aside."""
    parts = []
    for token in tokens:
        if token.kind == "text":
            parts += token.text.split()
        elif token.kind == "break" and token.spelling != "HtmlBlock":
            parts.append("\n")
        else:
            parts.append(f"\0{token.kind} {token.name} {token.text}\0")
    return "".join(parts)


def _label(label: str) -> str:
    return " ".join(label.casefold().split())
