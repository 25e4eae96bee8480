"""One string of a catalogue or locale file. It may hold HTML, and its line breaks count."""

import re
from collections.abc import Iterator
from functools import partial

from .escaping import IcuSafe
from .html_tokens import ENTITY, IN_HTML, entity, html_tokens, text_tokens
from .marks import Escapes, Run
from .tokens import pair, peeled, runs
from .units import Document, Part

# A message without tags may never reach a browser, so `Save & close` and `a < b` get no entities.
_IN_PLAIN_MESSAGE = Escapes(entity, unsafe=re.compile(rf"{ENTITY}|<(?=[A-Za-z/!?][^>]*>|\d[\d:.]*/?>)"))


def message(text: str, place: str) -> Document:
    return IcuSafe(text, partial(_passages, place=place))


def _passages(source: str, place: str) -> Iterator[Part]:
    tokens, end = html_tokens(source, 0, lambda _: place, str)
    tokens = pair([*tokens, *text_tokens(source[end:], end, str)], lone_blocks=False)
    escapes = _IN_PLAIN_MESSAGE if all(token.kind == "text" for token in tokens) else IN_HTML
    for token in tokens:
        yield from token.inner
    for found in runs(tokens):
        run = Run(peeled(found, fixed=False), lambda _: place)
        yield run.passage(partial(run.write, escapes=escapes))
