"""Marked-up text as a row of tokens, which HTML and Markdown share: pairing tags, and cutting the row into runs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from .units import Part

BLOCKS = frozenset(
    """address article aside blockquote body button caption center dd details dialog div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html label legend li link main menu meta nav noscript ol
    optgroup option p pre script section select style summary table tbody td template textarea tfoot th thead title tr
    ul""".split()  # noqa: SIM905
)
# In Markdown these parse only beside certain characters, so they are never part of a fixed token.
EMPHASIS = ("em", "strong", "del")
MAX_NESTING = 100
"""Of the tags inside one unit."""

# HTML lets these end without an end tag: at the start of which elements, unless which are open inside them.
_ROW_GROUPS = {"thead", "tbody", "tfoot"}
_IMPLIED_ENDS = {
    "p": (BLOCKS - {"button", "label", "link", "meta", "script", "select", "style", "textarea"}, {"button"}),
    "li": ({"li"}, {"ul", "ol", "menu"}),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl"})),
    **dict.fromkeys(("td", "th", "caption", "colgroup"), ({"td", "th", "tr", *_ROW_GROUPS}, {"table"})),
    "tr": ({"tr", *_ROW_GROUPS}, {"table"}),
    **dict.fromkeys(_ROW_GROUPS, (_ROW_GROUPS, {"table"})),
    "option": ({"option", "optgroup"}, {"select"}),
    "optgroup": ({"optgroup"}, {"select"}),
    **dict.fromkeys(("rt", "rp"), ({"rt", "rp"}, {"ruby"})),
    "head": (BLOCKS - {"link", "meta", "noscript", "script", "style", "template", "title"}, {"noscript", "template"}),
}


@dataclass(slots=True, eq=False)
class MarkupToken:
    """A stretch of the source. No unit reaches across a `break`. A mark's key is its `open` or `fixed` token."""

    kind: Literal["text", "open", "close", "fixed", "break"]
    start: int
    end: int
    text: str = ""
    name: str = ""
    spelling: str = ""  # How it is written, where that matters: an entity, an escape, or Markdown's delimiter.
    kept: bool = False  # The element's content is not to be translated.
    inner: Sequence[Part] = field(default=(), repr=False)  # Such as an image's `alt`.
    partner: "MarkupToken | None" = field(default=None, repr=False)


def pair(tokens: Sequence[MarkupToken], *, lone_blocks: bool = True) -> list[MarkupToken]:
    """Find each tag's partner, and settle its kind.

    Blocks, and tags around blocks, become breaks. Tags with no partner become fixed. An element that is kept, or that
    has no text of its own, such as a linked badge, becomes one token.
    Without `lone_blocks`, a block's tag needs its partner, so that the `<title>` of a usage line is no break.
    """
    done: list[MarkupToken] = []
    opened: list[int] = []  # Positions in `done`.
    names: Counter[str] = Counter()
    last_break = -1

    def close(end: MarkupToken | None) -> None:
        nonlocal last_break
        position = opened.pop()
        token = done[position]
        names[token.name] -= 1
        is_block = token.name in BLOCKS and (lone_blocks or end is not None)
        is_bare = end and token.name not in EMPHASIS and all(_is_bare(done[i]) for i in range(position + 1, len(done)))
        if is_bare or (token.kept and (end or is_block or token.name in _IMPLIED_ENDS)):
            element = done[position:] + ([end] if end else [])
            token.inner = token.inner if token.kept else [passage for part in element for passage in part.inner]
            token.text = " ".join("".join(part.text for part in element).split())
            token.end = element[-1].end
            del done[position + 1 :]
            end = None
        token.kind = "break" if is_block or (end and last_break > position) else "open" if end else "fixed"
        if end:
            end.kind = "close" if token.kind == "open" else "break"
            token.partner, end.partner = end, token
            done.append(end)
        last_break = len(done) - 1 if token.kind == "break" else min(last_break, len(done) - 1)

    for token in tokens:
        if token.kind != "close" and token.name:
            for _ in range(_ended([done[position].name for position in opened[-MAX_NESTING:]], token.name)):
                close(None)
        if token.kind == "close" and names[token.name]:
            while done[opened[-1]].name != token.name:
                close(None)
            close(token)
            continue
        if token.kind == "open":
            opened.append(len(done))
            names[token.name] += 1
        elif token.kind in ("close", "fixed"):
            token.kind = "break" if lone_blocks and token.name in BLOCKS else "fixed"
        if token.kind == "break":
            last_break = len(done)
        done.append(token)
    while opened:
        close(None)
    return done


def runs(paired: Iterable[MarkupToken]) -> Iterator[list[MarkupToken]]:
    """The stretches between breaks that have words. Links with no word between them are a menu, and no sentence."""
    for _, group in groupby(paired, lambda token: token.kind == "break"):
        run = list(group)
        links = _links(run)
        yield from filter(_has_words, links or [run])


def peeled(run: list[MarkupToken], *, fixed: bool) -> list[MarkupToken]:
    """A run without the tags around all of it, and with `fixed`, without icons and the like at its ends."""
    first, last = 0, len(run) - 1

    def is_loose(token: MarkupToken) -> bool:
        return not token.text.strip() and (token.kind == "text" or (fixed and token.kind == "fixed"))

    while True:
        if is_loose(run[first]):
            first += 1
        elif is_loose(run[last]):
            last -= 1
        elif run[first].partner is run[last]:
            first, last = first + 1, last - 1
        else:
            return run[first : last + 1]


def _links(run: Sequence[MarkupToken]) -> list[list[MarkupToken]]:
    """What each `<a>` holds, or nothing if there are words outside them."""
    links: list[list[MarkupToken]] = []
    end = None
    for token in run:
        if end is None and token.kind == "open" and token.name == "a":
            end = token.partner
            links.append([])
        elif token is end:
            end = None
        elif end:
            links[-1].append(token)
        elif _has_words([token]):
            return []
    return links


def _ended(opened: Sequence[str], following: str) -> int:
    """How many of the innermost open elements end where `following` starts."""
    inside: set[str] = set()
    count = 0
    for depth, name in enumerate(reversed(opened), 1):
        starts, shields = _IMPLIED_ENDS.get(name, ((), ()))
        if following in starts and inside.isdisjoint(shields):
            count = depth
        inside.add(name)
    return count


def _is_bare(token: MarkupToken) -> bool:
    return token.kind == "fixed" or (token.kind == "text" and not token.text.strip())


def _has_words(run: Iterable[MarkupToken]) -> bool:
    return any(token.kind == "text" and any(map(str.isalnum, token.text)) for token in run)
