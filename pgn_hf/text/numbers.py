"""Finds a text's numbers, times, months and units, each with all that it can mean."""

import re
import unicodedata
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from datetime import time
from decimal import Decimal
from functools import cache

import regex

from .folding import fold
from .number_words import language_of, spellings
from .times import RANGE_GAP, WORD_EDGE, times_in

NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
GROUPED_BY_SPACES = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?:\s[0-9]{3})+(?:[.,][0-9]+)?(?![0-9])")
AMOUNTS = {
    point: re.compile(rf"([1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[0-9]+)(?:[{point}]([0-9]+))?")
    for group, point in (",.", ".,")
}
"""By its decimal mark, the pattern of a number's whole part and its decimals."""
# Digits after a letter, as in `X1`, never join those after a space.
_DIGITS = regex.compile(
    rf"(?<![A-Za-z]){GROUPED_BY_SPACES.pattern}|(?:(?<![^\s($])\.)?{NUMBER.pattern}|(?P<small>\p{{No}})"
)
_PART = regex.compile("[0-9]+")
_AFTER_MINUS = regex.compile(r"(?<=(?:^|[^\d\s]\s+|[(\[:=\p{Han}])[-−–])")  # Not the dash of `5 -10`.
_SHORT_YEAR = regex.compile(r"(?<=\d[-–/.]|')\d\d")
_BY_A_DIGIT = regex.compile(r"\d\D{0,6}\0|\0\D{0,4}\d")  # `\0` is the month's place: `3rd of May`, `May 3`.
_BEFORE_A_UNIT = regex.compile(r"[-. ]{0,2}(?:de |d'|of )?")
_LARGEST_SPELLED = 10**13


@dataclass(eq=False)
class Mention:
    start: int
    end: int
    meanings: set[Hashable]
    """Any of: a `Decimal`, a `time`, and a name such as `month-11`, `length-foot` or `currency-USD`."""
    certain: bool = True
    """Whether the other text must have it. `March` with no number next to it may be no month."""
    amount: set[Hashable] = field(default_factory=set)
    """For a unit, the meanings of its number."""
    text: str = ""


@cache
def _plain(character: str) -> str:
    """The character as the guard folds it, if that leaves places in the text as they are."""
    folded = " " if character.isspace() else fold(character)
    plain = folded if len(folded) == 1 else character
    return plain if len(plain.lower()) == 1 else "I"


class Reading:
    """A text's `numbers`, with its times and months among them, and its `units`. A date is just its parts."""

    def __init__(self, text: str, language: str | None) -> None:
        self.text, self.language = text, language_of(language)
        self._plain = text if text.isascii() else "".join(map(_plain, text))
        self._lower = self._plain.lower()
        months = list(self._months())
        numbers = self._with_times(list(self._numbers()))
        for number in numbers:
            # Any small number may be a month, as in `03/11` or `11月`, but for the day next to a month's name.
            if all(max(month.start - number.end, number.start - month.end) > 2 for month in months):
                number.meanings |= {f"month-{month}" for month in range(1, 13) if month in number.meanings}
        self.numbers = sorted(numbers + months, key=lambda mention: mention.start)
        self.units = list(self._units(numbers))
        for mention in self.numbers + self.units:
            mention.text = self[mention]

    def __getitem__(self, mention: Mention) -> str:
        return self.text[mention.start : mention.end]

    def spells_out(self, mention: Mention) -> bool:
        """Whether this text has another text's number in words. A long one may begin a compound: `zehnjährig`."""
        numbers = {int(each) for each in mention.meanings if isinstance(each, Decimal) and each == int(each)}
        hours = {each.hour for each in mention.meanings if isinstance(each, time) and not numbers}
        numbers |= hours | {hour % 12 or 12 for hour in hours}
        return any(
            regex.search(f"(?V1){WORD_EDGE}{regex.escape(word)}{WORD_EDGE if len(word) < 4 else ''}", self._lower)
            for number in numbers
            if abs(number) < _LARGEST_SPELLED
            for word in spellings(number, self.language.code)
            if word in self._lower
        )

    def _months(self) -> Iterator[Mention]:
        for start, end, _, months in self.language.months.find(self._plain):
            around = f"{self._plain[max(start - 7, 0) : start]}\0{self._plain[end : end + 5]}"
            yield Mention(start, end, {f"month-{month}" for month in months}, bool(_BY_A_DIGIT.search(around)))

    def _numbers(self) -> Iterator[Mention]:
        """From the last to the first, so that `5 to 6 million` can lend its `million` to the `5`."""
        next_start, next_scales = 0, set[int]()
        for start, end, values in reversed(list(self._values())):
            if _SHORT_YEAR.fullmatch(self._plain, start, end):
                values |= {century + value for century in (1900, 2000) for value in values}
            scales = {1}
            if word := self.language.scales.at(self._lower, end + self._lower.startswith(" ", end)):
                # A letter or two may be something else: `5 m` is 5 metres, or 5 million.
                is_short = word.name.isascii() and len(word.name) < 3
                scales = word.meanings | (scales if is_short else set())
                end = end if is_short else word.end
            elif regex.fullmatch(RANGE_GAP, self._lower[end:next_start]):
                scales |= next_scales
            next_start, next_scales = start, scales
            meanings: set[Hashable] = {value * scale for value in values for scale in scales}
            # A small digit may be a footnote's mark, or a part of a unit: `m²`.
            yield Mention(start, end, meanings, certain=unicodedata.category(self._plain[start]) != "No")

    def _values(self) -> Iterator[tuple[int, int, set[Decimal]]]:
        for found in _DIGITS.finditer(self._plain):
            start, end = found.span()
            if found["small"]:
                yield start, end, {Decimal(unicodedata.numeric(found[0], 0))}
            elif values := self._amounts(found[0]):
                if _AFTER_MINUS.match(self._plain, start):  # At the very start, it may be a list's dash.
                    start, values = start - 1, {-value for value in values} | (values if start == 1 else set())
                yield start, end, values
            else:  # `03.11.2025` is three numbers, as `03/11/2025` is.
                for part in _PART.finditer(self._plain, start, end):
                    yield part.start(), part.end(), {Decimal(part[0])}

    def _amounts(self, written: str) -> set[Decimal]:
        digits = "0" + written if written.startswith(".") else "".join(written.split())
        by_mark = {mark: amount for mark, pattern in AMOUNTS.items() if (amount := pattern.fullmatch(digits))}
        # Only a number such as `2.200` can be read in both ways, and there the language decides.
        amounts = [by_mark[mark] for mark in self.language.decimal_marks if mark in by_mark] or by_mark.values()
        return {Decimal(f"{regex.sub('[.,]', '', amount[1])}.{amount[2] or 0}") for amount in amounts}

    def _with_times(self, numbers: list[Mention]) -> list[Mention]:
        """A certain time takes the place of its numbers. Any other is one more meaning of its number."""
        for start, end, readings, certain in times_in(self._plain, self.language.code):
            inside = [number for number in numbers if number.start < end and start < number.end]
            if certain:
                numbers = [number for number in numbers if number not in inside] + [Mention(start, end, {*readings})]
            elif len(inside) == 1 and start <= inside[0].start and inside[0].end <= end:
                inside[0].start, inside[0].end = start, end
                inside[0].meanings |= readings
        return numbers

    def _units(self, numbers: list[Mention]) -> Iterator[Mention]:
        for start, end, name, meanings in self.language.units.find(self._lower):
            if any(number.start <= start < number.end for number in numbers):
                continue  # The `pm` of a time is no picometre.
            own = [n for n in numbers if n.end <= start and _BEFORE_A_UNIT.fullmatch(self._lower, n.end, start)]
            if any(meaning.startswith("currency") for meaning in meanings):
                own += [number for number in numbers if 0 <= number.start - end <= 1]
            if own or name in self.language.plain_units:
                yield Mention(start, end, {*meanings}, False, own[0].meanings if own else set())


def read_numbers(text: str, language: str | None = None) -> list[Mention]:
    """A text's numbers, times and months, in order."""
    return Reading(text, language).numbers
