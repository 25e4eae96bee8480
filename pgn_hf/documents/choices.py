"""A message's plurals and other choices, as ICU, Fluent, Java, MediaWiki and SmartFormat write them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ..text.languages import PLURAL_FORMS, plural_forms
from ..text.words import Span, stripped

CHOICE = re.compile(
    r"\{\s*(?:[\w.]+\s*,\s*(?:(?P<icu>plural|selectordinal|select)|(?P<java>choice))\s*,"
    r"|(?P<fluent>[$\w][^{}\n]{0,100}?)->|\{(?i:plural|gender):[^|]{0,100}\||\w*:(?:plural|p):)"
)
"""How one starts."""
MAX_DEPTH = 20
"""Of choices inside choices. Deeper ones stay as they are."""
_COPY_DEPTH = 3
"""Each level of plurals that gets new branches multiplies the text."""
_OPENING = {")": "(", "]": "[", "}": "{"}
_ICU_KEY, _FLUENT_KEY, _BAR = (re.compile(key) for key in (r"(=?\b\w++)\s*\{", r"\n[ \t]*+\*?\[([^\[\]\n]*)\]", r"\|"))
_LIMIT, _EXACT = re.compile(r"[^#<≤|]*[#<≤]|"), re.compile(r"\d+=|")


class Branch(NamedTuple):
    """`whole` has its key and its braces too, and the space before them."""

    key: str
    text: Span
    whole: Span


class Choice(NamedTuple):
    head: re.Match[str]
    end: int
    branches: list[Branch]


def brackets(text: str) -> dict[int, int]:
    """Where each bracket that has a partner opens, and where its partner ends."""
    opened: dict[str, list[int]] = {opening: [] for opening in _OPENING.values()}
    ends = {}
    for found in re.finditer(r"[][(){}]", text):
        if found[0] in opened:
            opened[found[0]].append(found.start())
        elif waiting := opened[_OPENING[found[0]]]:
            ends[waiting.pop()] = found.end()
    return ends


def choices(text: str) -> Iterator[Choice]:
    """The outermost ones whose braces close."""
    ends, position = brackets(text), 0
    while head := CHOICE.search(text, position):
        if head.start() not in ends:
            return
        position = ends[head.start()]
        if head.end() < position and (branches := list(_branches(text, head, ends))):
            yield Choice(head, position, branches)


def _branches(text: str, head: re.Match[str], ends: dict[int, int]) -> Iterator[Branch]:
    start, end = head.end(), ends[head.start()] - (2 if head[0].startswith("{{") else 1)
    outer, position = [], start
    for opening in re.compile(r"\{|\[\[").finditer(text, start, end):  # What is nested has keys and bars of its own.
        if opening.start() >= position and opening.start() in ends:
            outer.append((position, opening.start() + 1))
            position = ends[opening.start()]
    separator = _ICU_KEY if head["icu"] else _FLUENT_KEY if head["fluent"] else _BAR
    keys = [key for span in (*outer, (position, end)) for key in separator.finditer(text, *span)]
    if head["icu"]:
        for key in keys:
            last = ends[key.end() - 1]
            yield Branch(key[1], (key.end(), last - 1), (key.start() - text[key.start() - 1].isspace(), last))
    elif head["fluent"]:
        for key, following in zip(keys, [*(key.start() for key in keys[1:]), end], strict=False):
            span = stripped(text, (key.end(), following))
            yield Branch(key[1], span, (key.start(), span[1]))
    else:
        for bar, last in pairwise([start - 1, *(key.start() for key in keys), end]):
            limit = (_LIMIT if head["java"] else _EXACT).match(text, bar + 1, last)
            yield Branch("", (limit.end() if limit else bar + 1, last), (bar, last))


def with_plural_branches(text: str, language: str, depth: int = 0) -> str:
    """With a copy of each plural's `other` for every form that `language` has and the plural lacks."""
    pieces, position = [], 0
    for head, _, branches in choices(text) if depth < _COPY_DEPTH else ():
        lacking = _lacking(head, {branch.key: text[slice(*branch.text)] for branch in branches}, language)
        for key, (start, end), (first, last) in branches:
            opening = text[first:start]
            rest = with_plural_branches(text[start:end], language, depth + 1) + text[end:last]
            copies = [opening.replace("*", "").replace(key, form) + rest for form in lacking if key == "other"]
            if key in lacking:
                opening = opening.replace(key, "=1" if head["icu"] else "1")
            pieces += [text[position:first], *copies, opening + rest]
            position = last
    return "".join([*pieces, text[position:]])


def _lacking(head: re.Match[str], own: dict[str, str], language: str) -> list[str]:
    """The forms to add. `one` is among them if it shows no number: "One file" won't do for Russian's 21."""
    if "other" not in own or head["icu"] == "select" or (head["fluent"] and "one" not in own):
        return []
    numbers = plural_forms(language, is_ordinal="ordinal" in head[0])
    counting = {key for key, text in own.items() if re.search("[#{]", text)}
    is_exact = numbers["one"] > 2 and "other" in counting and "one" not in counting and not {"=1", "1"} & own.keys()
    # Flutter takes `=1` for `one`, which would replace it.
    has = {*own, *(form for number, form in enumerate(PLURAL_FORMS[:3]) if f"={number}" in own and numbers[form] < 3)}
    return [form for form in PLURAL_FORMS if form in numbers and (form not in has or (form == "one" and is_exact))]
