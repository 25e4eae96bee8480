"""Keeps links to a Markdown heading working, by giving its translation the old anchor.

Rewriting the links instead would need each site generator's rule for anchors, and would break when a person corrects
the heading.
"""

import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote

from .html_tokens import blocks
from .tokens import MarkupToken
from .units import Context, TextBlock

ANCHORS = re.compile(r'(?:<a id="[^"<>]*"></a>)+')

_FRAGMENT = re.compile(r"""(?P<path>[\w/.])?#(?P<name>[\w%][\w%.:-]*+)""")
_OWN_ID = re.compile(r"""\{:? *#([\w.:-]+)|\b(?:id|name)=["']([^"'<>\n]+)""")
_NUMBERED = re.compile(r"(.+)[-_](\d{1,3})")


def outward_links(source: str) -> set[str]:
    """The fragments of links to other files. Sites map files to addresses in too many ways to tell to which."""
    return {unquote(match["name"]) for match in _FRAGMENT.finditer(source) if match["path"]}


class Anchors:
    """Gives each heading of a file, in order, the fragments that some link calls it by."""

    def __init__(self, source: str, context: Context) -> None:
        self.source = source
        self.seen: Counter[str] = Counter()
        self.wanted: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        links = {unquote(match["name"]) for match in _FRAGMENT.finditer(source)} | context.links
        for name in sorted(links - {"".join(found) for found in _OWN_ID.findall(source)}):
            self.wanted[_letters(name), 0].append(name)
            # That of a repeated heading ends in a number.
            if numbered := _NUMBERED.fullmatch(name):
                self.wanted[_letters(numbered[1]), int(numbered[2])].append(name)

    def heading(self, tokens: Sequence[MarkupToken]) -> Iterator[TextBlock]:
        text = _letters("".join(token.text for token in tokens))
        # Python-Markdown drops the letters that have no form in ASCII.
        spellings = {text, text.encode("ascii", "ignore").decode()} - {""}
        names = sorted(name for letters in spellings for name in self.wanted.get((letters, self.seen[text]), ()))
        self.seen[text] += 1
        anchor = "".join(f'<a id="{html.escape(name)}"></a>' for name in names)
        for number, block in enumerate(blocks(without_anchors(self.source, tokens))):
            yield replace(block, anchor="" if number else anchor)


def without_anchors(source: str, tokens: Sequence[MarkupToken]) -> list[MarkupToken]:
    """Those that we put before a heading are no part of it."""
    found = ANCHORS.match(source, tokens[0].start)
    return [token for token in tokens if not found or token.start >= found.end()]


def _letters(text: str) -> str:
    """What the anchors of all site generators have in common."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.lower())))
