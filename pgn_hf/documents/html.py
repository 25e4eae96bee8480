"""HTML pages and fragments."""

import re
from collections.abc import Iterator
from functools import partial

from ..text.languages import parse_language
from .html_tokens import ATTRIBUTE, IN_HTML, html_tokens, text_tokens
from .lines import Lines
from .marks import Run
from .tokens import Token, pair, peeled, runs
from .units import Passage


def passages(source: str, language: str | None) -> Iterator[Passage]:
    place = Lines(source).place
    tokens, end = html_tokens(source, 0, place, _join)
    root = next((token for token in tokens if token.name == "html" and token.kind == "open"), None)
    if end < len(source):
        # In a fragment, `x<y` is likelier than a cut.
        if root or source.startswith("<!", end) or (tokens and tokens[-1].name in ("script", "style")):
            raise ValueError(f"{place(end)}: {source[end : end + 30]!r} is never closed. Is the file cut short?")
        tokens += text_tokens(source[end:], end, _join)
    if root and language and not root.kept:
        yield from _set_language(source, root, str(parse_language(language)))
    tokens = pair(tokens)
    for token in tokens:
        yield from token.inner
    for found in runs(tokens):
        run = Run(peeled(found, fixed=True), place)
        yield run.passage(partial(run.write, escapes=IN_HTML))


def _join(space: str) -> str:
    """Wrapped lines are joined. A blank line was meant, even if a browser doesn't show it."""
    return space if space.count("\n") > 1 else " "


def _set_language(source: str, root: Token, tag: str) -> Iterator[Passage]:
    attributes = ATTRIBUTE.finditer(source, root.start, root.end)
    found = [match for match in attributes if re.fullmatch("(?i)(xml:)?lang", match["name"])]
    for match in found:
        yield Passage.edit(match.end("name"), match.end(), f'="{tag}"')
    if not found:
        yield Passage.edit(root.start + len("<html"), root.start + len("<html"), f' lang="{tag}"')
