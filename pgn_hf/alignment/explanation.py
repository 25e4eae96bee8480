"""Outputs and where their words came from, as one HTML page that needs nothing outside itself.

The texts and their marks are plain markup. What only shows on hovering is packed, and unpacked an example at a time.
"""

import base64
import gzip
import hashlib
import html
import json
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ..data.places import replacing
from ..notes import Note
from ..text.words import Span
from .page.records import RecordExample, crossing, stretches_of, values_of
from .page.words import Word, sentences_of, words_of
from .trace import Step
from .words import Alignment

_FILES = Path(__file__).with_name("page")
# An HTML parser would drop these, and shift every later span.
_KEPT_IN_PLACE = str.maketrans({"\r": " ", "\0": "\N{REPLACEMENT CHARACTER}"})


class Example(NamedTuple):
    """A row of the page. `alignment` has the two texts, and `read` is what the model read of a source that was cut."""

    alignment: Alignment
    trace: Sequence[Step] = ()
    notes: Sequence[Note] = ()
    read: Span | None = None
    by_sentence: bool = False
    """Whether the alignment's spans are sentences, as in a summary's support."""
    question: str | None = None
    documents: Sequence[tuple[str, str]] = ()
    """The name and the text of each, where the source is several documents with nothing between them."""


@dataclass(frozen=True)
class Explanation:
    """A page. As the last line of a notebook cell, it shows itself."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as draft:
            draft.write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's, and from those of other pages in it.
        # Without a base of its own, a link to a row would load the notebook into the frame.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="Where the words came from" sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
            'style="width: 100%; height: 640px; border: 0; resize: vertical"></iframe>'
        )


def render(examples: Iterable[Example | RecordExample]) -> Explanation:
    """They are all of one kind."""
    rows = [_record_row(each) if isinstance(each, RecordExample) else _row(each) for each in examples]
    names = "page.css", "page.js", "records.html.jinja" if rows and "stretches" in rows[0] else "page.html.jinja"
    style, script, template = ((_FILES / name).read_text(encoding="utf-8") for name in names)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(template).render(
        rows=rows,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return Explanation(page)


def _row(example: Example) -> dict[str, Any]:
    """What the template reads of an example."""
    alignment, trace, notes, read, by_sentence, question, documents = example
    source, output = (text.translate(_KEPT_IN_PLACE) for text in (alignment.source, alignment.output))
    start, end = read or (0, len(source))
    words = sentences_of(alignment, notes) if by_sentence else words_of(alignment, trace, notes)
    details = json.dumps([_word_details(word) for word in words], ensure_ascii=False, separators=(",", ":"))
    return {
        "source": {"before": source[:start], "read": source[start:end], "after": source[end:]},
        "source_direction": _direction(source),
        "question": question,
        "documents": [(name, text.translate(_KEPT_IN_PLACE), _direction(text)) for name, text in documents],
        "output": output,
        "output_direction": _direction(output),
        "words": words,
        "counts": Counter(word.kind for word in words),
        "notes": notes,
        "by_sentence": by_sentence,
        "has_trace": bool(trace),
        "details": base64.b64encode(gzip.compress(details.encode(errors="replace"), mtime=0)).decode(),
    }


def _record_row(example: RecordExample) -> dict[str, Any]:
    values = values_of(example)
    stretches = list(stretches_of(example.source, values))
    return {
        "source": example.source.replace("\r\n", " \n").replace("\r", "\n").translate(_KEPT_IN_PLACE),
        "direction": _direction(example.source),
        "question": example.question,
        "found": [value for value in values if value.text is not None],
        "missing": [value for value in values if value.text is None],
        "stretches": stretches,
        "crossing": crossing(stretches),
        "notes": example.notes,
    }


def _direction(text: str) -> str:
    """That of most letters. HTML's `auto` goes by the first, which may belong to a copied name."""
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _word_details(word: Word) -> list[Any]:
    """What page.js reads of a word. Weights are in percent, and other numbers in thousandths."""
    return [[_place(*place) for place in word.places.items()], word.notes, *map(_step_details, word.steps)]


def _step_details(step: Step) -> list[Any]:
    """Candidates that round to nothing are left out, as is a text that only repeats the token's name."""
    shown = [
        option
        for option in step["candidates"]
        if option["id"] == step["id"] or _thousandths(option["generated"] + option["copied"])
    ]
    return [
        step["text"] if step["text"] != step["token"].strip() else "",
        _thousandths(step["p_gen"]),
        _thousandths(step["copy_share"]),
        int(step["oov"]),
        [option["id"] for option in shown].index(step["id"]),
        [[option["token"], _thousandths(option["generated"]), _thousandths(option["copied"])] for option in shown],
        *(_place(**place) for place in step["pointer"][:1]),
    ]


def _place(span: Sequence[int], weight: float) -> list[int]:
    return [span[0], span[1] - span[0], round(100 * weight)]


def _thousandths(number: float) -> int:
    return round(1000 * number)
