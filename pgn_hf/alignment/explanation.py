"""Copy traces as one HTML page, which needs nothing outside itself.

The texts and their colours are plain markup. What only shows on hovering is packed, and unpacked an example at a time.
"""

import base64
import gzip
import hashlib
import html
import json
import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import regex

from ..modeling.spacing import WORD_CHARACTER
from .trace import Step

COPIED_FROM = 0.5
"""The `copy_share` from which a token counts as copied."""

_FILES = Path(__file__).with_name("page")
_INSIDE_A_WORD = regex.compile(
    rf"(?V1)(?<={WORD_CHARACTER})(?={WORD_CHARACTER})|(?=[\p{{M}}\u200c\u200d])|(?<=[\u200c\u200d])"
)
# An HTML parser would drop these, and shift every later span.
_KEPT_IN_PLACE = str.maketrans({"\r": " ", "\0": "\N{REPLACEMENT CHARACTER}"})


@dataclass(frozen=True)
class Explanation:
    """A page. As the last line of a notebook cell, it shows itself."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's, and from those of other pages in it.
        return (
            f'<iframe title="Copy trace" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 560px; border: 0; resize: vertical"></iframe>'
        )


def render(examples: Iterable[tuple[str, dict[str, Any]]], special_ids: Collection[int]) -> Explanation:
    """The page for pairs of a source and its traced result."""
    style, script, template = (
        (_FILES / name).read_text(encoding="utf-8") for name in ("page.css", "page.js", "page.html.jinja")
    )
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(template).render(
        examples=[_example(source, result, special_ids) for source, result in examples],
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return Explanation(page)


class Word(NamedTuple):
    """What lights up together: the space before it, and its runs of text by class. A special token has only a name."""

    gap: str
    runs: list[tuple[str, str]]
    name: str


def _example(source: str, result: dict[str, Any], special_ids: Collection[int]) -> dict[str, Any]:
    output = result["generated_text"].translate(_KEPT_IN_PLACE)
    groups = _group_into_words(result["trace"], output, special_ids)
    words, shown = [], 0
    for steps in groups:
        start = max(shown, steps[0]["span"][0])
        gap, shown, parts = output[shown:start], start, []
        for step in steps:
            if step["span"][1] > shown:
                parts.append((_class_of(step), output[shown : step["span"][1]]))
                shown = step["span"][1]
        runs = [(kind, "".join(text for _, text in run)) for kind, run in groupby(parts, lambda part: part[0])]
        words.append(Word(gap, runs, "" if runs else steps[-1]["token"]))

    visible = [step for step in result["trace"] if step["text"]]
    details = json.dumps([list(map(_details, steps)) for steps in groups], ensure_ascii=False, separators=(",", ":"))
    return {
        "source": source.translate(_KEPT_IN_PLACE),
        "source_direction": _direction(source),
        "output_direction": _direction(output),
        "was_cut": result.get("source_truncated", False),
        "words": words,
        "tokens": len(visible),
        "copied": sum(step["copy_share"] >= COPIED_FROM for step in visible),
        "details": base64.b64encode(gzip.compress(details.encode(errors="replace"), mtime=0)).decode(),
    }


def _direction(text: str) -> str:
    """That of most letters. HTML's `auto` goes by the first, which may belong to a copied name."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _group_into_words(trace: Sequence[Step], output: str, special_ids: Collection[int]) -> list[list[Step]]:
    """A special token stands alone, as does each token in a script without spaces. A bare space is left out."""
    words: list[list[Step]] = []
    for step in trace:
        if step["text"] and words and words[-1][-1]["text"]:
            start, end = step["span"][0], words[-1][-1]["span"][1]
            if start < end or (start == end and _INSIDE_A_WORD.match(output, end)):
                words[-1].append(step)
                continue
        if step["text"] or step["id"] in special_ids:
            words.append([step])
    return words


def _class_of(step: Step) -> str:
    return "c oov" if step["oov"] else "c" if step["copy_share"] >= COPIED_FROM else "g"


def _details(step: Step) -> list[Any]:
    """What page.js reads of a step, with numbers in thousandths. Candidates that round to nothing are left out."""

    def thousandths(number: float) -> int:
        return round(1000 * number)

    shown = [
        option
        for option in step["candidates"]
        if option["id"] == step["id"] or thousandths(option["generated"] + option["copied"])
    ]
    places = [[*place["span"], thousandths(place["weight"])] for place in step["pointer"]]
    # A generated token may be in the source by chance. It came from there only if the pointer was there too.
    came_from = step["copy_share"] >= COPIED_FROM or any(place[:2] == step["source_span"] for place in places)
    return [
        thousandths(step["p_gen"]),
        thousandths(step["copy_share"]),
        int(step["oov"]),
        [option["id"] for option in shown].index(step["id"]),
        [[option["token"], thousandths(option["generated"]), thousandths(option["copied"])] for option in shown],
        [[start, end - start, weight] for start, end, weight in places],
        *((step["source_span"] or []) if came_from else []),
    ]
