import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from structure import markdown_structure
from translators import KEPT, hostile, texts, translated

from pgn_hf.documents.reader import parse

PAGE = """---
title: Stays
---
# Title {#id}

[![Build](b.svg "State")](ci) [![PyPI]][id]

A *wrapped*
line with `code`, <kbd>Ctrl</kbd>, <https://a.b>, $x^2$ and a [link](u "Its title").[^1]

> [!NOTE]
> One\\
> two [id] and [id][]

:::tip Stays
Inside
:::

1. First
   - [x] Done

| Name | Sum \\| all |
| ---- | ---: |
| **Bold** | `a` |

```py
code = 1
```

<p align="center">
  <img src="a.png" alt="Logo"> Some
  <b>bold</b> text
</p>

<div translate="no">

Stays

</div>

[id]: https://example.org
[PyPI]: p.svg
[^1]: A note.
"""

SHOUTED = """---
title: Stays
---
# TITLE {#id}

[![BUILD](b.svg "STATE")](ci) [![PyPI]][id]

A *WRAPPED* LINE WITH `code`, <kbd>Ctrl</kbd>, <https://a.b>, $x^2$ AND A [LINK](u "ITS TITLE").[^1]

> [!NOTE]
> ONE\\
> TWO [ID][id] AND [ID][id]

:::tip Stays
INSIDE
:::

1. FIRST
   - [x] DONE

| NAME | SUM \\| ALL |
| ---- | ---: |
| **BOLD** | `a` |

```py
code = 1
```

<p align="center">
  <img src="a.png" alt="LOGO"> SOME <b>BOLD</b> TEXT
</p>

<div translate="no">

Stays

</div>

[id]: https://example.org
[PyPI]: p.svg
[^1]: A NOTE.
"""


def test_only_text_changes():
    assert translated(PAGE, "markdown") == SHOUTED


def test_units_are_plain_text_with_marks():
    (unit,) = parse("\nA **b\\*** &amp; `c`\n![](d)", "markdown", name="a").units
    assert (unit.text, unit.place) == ("A b* & c \ufffc", "line 2")
    assert [(mark.start, mark.end, mark.fixed) for mark in unit.marks] == [(2, 4, False), (7, 8, True), (9, 10, True)]


@pytest.mark.parametrize(
    ("source", "text", "span", "expected"),
    [
        ("a **b** c", "这是“好”的", (2, 5), "这是“**好**”的"),
        ("a _b_ c", "这很好的", (1, 3), "这*很好*的"),
        ("a **b** c", "x y z", (1, 4), "x **y** z"),
        ("a **{b}** c", "是{b}的", (1, 4), "是<strong>{b}</strong>的"),
        ("a *b* c", "x z", (2, 2), "x <em></em>z"),
        ("a [b](u) c", "x!y", (2, 3), "x\\![y](u)"),
        ("a [id] c\n\n[id]: u", "x id", (2, 4), "x [id]\n\n[id]: u"),
    ],
)
def test_a_mark_parses_where_it_lands(source, text, span, expected):
    document = parse(source, "markdown", name="a")
    (unit,) = document.units
    mark = replace(unit.marks[0], start=span[0], end=span[1])
    assert document.write([replace(unit, text=text, marks=(mark,))]).text == expected


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("a", "2 * 3 < 7 & a_b [1] #1!", "2 * 3 < 7 & a_b [1] #1!"),
        ("a", "1. Mai", "1\\. Mai"),
        ("a", "*x*", "\\*x\\*"),
        ("- a", "[x] b", "- \\[x\\] b"),
        ("# a", "C #", "# C \\#"),
        ("|a|\n|-|", "x | y", "|x &#124; y|\n|-|"),
        ("a&nbsp;b", "c\xa0d", "c&nbsp;d"),
    ],
)
def test_only_what_would_be_syntax_is_escaped(source, text, expected):
    assert translated(source, "markdown", lambda unit: replace(unit, text=text)) == expected


def test_urls_and_placeholders_hold_no_emphasis_or_formula():
    source = "See https://x.org/__init__.py in ${a}/${b}."
    assert [(unit.text, unit.marks) for unit in parse(source, "markdown", name="a").units] == [(source, ())]


def test_a_tag_that_is_only_mentioned_starts_no_block():
    assert texts("Use <script> or <title>.\n\nMore", "markdown") == ["Use \ufffc or \ufffc.", "More"]


def test_rules_in_the_middle_are_no_front_matter():
    assert texts("One\n\n---\nTwo\n\n---\n", "markdown") == ["One", "Two"]


INLINE = st.sampled_from(
    [
        *["word", "*a*", "**b _c_ d**", "~~e~~", "`f`", "[g](u 't')", "[id]", "[h][id]", "![i](v)", "[![j](v)](u)"],
        *["<b>k</b>", "<br>", "<!-- l -->", "<https://m.org>", "&amp;", "\\*", "[`n`](u)", "**`o`**", "好"],
        *["%(user_name)s", "{{ a_b }}", "{% if a > b %}", "https://x/a_b?c=1&d=2", "${x}"],
    ]
)
BLOCKS = ["{}", "# {}", "{}\n---", "- {}\n- z", "> 1. {}", "| {} | z |\n|-|-|", "y | z\n-|-\n{} | z", "> y  \n> {}"]


@settings(max_examples=200)
@given(st.lists(INLINE, max_size=5), st.sampled_from([*BLOCKS, "<p>\n{}\n</p>"]), st.integers())
def test_whatever_a_translator_writes_stays_text(words, block, seed):
    if block.startswith("<p>"):
        words = [word for word in words if word != "<https://m.org>"]
    source = block.format(" ".join(["Start", *words])) + "\n\n[id]: w\n"
    output = translated(source, "markdown", hostile(random.Random(seed)))
    assert markdown_structure(output) == markdown_structure(source)
    assert "Ende" in MarkdownIt().render(output)
    for kept in KEPT.findall(" ".join(word for word in words if word[0] != "<")):
        assert output.count(kept) == source.count(kept)
