"""What an identifier is, and the ways to write a source's numbers. The guard lets a value begin only as one of them."""

import re
from collections.abc import Iterator
from datetime import time
from decimal import Decimal

import regex

from ..text.folding import fold
from ..text.number_words import HAN, PERCENT, NumberWords, number_words, spellings
from ..text.numbers import DASHES, MINUS_WORDS, NUMBER, OTHER_MARKS, SHORT_SCALE, Mention, is_money
from .text_rule import ALPHANUMERIC

CHAIN = regex.compile(
    # `25-year-old` and `19th-century` are a value and then words.
    rf"(?>{NUMBER.pattern}\p{{Ll}}*)(?=[-/]\p{{Ll}})"
    rf"|{ALPHANUMERIC}+(?:(?:[-_/]|(?<=[0-9])[.,](?=[0-9])){ALPHANUMERIC}+)*"
)
"""Letters and digits with the signs that join them. One with a digit is a number, a range or an identifier."""
NUMBER_AND_ENDING = regex.compile(rf"{NUMBER.pattern}\p{{Ll}}+")
"""`5mg` and `19th` are identifiers in their spelling, and numbers in their value."""
SPACED_CHAIN = regex.compile(
    rf"(?<!{ALPHANUMERIC}){ALPHANUMERIC}+(?:(?: ?[-_/] ?|(?<=\d) ?[.,] ?(?=\d)){ALPHANUMERIC}+)+"
)
"""A chain as WordPiece decodes it: `A - 1042`."""
_IN_FRONT = regex.compile(r"[a-z]{3}|[a-z]{0,2}\p{Sc}")
_NUMBER_OR_RANGE = re.compile(rf"{NUMBER.pattern}(?:[-/]{NUMBER.pattern})?")
_WORDS_AT_ENDS = regex.compile(r"^(?:\p{Ll}{2,}-)+|(?:-\p{Ll}{2,})+$")
_DATE = re.compile(r"(?<![0-9.,])[0-9]+([-/.])[0-9]+\1[0-9]+")
_SIGN = re.compile(r"^\D*?(?=\.?\d)")
_YEARS, _ORDINALS = range(1000, 2200), range(1, 200)


def identifiers(folded: str) -> list[regex.Match[str]]:
    chains = CHAIN.finditer(folded) if NUMBER.search(folded) else ()
    return [chain for chain in chains if NUMBER.search(chain[0]) and not _NUMBER_OR_RANGE.fullmatch(chain[0])]


def identifier_forms(folded: str, separators: bool) -> set[str]:
    """A text's identifiers, and the parts of them that stand alone."""
    found = {part for chain in identifiers(folded) for part in (chain[0], *chain[0].split("/")) if NUMBER.search(part)}
    found |= {_WORDS_AT_ENDS.sub("", form) for form in found}
    if separators:
        found |= {re.sub("[-/.]", sign, date[0]) for date in _DATE.finditer(folded) for sign in "-/."}
        found |= {re.sub("(?<=0)s$", "er", form) for form in found}  # `1990er`
    return found


def number_forms(number: Mention, languages: tuple[str, ...], marks: str, units: set[str], clocks: bool) -> set[str]:
    """Without its sign, with any of the decimal `marks`, and with those of its `units` that can be joined to it."""
    written = _SIGN.sub("", fold(number.text))
    forms = {written, *(form for each in number.parts for form in number_forms(each, (), marks, set(), False))}
    if number.unit and number.unit.certain and number.unit.start >= number.end:
        forms |= {written + gap + fold(number.unit.text) for gap in ("", " ")}
    for value in map(abs, number.amounts):
        for form in _amount_forms(value, languages):
            in_marks = {form if mark == "." else form.translate(OTHER_MARKS) for mark in marks}
            forms |= in_marks | {each + unit for each in in_marks if each[-1].isdigit() for unit in units}
    if not number.amounts:
        forms.update(*(_time_forms(each, written, clocks) for each in number.meanings if isinstance(each, time)))
    return forms | {change(form) for form in forms if not NUMBER.search(form) for change in (str.capitalize, str.title)}


def leads(number: Mention, words: NumberWords) -> set[str]:
    """What may stand in front of a number: its minus, its currency, or both."""
    units = number.unit.meanings if number.unit else set()
    names = {name.upper() for unit in units if is_money([unit]) for name in words.units.names[unit]}
    # `$` is the sign of dozens of currencies.
    names = {name for name in names if len(units) < 4 or len(name) == 1 or name.startswith(("US", "GB", "CN", "JP"))}
    found = {name + gap for name in names if _IN_FRONT.fullmatch(name.lower()) for gap in ("", " ")}
    found |= {"百分之"} if PERCENT in units else set()
    if min(number.amounts, default=0) < 0:
        signs = {*DASHES, *MINUS_WORDS, *map(str.capitalize, MINUS_WORDS), "moins ", "menos "}
        found = signs | {both for sign in signs for unit in found for both in (sign + unit, unit + sign)}
    return found


def _amount_forms(value: Decimal, languages: tuple[str, ...]) -> Iterator[str]:
    """With English marks."""
    digits, is_whole = f"{value.normalize():f}", value == int(value)
    yield from (digits, digits.removeprefix("0") or digits)
    if not is_whole:
        yield f"{value:.2f}"
    if not is_whole or int(value) not in _YEARS:
        yield f"{value.normalize():,f}"
    if is_whole and int(value) in _ORDINALS:
        yield digits + ("th" if digits[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(digits[-1], "th"))
    for language in languages:
        # Nobody writes 1,987 in words, unless the source does. Chinese spells anything.
        is_short = len(digits.rstrip("0")) <= 2 or value < 1000 or (language == "zh" and len(digits.rstrip("0")) <= 4)
        words = spellings(int(value), language) if is_whole and is_short else set()
        yield from words | {re.sub("hundred (?!thousand|.*illion)", "hundred and ", each) for each in words}
        yield from (each.replace("one", "a", 1) for each in words if each.startswith("one "))
        for name, sizes in number_words((language,)).scales.meanings.items() if value >= 10**4 else ():
            count = (value / min(sizes)).normalize()
            if min(sizes) >= 1000 and Decimal("0.1") <= count < 10**4 and count * 1000 % 1 == 0:
                gaps = [""] if HAN.match(name) else ["", " "] if SHORT_SCALE.fullmatch(name) else [" "]
                yield from (f"{count:f}{gap}{each}" for gap in gaps for each in (name, name.capitalize()))


def _time_forms(clock: time, written: str, either_clock: bool) -> set[str]:
    half, minute = "a" if clock.hour < 12 else "p", f"{clock.minute:02}"
    forms = set()
    if either_clock or written.lower().rstrip(".").endswith("m"):
        minutes = [f":{minute}", f".{minute}", *([] if clock.minute else [""])]
        ends = (f"{half}m", f" {half}m", f" {half}.m.", f"{half.upper()}M", f" {half.upper()}M")
        forms |= {f"{clock.hour % 12 or 12}{each}{end}" for each in minutes for end in ends}
    if either_clock:
        hours = (str(clock.hour), f"{clock.hour:02}", str(clock.hour % 12 or 12))
        forms |= {f"{hour}{sign}{minute}" for hour in hours for sign in (":", ".", "h", " h ", " Uhr ")}
        forms |= {str(clock.hour), f"{clock.hour}h"} if minute == "00" else set()
    return forms
