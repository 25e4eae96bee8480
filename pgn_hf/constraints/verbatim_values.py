"""What counts as a number or an identifier (a value), and which ones a source allows. See docs/verbatim.md."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from datetime import time

import regex

from ..text.folding import fold
from ..text.numbers import AMOUNTS, NUMBER
from ..text.times import times_in

# Only scripts with case make identifiers. Chinese, Korean and Thai write a number right against the next word.
ALPHANUMERIC = r"[\p{Lu}\p{Ll}\p{Lt}\u0300-\u036f0-9]"
CHAIN = regex.compile(
    # `25-year-old` and `19th-century` are a value and then words.
    rf"(?>{NUMBER.pattern}\p{{Ll}}*)(?=[-/]\p{{Ll}})"
    rf"|{ALPHANUMERIC}+(?:(?:[-_/]|(?<=[0-9])[.,](?=[0-9])){ALPHANUMERIC}+)*"
)
"""Letters and digits with the signs that join them. A chain that holds a digit is a value, or a range of two."""
IN_A_CHAIN = regex.compile(rf"[-_/.,]|{ALPHANUMERIC}")

# A *glue* matches the spaces that decoding takes out, and so makes one value of two: `3 .5`, or in WordPiece `3 . 5`.
BEFORE_STOPS = re.compile(r" (?=[.,])")
AROUND_SIGNS = re.compile(r" (?=[-_/.,])|(?<=[-_/.,]) ")

_HALF_A_RANGE = re.compile(rf"({NUMBER.pattern})[-/]([0-9][0-9.,]*)")
GROUPED_BY_SPACES = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?:\s[0-9]{3})+(?:[.,][0-9]+)?(?![0-9])")
_RANGE = re.compile(rf"{NUMBER.pattern}[-/]{NUMBER.pattern}")
_WORDS_AT_ENDS = regex.compile(r"^(?:\p{Ll}{2,}-)+|(?:-\p{Ll}{2,})+$")
# A tokenizer may write `km²` as `km2`, but `10²` is never `102`.
_SMALL_DIGITS_BY_DIGITS = regex.compile(r"(?<=\d)(?=\p{No})|(?<=\p{No})(?=\d)")


def traced(text: str, uncased: bool = False, glue: re.Pattern[str] | None = None) -> tuple[str, list[int]]:
    """The folded text without the spaces that `glue` matches, and where in `text` each of its characters is from."""
    parts = [fold(character, uncased) for character in text]
    folded, places = "".join(parts), [place for place, part in enumerate(parts) for _ in part]
    if glue is None:
        return folded, places
    gone = {space.start() for space in glue.finditer(folded)}
    return glue.sub("", folded), [place for at, place in enumerate(places) if at not in gone]


def values_in(folded: str) -> Iterator[tuple[str, int]]:
    """Each value, and where it starts."""
    for chain in CHAIN.finditer(folded):
        if _RANGE.fullmatch(chain[0]):
            yield from ((number[0], chain.start() + number.start()) for number in NUMBER.finditer(chain[0]))
        elif NUMBER.search(chain[0]):
            yield chain[0], chain.start()


def located(text: str, uncased: bool = False, glue: re.Pattern[str] | None = None) -> list[tuple[str, slice]]:
    """Each value, folded, and its place in `text`."""
    folded, places = traced(text, uncased, glue)
    return [(value, slice(places[at], places[at + len(value) - 1] + 1)) for value, at in values_in(folded)]


def forms(value: str, separators: bool) -> set[str]:
    """The ways to write one value of a source."""
    found = {value}
    if separators and (number := NUMBER.match(value)):
        unit = value[number.end() :]
        if not NUMBER.search(unit):
            found |= {spelling + unit for spelling in _respelled(number[0])}
        if re.fullmatch(r"[0-9]+([-/.])[0-9]+\1[0-9]+", value):
            found |= {re.sub("[-/.]", sign, value) for sign in "-/."}
    if not NUMBER.fullmatch(value):
        found |= {_WORDS_AT_ENDS.sub("", form) for form in found}
    return found


def _respelled(number: str) -> Iterator[str]:
    for amount in filter(None, (pattern.fullmatch(number) for pattern in AMOUNTS.values())):
        whole = re.sub("[.,]", "", amount[1])
        groups = [whole[max(0, end - 3) : end] for end in range(len(whole), 0, -3)][::-1]
        for group, point in (",.", ".,"):
            for written in {whole, whole if whole.startswith("0") else group.join(groups)}:
                yield written + (point + amount[2] if amount[2] else "")


def _time_forms(clock: time) -> set[str]:
    """The values in the ways to write a time. A colon parts numbers, so `19:45` needs `19` and `45`."""
    short, minute = clock.hour % 12 or 12, f"{clock.minute:02}"
    ends = [f".{minute}", ""]
    found = {minute, *(f"{hour}{end}" for hour in (clock.hour, f"{clock.hour:02}", short) for end in ends)}
    found |= {f"{clock.hour}h", f"{clock.hour}h{minute}"}
    half = "am" if clock.hour < 12 else "pm"
    return found | {
        start + mark for start in (minute, *(f"{short}{end}" for end in ends)) for mark in (half, half.upper())
    }


def starting_with(ordered: list[str], start: str) -> range:
    """Where a sorted list has the strings that begin with `start`."""
    return range(bisect_left(ordered, start), bisect_left(ordered, start + "\U0010ffff"))


def comma_lists(source: str, uncased: bool) -> dict[str, list[str]]:
    """Most tokenizers turn `12，15` into `12,15`. Each such spelling, which has no other forms, and its parts."""
    folded = fold(source, uncased)
    joined = values_in(folded.replace("，", ",")) if "，" in folded else ()
    parted = {value: folded[at : at + len(value)].split("，") for value, at in joined}
    return {value: parts for value, parts in parted.items() if len(parts) > 1}


class Values:
    """The values that a source allows, folded: those `written` in it, and the other ways to write its times."""

    def __init__(
        self, source: str, separators: bool = False, uncased: bool = False, glue: re.Pattern[str] | None = None
    ) -> None:
        readings = {fold(source, uncased)}
        if not source.isascii():
            apart = _SMALL_DIGITS_BY_DIGITS.sub(";", source).replace("，", ";")
            readings.add(fold(unicodedata.normalize("NFKC", apart), uncased))
        if glue is not None:
            readings |= {glue.sub("", reading) for reading in readings}
        if separators:
            readings |= {"".join(number.split()) for text in readings for number in GROUPED_BY_SPACES.findall(text)}
        found = {value for reading in readings for value, _ in values_in(reading)}
        found |= {part for value in found for part in (*value.split("/"), *NUMBER.findall(value))}
        self.written = {form for value in found if NUMBER.search(value) for form in forms(value, separators)}
        self.written |= comma_lists(source, uncased).keys()
        clocks = [clock for each in times_in(source) if each.certain for clock in each.readings] if separators else []
        self.allowed = self.written.union(*map(_time_forms, clocks))
        self._ordered = sorted(self.allowed)

    def rests(self, start: str) -> list[str]:
        """What each value or range that begins with `start` has after it: `87` for `19`, if the source has `1987`."""
        rests = [self._ordered[at][len(start) :] for at in starting_with(self._ordered, start)]
        if (half := _HALF_A_RANGE.fullmatch(start)) and half[1] in self.allowed:
            rests += [rest for rest in self.rests(half[2]) if NUMBER.fullmatch(half[2] + rest)]
        return rests

    def permit(self, chain: str) -> bool:
        if chain in self.allowed or not NUMBER.search(chain):
            return True
        return bool(_RANGE.fullmatch(chain)) and self.allowed.issuperset(NUMBER.findall(chain))


def invented_numbers(text: str, source: str) -> list[str]:
    """The numbers of `text` that `source` lacks. Other separators alone don't make a number an invented one."""
    numbers = NUMBER.findall(fold(text))
    allowed = Values(source, separators=True).allowed if numbers else set()
    return [number for number in numbers if number not in allowed]
