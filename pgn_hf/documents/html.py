"""HTML pages and fragments."""

import re
from collections.abc import Iterator

from ..text.languages import language_of, parse_language, script_of
from .html_tokens import ATTRIBUTE, blocks, html_passage, html_tokens, text_tokens, with_drawings
from .lines import LineIndex
from .templates import hide_templates
from .tokens import MarkupToken, pair, runs
from .units import Context, Part, SourcePassage

_RIGHT_TO_LEFT = ("Adlm", "Arab", "Aran", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa")


def parts(source: str, context: Context) -> Iterator[Part]:
    place = LineIndex(source).place
    source, hidden = hide_templates(source)
    yield from hidden
    tokens, end = html_tokens(source, 0, place, _join)
    root = next((token for token in tokens if token.name == "html" and token.kind == "open"), None)
    if end < len(source):
        # In a fragment, `x<y` is likelier than a cut.
        if root or source.startswith("<!", end) or (tokens and tokens[-1].name in ("script", "style")):
            raise ValueError(f"{place(end)}: {source[end : end + 30]!r} is never closed. Is the file cut short?")
        tokens += text_tokens(source[end:], end, _join)
    if context.language:
        _set_languages(source, tokens, root, str(parse_language(context.language)), context.source_language)
    tokens = pair(with_drawings(tokens, place))
    yield from blocks(tokens)
    for token in tokens:
        yield from token.inner
    yield from (html_passage(run, place) for run in runs(tokens))


def _join(space: str) -> str:
    """Wrapped lines are joined. A blank line was meant, even if a browser doesn't show it."""
    return space if space.count("\n") > 1 else " "


def _set_languages(
    source: str, tokens: list[MarkupToken], root: MarkupToken | None, tag: str, source_language: str | None
) -> None:
    """What is marked as in the page's language gets the target's. What is marked as in another is a quotation."""
    direction = "rtl" if script_of(tag) in _RIGHT_TO_LEFT else "ltr"
    own = {language_of(source_language)} - {None}
    for token in tokens:
        if token.kind not in ("open", "fixed") or token.kept:
            continue
        found = {match["name"].lower(): match for match in ATTRIBUTE.finditer(source, token.start, token.end)}
        languages = {name: language_of(_value(found[name])) for name in ("lang", "xml:lang") if name in found}
        if token is root or token.name == "body":
            own |= set(languages.values()) - {None}
        elif not any(languages.values()):
            continue
        elif own and own.isdisjoint(languages.values()):
            token.kept, token.inner = True, ()
            continue
        values = dict.fromkeys(languages or ["lang"] * (token is root), tag)
        if _value(found["dir"]).lower() in ("ltr", "rtl") if "dir" in found else direction == "rtl" and values:
            values["dir"] = direction
        token.inner = [*token.inner, *(_set(token, found.get(name), name, value) for name, value in values.items())]


def _value(attribute: re.Match[str]) -> str:
    return attribute[2] or attribute[3] or attribute[4] or ""


def _set(tag: MarkupToken, attribute: re.Match[str] | None, name: str, value: str) -> SourcePassage:
    if attribute:
        return SourcePassage.edit(attribute.end("name"), attribute.end(), f'="{value}"')
    position = tag.start + 1 + len(tag.name)
    return SourcePassage.edit(position, position, f' {name}="{value}"')
