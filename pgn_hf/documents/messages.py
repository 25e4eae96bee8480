"""One string of a catalogue or locale file. It may hold HTML, and its line breaks count."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from .accelerators import Accelerator
from .choices import choices, with_plural_branches
from .escaping import IcuSafe
from .html_tokens import ENTITY, IN_HTML, entity, html_tokens, text_tokens
from .marks import Escapes, Run
from .tokens import MarkupToken, pair, peeled, runs
from .units import Context, Document, Part, Unit

# A message without tags may never reach a browser, so `Save & close` and `a < b` get no entities.
_IN_PLAIN_MESSAGE = Escapes(entity, unsafe=re.compile(rf"{ENTITY}|<(?=[A-Za-z/!?][^>]*>|\d[\d:.]*/?>)"))
_NO_TAG = re.compile("<[A-Za-z][a-z]+(?: [A-Za-z]+)*>")
_UNNAMED = re.compile(r"%[sd@](?!\w)|\{\}")


def message(text: str, place: str, context: Context) -> Document:
    if context.language:
        text = with_plural_branches(text, context.language)
    return IcuSafe(text, partial(_passages, place=place, language=context.source_language))


def _passages(source: str, place: str, language: str | None) -> Iterator[Part]:
    if accelerator := Accelerator.of(source, language):
        at = accelerator.found.start("sign")
        source = f"{source[:at]}_{source[at + 1 :]}"  # Or `&copy` would be an entity.
    tokens, end = html_tokens(source, 0, lambda _: place, str)
    tokens = pair([*tokens, *text_tokens(source[end:], end, str)], lone_blocks=False)
    _keep_choices_whole(tokens, source)
    _settle_tags(tokens, source)
    escapes = _escapes(tokens)

    def write(run: Run, unit: Unit) -> Sequence[str | slice]:
        return accelerator.written([*run.tokens(unit, escapes)]) if accelerator else [*run.write(unit, escapes)]

    for token in tokens:
        yield from token.inner
    for found in runs(tokens):
        found = peeled(found, fixed=False)
        run = Run([*accelerator.marked(found)] if accelerator else found, lambda _: place)
        yield run.passage(partial(write, run))


def _keep_choices_whole(tokens: Sequence[MarkupToken], source: str) -> None:
    """A block's tag in a branch ends no unit. It reads as a line break."""
    spans = [(choice.head.start(), choice.end) for choice in choices(source)]
    for token in reversed(tokens):
        while spans and token.start < spans[-1][0]:
            spans.pop()
        if token.kind == "break" and spans and token.start < spans[-1][1]:
            token.kind, token.text = "fixed", "\n"


def _settle_tags(tokens: Sequence[MarkupToken], source: str) -> None:
    """`<no name>` is no tag. Those of `<a href="%s">` must keep their order among placeholders, so they read as one."""
    has_order = len(_UNNAMED.findall(source)) > 1
    for token in tokens:
        spelling = source[token.start : token.end]
        if token.kind == "fixed" and (_NO_TAG.fullmatch(source) or (_NO_TAG.fullmatch(spelling) and " " in spelling)):
            token.kind, token.text = "text", spelling
        elif token.kind in ("open", "fixed") and has_order and _UNNAMED.search(spelling):
            for tag in filter(None, (token, token.partner)):
                tag.kind, tag.text, tag.partner = "fixed", "%s", None


def _escapes(tokens: Sequence[MarkupToken]) -> Escapes:
    """What the source has bare may be syntax, as in `<<name>>` and `&#x`, so it gets no entity."""
    texts = [token for token in tokens if token.kind == "text"]
    escapes = _IN_PLAIN_MESSAGE if len(texts) == len(tokens) else IN_HTML
    bare = " ".join(token.text for token in texts if not token.spelling)
    signs = set("&<>").intersection(bare) - {token.text for token in texts if token.spelling}
    words = set(re.findall(rf"(?:{escapes.unsafe.pattern})#?\w+", bare))
    return Escapes(entity, _without(escapes.unsafe, words), _without(escapes.doubtful, signs))


def _without(pattern: re.Pattern[str], starts: set[str]) -> re.Pattern[str]:
    return re.compile(f"(?!{'|'.join(map(re.escape, sorted(starts)))})(?:{pattern.pattern})") if starts else pattern
