"""What must survive translation, as parsers other than the product's see it."""

import re
from collections import Counter

import lxml.html
from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def html_structure(text):
    """Each element with its ancestors, its untranslated attributes, and its text if it is code."""
    found = Counter()
    for element in lxml.html.document_fromstring(
        f"<body>{text}".encode(), lxml.html.HTMLParser(encoding="utf-8")
    ).iter():
        path = tuple(str(node.tag) for node in (element, *element.iterancestors()))
        attributes = tuple(
            (name, "" if name in ("alt", "title", "placeholder", "aria-label") else value)
            for name, value in element.items()
        )
        found[
            path, attributes, element.text_content() if element.tag in ("code", "pre", "script", "style") else ""
        ] += 1
    return found


def markdown_structure(text):
    text = re.sub(r"(?m)^(\[\^\w+\]):", r"\1", text)  # This parser would take a footnote for a link's definition.
    text = re.sub(r'<a id="[^"]*"></a>', "", text)  # A translated heading gets its old anchor.
    return html_structure(_MARKDOWN.render(text).replace("<del>", "<s>").replace("</del>", "</s>"))
