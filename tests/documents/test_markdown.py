import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from structure import markdown_structure
from translators import KEPT, hostile, shouted, texts, translated, unmarked

from pgn_hf.documents.reader import parse

PAGE = """---
title: Mine
slug: stays
---
# Title {#id}

[![Build](b.svg "State")](ci) [![PyPI]][id]

A *wrapped*
line with `code`, <kbd>Ctrl</kbd>, <https://a.b>, $x^2$ and a [link](u "Its title").[^1]

> [!NOTE]
> One\\
> two [id] and [id][]

:::tip Mine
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
title: MINE
slug: stays
---
# TITLE {#id}

[![BUILD](b.svg "STATE")](ci) [![PyPI]][id]

A *WRAPPED* LINE WITH `code`, <kbd>Ctrl</kbd>, <https://a.b>, $x^2$ AND A [LINK](u "ITS TITLE").[^1]

> [!NOTE]
> ONE\\
> TWO [ID][id] AND [ID][id]

:::tip MINE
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


@pytest.mark.parametrize(
    "page",
    [
        '!!! note "«A *nice* title»"\n    «Body»\n\n        code\n\n    ???+ tip\n        - «item»',
        '=== "«Windows»"\n    «Run it»\n=== "«C»"\n\n    ```c\n    !!! note "code {{"\n    ```\n\n«End» }}',
        "/// tab | «First»\n    new: true\n«Inside»\n///",
        "::: package.Class\n    options:\n      show_source: false\n\n:::tip[«Title»]\n:class: wide\n«Body»\n:::",
        "/// html | div.result\n«See» [«this»][elsewhere] «for» \\(a + b\\) \\(n-1\\)\n///\n\n\\[\nx = y\n\\]",
        "/// note\n«Fruit» | «Price»\n--- | ---\n«Pear» | 2\n\n«List»\na. «one»\nb. «two»\n///",
        '{{< figure src="a.png" caption="«A door»" >}}\n\n«See» {% include a.html title="«This»" kind="that" %}',
        "«One»\n«Two»\n:   «Meaning»\n\n    «More»",
        '%%% made-up\n«Body»\n&& other\n«More»\n{: .wide }\n\n--8<-- "file.md"\n*[HTML]: «Its name»',
        "{{< highlight go >}}\nfunc main\n\nprint it\n{{< /highlight >}}\n{{% notice %}}\n«A note.»\n{{% /notice %}}",
        "{% highlight ruby %}\ndef a\n{% endhighlight %}\n«Text» {% if a %}«yes»{% else %}«no»{% endif %}",
        '«See» ![«a door»]({{< static "door.png" >}}) «by» {{ site.name }}, `{% raw %}` «and» `{% endraw %}`',
        '<?php\nif ($a > 1) {\n\n echo "a b";\n}\n?>\n\n<div markdown>\n- «one»\n- «two»\n</div>',
        "+++\ntitle = \"«Hello»\"\n[params]\ntitle = 'no'\n+++\n## «Head» { #id .wide }\n[«Go»](a.md){ .button }",
    ],
)
def test_extensions_keep_their_lines_and_their_code(page):
    assert translated(unmarked(page), "markdown") == shouted(page)


def test_the_body_of_an_unknown_tag_stays_with_a_note_if_it_may_be_code():
    document = parse("Text\n\n{{< chart >}}\ntype = bar\n{{< /chart >}}", "markdown", name="a")
    assert [unit.text for unit in document.units] == ["Text"]
    assert ["`chart`" in skipped.message for skipped in document.skipped] == [True]


MDX = """import Tabs from '@theme/Tabs';
export const Note = () => {

  return <b>some words</b>;
};

# «Hello» {props.name}

{/* a comment */}

<Tabs values={[
  {label: 'Some words'},
]}>
    <Tabs.Item value="win" label="«Windows»" {...rest}>
        «Use **this**, or» <Link to="/a">«that»</Link>.

        - «one»
        - «two»

        ```js
        const a = {b: "text
        ```
    </Tabs.Item>
    <Card>«First»</Card>
    <Card>«Second» \\{«two words»\\}</Card>
</Tabs>
"""


def test_mdx():
    assert translated(unmarked(MDX), "mdx") == shouted(MDX)
    assert "Use this, or that." in texts(unmarked(MDX), "mdx")
    assert translated("a", "mdx", lambda unit: replace(unit, text="{b <3")) == "\\{b \\<3"


def test_a_heading_keeps_the_anchors_that_links_use():
    page = "# Größe & `Form`\n## Use\n## Use\n## Other\n## 5G\n## Own {#own}\n\n"
    links = "[1](#größe--form) [2](#groe-form) [3](#use-1) [4](#5g) [5](#own)"
    assert translated(page + links, "markdown") == (
        '# <a id="groe-form"></a><a id="größe--form"></a>GRÖSSE & `Form`\n## USE\n## <a id="use-1"></a>USE\n'
        f"## OTHER\n## 5G\n## OWN {{#own}}\n\n{links}"
    )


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


@pytest.mark.parametrize("format", ["markdown", "mdx"])
@pytest.mark.parametrize(
    "sample",
    [
        '«Ünï» [«it»][a]\n\n[a]: é.md "«The page»"\n  [b]: b\n  («More»)\n[//]: # (A remark)\n\n[^1]: «Lee (a book)»',
        "«Press» <svg><title>«Close it»</title><style>a b</style><text>«By» <tspan>«year»</tspan></text></svg> «now»",
        '<svg translate="no">\n<text>As it is</text>\n</svg>',
    ],
)
def test_titles_of_definitions_and_labels_of_drawings(format, sample):
    assert translated(unmarked(sample), format) == shouted(sample)


def test_a_sentence_in_an_unknown_place_gets_a_note():
    page = (
        "---\nslug: my page\nhero:\n  tagline: Build things with ease\n---\n"
        '<a class="btn is big" style="color: red" face="Times New Roman" data-confirm="Are you sure?">Go</a>\n\n'
        '{% include note.html id="a" content="Do not try this." %}'
    )
    notes = [skipped.message.split(" may ")[0] for skipped in parse(page, "markdown", name="a").skipped]
    assert notes == ["`hero.tagline`", "`data-confirm`", "A string in a template's tag"]
