"""Syntax that earns more than being kept: what parts a message's forms, and delimiters with prose between them."""

from collections.abc import Iterator
from itertools import pairwise

import regex

from ...documents.units import OBJECT
from ...text.words import WORD_CHARACTER, Span
from .syntax import ANSI, SIGN, compiled, filled, groups

_FREE = rf"(?<![{WORD_CHARACTER}{SIGN}/+§!:])"
_TEXT, _IN_BRACKETS = r".{1,500}?", r"[^\[\]\n]{1,500}+"
_PAIRS = [
    compiled(pattern)
    for pattern in (
        # BBCode and its kin.
        r"(?P<a>[\[{]#?(?!code\b)(?P<name>\w++)(?:[= ][^\[\]{}\n]{0,200})?[\]}])"
        rf"{_TEXT}(?P<z>[\[{{]/(?P=name)?[\]}}])",
        # The links of Markdown and of wikis, and prose in brackets.
        rf"{_FREE}(?P<a>[!^]?\[){_IN_BRACKETS}(?P<z>\]\((?:[^()\n]|\([^()\n]*+\)){{0,500}}+\)|(?<=\p{{Ll}}{{3}})\]\[{_IN_BRACKETS}\])",
        r"(?P<a>\[\[[^\[\]\|\n]{1,200}+\|)[^\[\]\|\n]{1,500}+(?P<z>\]\])",
        rf"{_FREE}(?P<a>\[(?:(?:https?:|\$\d|\{{\{{)[^\s\[\]]*+ |(?=\p{{L}}++ \p{{L}}|\p{{Lo}})))"
        rf"[^\[\]=\n]{{1,500}}+(?P<z>\])(?!{SIGN})",
        # The roles and links of reST. A message takes `<target>` for a tag.
        rf"(?P<a>(?::[\w:]{{1,30}}:)?`)(?<!``)[^`<\n]{{1,500}}?(?P<z>\s(?:<[^<>`]*+>|{OBJECT})`(?:__?|(?<=:`[^`]*+`)))",
        r"(?P<a>:(?:guilabel|menuselection|dfn|emphasis|strong):`)[^`\n]{1,500}+(?P<z>`)",
        # LaTeX's commands for text.
        r"(?P<a>\\(?:(?:href|textcolor)\{[^{}]*+\}|text(?!tt|color)\w*+|emph|underline|(?:sub)*section\*?|chapter|caption"
        r"|footnote|title)\{)(?:[^{}]|\{[^{}]*+\}){1,500}+(?P<z>\})",
        rf"(?P<a>(?:{ANSI}[\d;]*[1-9][\d;]*+m){{1,5}}+)(?:(?!{ANSI}).){{1,500}}+(?P<z>{ANSI}0*+m)",
        # Emphasis, but not `__name__` or `_NAME_`.
        rf"{_FREE}(?!(?a:__\w+__|_[A-Z]+_))(?P<a>\*{{1,3}}+|_{{1,3}}+|~~|==|'{{2,5}}+)(?![\s=~]){_TEXT}"
        rf"(?<![\s*_])(?P<z>(?P=a))(?![{WORD_CHARACTER}*_=])",
    )
]
_INTERVAL = r"(?:\{[\d, ]++\}|[\[\]][-\d*Inf ]++,[-+\d*Inf ]++[\[\]])"
_BARS = compiled(rf"(?:^|(?<!\|)\|(?!\|))\s*+{_INTERVAL}|(?<![\|<@\~\^=*])\|(?![\|>@\~\^=*])")
_LONE = compiled(r"(?<![!-ÿ])\|++(?![!-ÿ])|(?<=[\w.!?])\|(?=\s)|(?<=[.!?])\|(?=\w)|\\[nrt](?![a-z_])")


def pair_spans(text: str) -> Iterator[tuple[Span, Span]]:
    """The opening and closing delimiters that are inside no other syntax. Two pairs may overlap."""
    inside = filled(" " * (len(text) + 1), [(start + 1, end) for start, end in groups(text)], "~")
    for pattern in _PAIRS:
        for found in pattern.finditer(text):
            if inside[found.start()] == inside[found.end()] == " ":
                yield found.span("a"), found.span("z")


def break_spans(text: str) -> list[Span]:
    """What no sentence crosses: a spelled line break, and the bars and intervals of `{0} no seat|[1,*] some seats`."""
    outer = filled(text, groups(text), "~")
    bars = [found for found in _BARS.finditer(text) if "|" not in found[0] or outer[found.start()] == "|"]
    forms = [text[start + 1 : end] for start, end in pairwise([-1, *(bar.start() for bar in bars), len(text)])]
    *_, one, other = (set(regex.findall(r"(?<![\w$%{:])\p{L}{3}", form.lower())) for form in ["", *forms[-2:]])
    # The forms of a plural have intervals, or a third of their words in common. `yes|no` is syntax.
    has_intervals = any(bar[0] != "|" and bar[0][0] == "|" for bar in bars)
    is_plural = "|" in outer and (has_intervals or 3 * len(one & other) >= len(one | other) > 0)
    return [found.span() for found in (*(bars if is_plural else ()), *_LONE.finditer(outer))]
