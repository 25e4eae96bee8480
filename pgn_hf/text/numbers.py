"""The number reader: a text's numbers and times, in digits or in words, with their signs, scales and units."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from itertools import pairwise

import regex

from .folding import fold
from .notations import notations
from .number_words import COUNTERS, HAN, HAN_DIGITS, PERCENT, LexiconEntry, NumberWords, languages_of, number_words
from .times import RANGE_GAP, WORD_EDGE, is_known, times_in

NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
SIGN_OF_A_UNIT = regex.compile(r"[%\p{Sc}]")
SHORT_SCALE = re.compile("[a-z]{1,2}")
"""The `m` of `5m` may also be metres."""
OTHER_MARKS = str.maketrans(",.", ".,")
DASHES, MINUS_WORDS = "-−–", ("minus ", "negative ", "минус ", "负", "負", "零下", "マイナス")
AMOUNTS = {
    point: re.compile(rf"([1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}|[0-9]*)"
                      rf"(?:[{point}]([0-9]+))?")
    for group, point in (",.", ".,")
}  # fmt: skip
"""By its decimal mark, the pattern of a number's whole part and its decimals. India writes `1,00,000`."""
_DIGITS = regex.compile(
    # Digits after a letter, as in `x1`, never join those after a space.
    r"(?<![a-z0-9.,])[1-9][0-9]{0,2}(?:\s[0-9]{3})+(?:[.,][0-9]+)?(?![0-9])"
    rf"|(?:(?<![^\s(\[:=\p{{Sc}}\p{{Sm}}-])\.)?{NUMBER.pattern}|(?P<small>\p{{No}})"
)
_PART = re.compile("[0-9]+")
_LIST_OR_DATE = re.compile(r"[0-9,]+|\d\d?\.\d\d?\.\d\d(?:\d\d)?|\d{4}\.\d\d?\.\d\d?")
_HANGUL = regex.compile(r"\p{Hangul}")
_YEAR_IN_HAN = re.compile(f"[{HAN_DIGITS}][零{HAN_DIGITS}]{{3}}")
_BETWEEN_NUMERALS = re.compile(r"[零〇]|[\s-]?(?:(?:and|et|y|e)\s|und)?")
_EDGE = regex.compile(f"(?V1){WORD_EDGE}")
_MINUS = regex.compile(
    rf"(?r)(?:(?<![^\s(\[:=\"“\p{{Sc}}\p{{Sm}}\p{{Han}}，])[{DASHES}]"
    rf"|(?<![a-zа-я](?=[a-zа-я]))(?:{'|'.join(MINUS_WORDS)}|(?P<vague>moins |menos |meno )))"
)
_BEFORE_A_RANGE = regex.compile(r"(?r)(?:\d[%\p{Han}]{0,2}|\bor\s)\s*")
"""After this a minus may be none: `5 -10`, `5年-10年`, `plus or minus 5`. It is one in `by 2022 -0.8%`."""
_SHORT_YEAR = regex.compile(r"(?<=\d[-–/.]|')\d\d")
_IN_A_DATE = regex.compile(r"(?<=\d[-/.])\d+|\d+[-/.]\d|\w+?\s?[月월]")
_BEFORE_A_UNIT = re.compile(r"[-.\s]{0,2}(?:de |d'|of )?")
_UNIT_IN_FRONT = regex.compile(r"(?r)(?:百分之|(?:\b[A-Z]{1,2})?\p{Sc}|\b[A-Z]{3})\s?")
_SHARING_GAP = regex.compile(rf"{RANGE_GAP}|,\s*(?:and\s|or\s)?|、")


@dataclass(eq=False)
class Mention:
    start: int
    end: int
    text: str
    meanings: set[Hashable]
    """Any of: a `Decimal`, a `time`, and a name such as `month-11`, `length-foot` or `currency-USD`."""
    certain: bool = True
    """Whether it is a claim. `one` may be none, and `March` no month. A number only borrows an uncertain unit."""
    unit: "Mention | None" = None
    parts: list["Mention"] = field(default_factory=list)
    """Another way to read it: `3:10` may be a score, and `5 100` two numbers."""
    numerator: int | None = None

    @property
    def amounts(self) -> list[Decimal]:
        return [each for each in self.meanings if isinstance(each, Decimal)]

    @property
    def extent(self) -> tuple[int, int]:
        """With its own unit."""
        unit = self.unit if self.unit and self.unit.certain else self
        return min(self.start, unit.start), max(self.end, unit.end)


def read_numbers(text: str, language: str | None = None) -> list[Mention]:
    """A text's numbers and times, in order. A date is just its parts."""
    return reader_of(text, language).numbers()


def reader_of(text: str, language: str | None) -> "NumberReader":
    """With no language, the text tells it, and `2.200` has both of its values."""
    return NumberReader(text, number_words(languages_of(text, language)), either_mark=not is_known(language))


@cache
def _plain(character: str) -> str:
    """The folded character, if that leaves places in the text as they are."""
    folded = " " if unicodedata.category(character) == "Zs" else fold(character)
    plain = folded if len(folded) == 1 else character
    return plain if len(plain.lower()) == 1 else "I"


class NumberReader:
    """Reads one text. With `either_mark`, its decimal mark and its clock may be another language's."""

    def __init__(self, text: str, words: NumberWords, either_mark: bool = False) -> None:
        self.text, self.words, self.either_mark = text, words, either_mark
        self.plain = text if text.isascii() else "".join(map(_plain, text))
        self.lower = self.plain.lower()

    def mention(self, start: int, end: int, meanings: set[Hashable], certain: bool = True) -> Mention:
        return Mention(start, end, self.text[start:end], meanings, certain)

    def numbers(self) -> list[Mention]:
        found: list[Mention] = []
        for number in sorted(
            [*self._in_notations(), *self._in_digits(), *self._in_words()], key=lambda each: each.start
        ):
            if not found or number.start >= found[-1].end:
                found.append(number)
        found = self._with_times(found)
        for number in found:
            if number.amounts:
                self._complete(number)
        self._share(found)
        return found

    def _in_notations(self) -> Iterator[Mention]:
        for start, end, value, numerator in notations(self.lower, self._unit_after):
            end, value = self._composed(end, value)
            yield Mention(start, end, self.text[start:end], {value}, numerator=numerator)

    def _in_digits(self) -> Iterator[Mention]:
        for found in _DIGITS.finditer(self.lower):
            start, end = found.span()
            parts = (self.mention(*each.span(), {Decimal(each[0])}) for each in _PART.finditer(self.lower, start, end))
            if found["small"]:  # It may be a footnote's mark, or a part of a unit: `m²`.
                yield self.mention(start, end, {Decimal(unicodedata.numeric(found[0], 0))}, certain=False)
            elif amounts := self._amounts(found[0]):
                ends, values = zip(*(self._composed(end, amount) for amount in amounts), strict=True)
                number = self.mention(start, ends[0], set(values))
                if re.fullmatch(r"\d+(?:\s[1-9]\d\d)+", number.text):
                    number.parts = list(parts)
                yield number
            elif _LIST_OR_DATE.fullmatch(found[0]):  # `03.11.2025` is three numbers, as `03/11/2025` is.
                yield from parts
            else:  # A version or a section, such as `2.13.0`, is only itself.
                yield self.mention(start, end, {found[0]})

    def _amounts(self, written: str) -> set[Decimal]:
        digits = "".join(written.split())
        by_mark = {mark: amount for mark, pattern in AMOUNTS.items() if (amount := pattern.fullmatch(digits))}
        # Only a number such as `2.200` can be read in both ways, and there the language decides.
        own = None if self.either_mark else by_mark.get(self.words.decimal_mark)
        amounts = [own] if own else by_mark.values()
        return {Decimal(re.sub("[.,]", "", each[1]) + "." + (each[2] or "")) for each in amounts}

    def _in_words(self) -> Iterator[Mention]:
        for first in self.words.numerals.find(self.lower):
            start, value = first.start, min(first.meanings)
            if year := _YEAR_IN_HAN.match(self.lower, start):
                digits = (str(HAN_DIGITS.index(each)) for each in year[0].replace("零", "〇"))
                yield self.mention(start, year.end(), {Decimal("".join(digits))})
            elif not (self._is_short_scale(first) or self.lower.startswith("百分", start)):
                end, total = self._composed(first.end, value, in_words=True)
                is_scale = first.name in self.words.scales.meanings and value > 10
                is_idiom = is_scale and HAN.match(first.name)  # `万一` and `千万`, but not `cent vingt`
                certain = first.name in self.words.sure_numerals or (end > first.end and value and not is_idiom)
                if HAN.match(first.name) and value > 1 and not is_scale:
                    certain = certain or self.lower.startswith(tuple(COUNTERS), end)
                certain = certain and not _HANGUL.match(first.name)  # `이` is two, and `this`.
                if _EDGE.match(self.lower, end) and (value >= 1 or value % 1 == 0 or "half" in first.name):
                    yield self.mention(start, end, {total}, bool(certain) and not _HANGUL.match(first.name))

    def _composed(self, end: int, first: Decimal, in_words: bool = False) -> tuple[int, Decimal]:
        """The end and the value of a number that begins with `first`: `two hundred and five`, `5 million`, `1万2千`."""
        groups, ends, last = [first], [end], first  # Of `two thousand five`, 2000 and 5, and where each ends.
        while step := self._numeral(ends[-1], may_add=in_words or bool(HAN.match(self.lower, ends[-1] - 1))):
            end, value, is_scale = step
            # A scale with no count of its own is added: `mille cent` is 1,100, and `百十` 110.
            if is_scale and not (in_words and value < min(lowest_place(groups[-1]), Decimal(10**4))):
                kept = sum(group >= value for group in groups) if len(groups) > 1 or in_words else 0
                if kept == len(groups):  # `a billion million`
                    break
                value *= sum(groups[kept:])
                del groups[kept:], ends[kept:]
                if groups and value >= lowest_place(groups[-1]):  # `one hundred and two hundred` is two numbers.
                    break
            elif groups == [last] and last in (18, 19, 20) and 10 <= value < 100 and self.lower[ends[-1]] == " ":
                groups[0] *= 100  # `nineteen eighty-seven`
            elif not 0 < value < lowest_place(groups[-1]):
                break
            groups.append(value)
            ends.append(end)
        tail = self.lower[ends[-2] : ends[-1]] if len(groups) > 1 else ""
        if len(tail) == 1 and groups[-1] < 10 and self.words.languages[0] != "ja":  # `一万二` is 12,000.
            groups[-1] *= lowest_place(groups[-2]) / 10
        return ends[-1], sum(groups[1:], groups[0])

    def _numeral(self, after: int, may_add: bool) -> tuple[int, Decimal, bool] | None:
        """The end and the value of what may lengthen a number, and whether it multiplies."""
        start = _end_of(_BETWEEN_NUMERALS, self.lower, after)
        if may_add and start == after and (digits := _PART.match(self.lower, start)):
            return digits.end(), Decimal(digits[0]), False
        entry = (self.words.numerals if may_add else self.words.scales).at(self.lower, start)
        unit = entry and self.words.units.at(self.lower, start)
        # `千米` is a kilometre, and in `twenty seconds` or `一百分之` nothing is added.
        if not entry or self._is_short_scale(entry) or (unit and unit.end > entry.end):
            return None
        if entry.name.startswith("half"):  # `the first half`, unlike `two and a half`
            return None
        is_scale = entry.name in self.words.scales.meanings
        if not (_EDGE.match(self.lower, entry.end) or self.words.numerals.at(self.lower, entry.end) or not may_add):
            return None
        return None if is_scale and start > after + 1 else (entry.end, min(entry.meanings), is_scale)

    def _is_short_scale(self, entry: LexiconEntry) -> bool:
        return entry.name in self.words.scales.meanings and bool(SHORT_SCALE.fullmatch(entry.name))

    def _with_times(self, numbers: list[Mention]) -> list[Mention]:
        """A certain time takes the place of its numbers. Any other is one more meaning of its number."""
        by_place = {place: number for number in numbers for place in range(number.start, number.end)}
        for start, end, readings, certain in times_in(
            self.plain, None if self.either_mark else self.words.languages[0]
        ):
            inside = list(dict.fromkeys(by_place[place] for place in range(start, end) if place in by_place))
            if certain:
                clock = self.mention(start, end, {*readings})
                clock.parts = inside
                by_place |= {place: clock for each in inside for place in range(each.start, each.end)}
            elif len(inside) == 1 and start <= inside[0].start and inside[0].end <= end:
                inside[0].meanings |= readings
                self._stretch(inside[0], start, end)
        return list(dict.fromkeys(by_place.values()))

    def _complete(self, number: Mention) -> None:
        """Read what stands around a number: its sign, its unit, a scale such as `bn`, and a date."""
        start, end = number.start, number.end
        if _SHORT_YEAR.fullmatch(self.plain, start, end):
            number.meanings |= {century + value for century in (1900, 2000) for value in number.amounts}
        if _IN_A_DATE.match(self.plain, start):
            number.meanings |= {f"month-{month}" for month in range(1, 13) if month in number.meanings}

        minus = _MINUS.match(self.lower, endpos=start)
        number.unit = self._unit_before(minus.start() if minus else start)
        if number.unit and not minus:  # `-$5`
            minus = _MINUS.match(self.lower, endpos=number.unit.start)
        short = self.words.scales.at(self.lower, end + self.lower.startswith(" ", end))
        if short and self._is_short_scale(short):
            scaled: set[Hashable] = {value * scale for value in number.amounts for scale in short.meanings}
            is_plain = self._unit_after(end) or (short.start > end and len(short.name) == 1)  # `5m`, `figure 5 b`
            unit = self._unit_after(short.end)
            if unit and short.start > end and not is_money(unit.meanings):  # `in 1922 T. S. Eliot`
                unit = None
            if number.unit or unit or not is_plain:
                number.meanings, end = scaled, short.end
            else:
                number.meanings |= scaled
        if minus and _BEFORE_A_RANGE.match(self.lower, endpos=minus.start()):
            number.meanings, minus = number.meanings | {-value for value in number.amounts}, None
        if minus:
            # At the start of a line, it may be a list's dash.
            is_vague = minus["vague"] or self.lower.endswith("\n-", 0, minus.end())
            number.meanings = {-value for value in number.amounts} | (number.meanings if is_vague else set())
        self._stretch(number, minus.start() if minus else start, end)
        # After a full stop it is another sentence, except in `5 Mio. Euro`.
        if not self.lower.startswith(".", end) or (self.lower[start].isdigit() and self.lower[end - 1].isalpha()):
            number.unit = number.unit or self._unit_after(end)
        if (number.unit and number.amounts == [1]) or (number.unit and number.unit.text == "百分之"):  # `one mile`
            name = number.unit.text.lower()
            number.certain |= name in self.words.plain_units or PERCENT in number.unit.meanings

    def _stretch(self, number: Mention, start: int, end: int) -> None:
        number.start, number.end, number.text = start, end, self.text[start:end]

    def _unit_before(self, end: int) -> Mention | None:
        if not (found := _UNIT_IN_FRONT.match(self.plain, endpos=end)):
            return None
        name, start = found[0].strip(), found.start()
        if found[0] != name and regex.match(r"(?r)\d\s?", self.plain, endpos=start):  # `5 € 10 €`
            return None
        known = self.words.units.meanings
        meanings = {PERCENT} if name == "百分之" else known.get(name.lower()) or known.get(name[-1], set())
        is_unit = name == "百分之" or is_money(meanings)
        return self.mention(start, start + len(name), {*meanings}) if is_unit else None

    def _unit_after(self, end: int) -> Mention | None:
        start = _end_of(_BEFORE_A_UNIT, self.lower, end)
        entry = self.words.units.at(self.lower, start)
        if not entry:
            return None
        # Before a digit, the `$` of `2019 $5` and the `B` of `7 B12` belong to that.
        may_lead = regex.match(r"\p{Sc}", entry.name[-1]) or (start > end and entry.name[-1].islower())
        if may_lead and _PART.match(self.lower, entry.end):
            return None
        return self.mention(start, entry.end, {*entry.meanings})

    def _share(self, numbers: list[Mention]) -> None:
        """`5 to 6 million euros` and `$5 or 6` lend their scale and their unit."""
        pairs = [(a, b) for a, b in pairwise(numbers) if _SHARING_GAP.fullmatch(self.lower, a.extent[1], b.extent[0])]
        for first, second in reversed(pairs):
            last_words = self.words.scales.find(self.lower[second.start : second.end])
            if NUMBER.fullmatch(first.text) or first.text.isalpha():
                scales = [scale for entry in last_words for scale in entry.meanings]
                first.meanings |= {value * scale for value in first.amounts if value < 1000 for scale in scales[-1:]}
            first.unit = first.unit or _borrowed(second.unit)
        for first, second in pairs:
            second.unit = second.unit or _borrowed(first.unit)


def is_money(units: Iterable[Hashable]) -> bool:
    return any(str(unit).startswith("currency") for unit in units)


def _borrowed(unit: Mention | None) -> Mention | None:
    return unit and Mention(unit.start, unit.end, unit.text, unit.meanings, certain=False)


def _end_of(optional: re.Pattern[str], text: str, start: int) -> int:
    return found.end() if (found := optional.match(text, start)) else start


def lowest_place(value: Decimal) -> Decimal:
    """The lowest place that a number fills: 100 for 2,300."""
    return Decimal(10) ** int(value.normalize().as_tuple().exponent)
