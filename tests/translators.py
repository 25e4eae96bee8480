"""Stand-ins for a model, which keep to what a translator promises about marks."""

import re
from dataclasses import replace

from pgn_hf.documents.reader import parse
from pgn_hf.documents.units import Mark

HOSTILE = [
    *"* ** _ __ ` `` ~ ~~ [ ] ( ) ! # - + = | \\ < > & $ : \" ' % { } { x } “ ” 。 ： 好 é".split(" "),  # noqa: SIM905
    *[
        "<b>",
        "</b>",
        "<!--",
        "-->",
        "<script>",
        "&amp;",
        "&#65;",
        "&copy ",
        "[a](b)",
        "[id]",
        "[^1]",
        "[x] ",
        "[!NOTE]",
    ],
    *[
        "1. ",
        "- ",
        "> ",
        "# ",
        "---",
        "```",
        ":::",
        "    ",
        "\n",
        "\n\n",
        "\t",
        " ",
        " ",
        " ",
        "Wort",
        "50 % der",
        "\0",
    ],
    "00:00:01,000 --> 00:00:02,000",
]
KEPT = re.compile(r"%(?:\(\w+\))?[sdr%]|\{\{.*?\}\}|\{%.*?%\}|\$?\{\w*\}|https?://[^\s\ufffc]*\w")


def rewrite(unit, change, shuffle=lambda parts: None):
    """`unit` with `change` applied to each stretch of text between marks, and siblings in the order of `shuffle`."""
    marks, todo, text = [], list(unit.marks), ""

    def read(start, end, parent):
        parts = []
        while todo and (parent is None or todo[0].key.start < parent.key.partner.start):
            mark = todo.pop(0)
            inside = unit.text[mark.start : mark.end] if mark.fixed else read(mark.start, mark.end, mark)
            parts += [(None, change(unit.text[start : mark.start])), (mark, inside)]
            start = mark.end
        parts.append((None, change(unit.text[start:end])))
        shuffle(parts)
        return parts

    def write(parts):
        nonlocal text
        for mark, inside in parts:
            start, index = len(text), len(marks)
            if isinstance(inside, str):
                text += inside
            else:
                write(inside)
            if mark:
                marks.insert(index, Mark(start, len(text), mark.key, mark.fixed))

    write(read(0, len(unit.text), None))
    return replace(unit, text=text, marks=tuple(marks))


def shouting(unit):
    """Capitals, but for placeholders and URLs."""
    return rewrite(unit, lambda text: re.sub(f"({KEPT.pattern})|.", lambda match: match[1] or match[0].upper(), text))


def hostile(random):
    """Writes every format's syntax, keeps placeholders and URLs, and moves marks about."""

    def junk():
        return "".join(random.choices(HOSTILE, k=random.randrange(4)))

    def translate(unit):
        new = rewrite(
            unit, lambda text: junk() + "".join(f" {kept} {junk()}" for kept in KEPT.findall(text)), random.shuffle
        )
        return replace(new, text=new.text + junk() + "Ende" + junk())

    return translate


def translated(text, format, translator=shouting, language=None):
    document = parse(text, format, name="sample", language=language)
    return document.write([translator(unit) for unit in document.units]).text


def texts(text, format):
    return [unit.text for unit in parse(text, format, name="sample").units]


def unmarked(sample):
    """A sample has what must be translated in «guillemets»."""
    return re.sub("[«»]", "", sample)


def shouted(sample):
    return re.sub("(?s)«(.*?)»", lambda match: match[1].upper(), sample)
