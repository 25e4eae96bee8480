"""Fractions and powers of ten, which have several runs of digits and one value."""

import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

_START, _END = r"(?<![a-z0-9/⁄]|[0-9][.,])", r"(?![0-9/⁄]|[.,][0-9])"
_FRACTION = regex.compile(
    rf"{_START}(?:(?:(?P<whole>[1-9][0-9]?)[ -])?(?P<top>[1-9][0-9]?)[/⁄](?P<bottom>[1-9][0-9]{{0,3}}){_END}"
    r"|(?:(?P<whole>[1-9][0-9]?) ?)?(?P<sign>[¼-¾⅐-⅞]))"
)
_POWER = regex.compile(
    rf"{_START}(?:(?P<factor>[0-9]{{1,9}}(?:[.,][0-9]+)?)(?:e|\s?[×x*·]\s?10(?:\^|(?=[⁻\p{{No}}])))|10(?:\^|(?=⁻)))"
    rf"(?P<exponent>[-−+]?[0-9][0-9]?|⁻?[⁰¹²³⁴-⁹]{{1,2}})(?![a-z\p{{No}}]){_END}"
)
_USUAL_DENOMINATORS = (2, 3, 4, 6, 8, 16, 32, 64)


class Notation(NamedTuple):
    start: int
    end: int
    value: Decimal
    numerator: int | None = None


def notations(lower: str, has_unit: Callable[[int], object]) -> Iterator[Notation]:
    """Those of a text in lower case. `has_unit` tells whether a unit follows a place."""
    for found in _FRACTION.finditer(lower):
        parts = (
            unicodedata.normalize("NFKC", found["sign"]).split("⁄") if found["sign"] else found.group("top", "bottom")
        )
        top, bottom = map(int, parts)
        # Any other pair is a score, a date or a name: `8/10`, `12/25`, `24/7`.
        if top < bottom and (top == 1 or bottom in _USUAL_DENOMINATORS or found["sign"] or has_unit(found.end())):
            yield Notation(found.start(), found.end(), int(found["whole"] or 0) + Decimal(top) / bottom, top)
    for found in _POWER.finditer(lower):
        exponent = int(unicodedata.normalize("NFKC", found["exponent"]).replace("−", "-"))
        yield Notation(found.start(), found.end(), Decimal((found["factor"] or "1").replace(",", ".")).scaleb(exponent))
