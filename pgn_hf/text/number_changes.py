"""Compares the numbers, dates, times and units of a source and an output, by value.

Whatever can be read in several ways keeps them all, and two mentions agree if they share one. So a comparison errs on
the side of silence.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import time
from decimal import Decimal
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

import regex

from .folding import fold
from .number_words import PERCENT, languages_of, number_words, spellings
from .numbers import OTHER_MARKS, SIGN_OF_A_UNIT, Mention, NumberReader, reader_of
from .times import WORD_EDGE, locales

_BY_A_DIGIT = regex.compile(r"\d\D{0,6}\0|\0\D{0,4}\d")  # `\0` is the month's place: `3rd of May`, `May 3`.
_LOOSE_SIGN = regex.compile(rf"(?<!\d\s?){SIGN_OF_A_UNIT.pattern}(?!\s?[-.]?\d)")
COMMA_LIST = regex.compile(r"\d+(?:，\d+)+")
_ITEM = regex.compile(
    r"(?m)(?:^[#*_> \t]*(\d\d?)(?:[.)][*_]* +|[、．）]|\.(?=\p{Han}))|[(（](\d\d?)[)）] *)(?=[^\s\d]|(?<= )\d)"
)
_NEAR, _ROUNDED = 0.03, 0.1
"""How far a conversion may be off: always, and where its last digit is rounded."""


class SourceNumbers:
    """A source's numbers, to look up those of an output in."""

    def __init__(self, reader: NumberReader) -> None:
        self.numbers = reader.numbers()
        self._by_key: defaultdict[Hashable, list[Mention]] = defaultdict(list)
        self._parts: defaultdict[Hashable, list[Mention]] = defaultdict(list)
        for number in self.numbers:
            for key in (*number.meanings, _spelling(number.text)):
                self._by_key[key].append(number)
            for part in number.parts:
                # `7:45` says less than `7:45 pm`, and nothing wrong.
                clocks = [each.replace(hour=each.hour % 12 or 12) for each in number.meanings if isinstance(each, time)]
                for key in (*part.meanings, *clocks):
                    self._parts[key].append(part)
        self._fractions = [number for number in self.numbers if number.numerator]
        for found in COMMA_LIST.finditer(reader.text):  # Most tokenizers turn `12，15` into `12,15`.
            listed = [each for each in self.numbers if found.start() <= each.start < found.end()]
            self._by_key[fold(found[0].replace("，", ","))] += listed
        # A table's heading gives its sign to any number: `Growth in %`.
        signs = _LOOSE_SIGN.findall(reader.plain)
        self.loose_units = {unit for sign in signs for unit in reader.words.units.meanings.get(sign, ())}

    def supporting(self, new: Mention) -> list[Mention]:
        """The mentions with the value of an output's, and no other unit."""
        keys = (*new.meanings, _spelling(new.text), fold(new.text))
        found = [old for key in keys for old in self._by_key.get(key, ())]
        if not any(map(str.isalpha, new.text)):
            found += [old for key in keys for old in self._parts.get(key, ())]
        found = found or [old for old in self._fractions if _is_numerator(new, old)]
        if not found and new.parts:
            by_part = [[old for key in each.amounts for old in self._by_key.get(key, ())] for each in new.parts]
            found = [old for olds in by_part for old in olds] if all(by_part) else []
        return sorted({old for old in found if self._allows_unit(old.unit, new.unit)}, key=lambda old: old.start)

    def converted_to(self, new: Mention) -> list[Mention]:
        """The mentions of the same amount in another unit."""
        return [old for old in self.numbers if _converts(old, new)] if new.unit else []

    def _allows_unit(self, old: Mention | None, new: Mention | None) -> bool:
        if not new or not new.certain or (old and _agree(old, new)):
            return True
        if old and old.certain:
            return False
        # `aged 25` allows `25 years`, but no count becomes a share or a price.
        is_sign = PERCENT in new.meanings or SIGN_OF_A_UNIT.search(new.text)
        return not is_sign or not self.loose_units.isdisjoint(new.meanings)


def claims(numbers: list[Mention], text: str) -> list[Mention]:
    """Those of an output's numbers that say something. A list's own `1.`, `2.` and so on don't."""
    items = [(int(found[1] or found[2]), found.start(1 if found[1] else 2)) for found in _ITEM.finditer(text)]
    counted, firsts, numbering = set[int](), list[int](), set[int]()
    for number, start in items:
        if number == 1:
            firsts.append(start)
        elif number - 1 in counted:  # Only a second item shows that the first was one.
            numbering |= {start, firsts[-1]}
        else:
            continue
        counted.add(number)
    return [each for each in numbers if each.certain and each.start not in numbering]


def supports(source: str, output: str, language: str | None = None) -> list[tuple[Mention, list[Mention]]]:
    """Each number that `output` claims, with the source's mentions of the same value: none, if it is invented."""
    languages = languages_of(source, language)
    written = NumberReader(output, number_words(languages_of(output, language, like=languages))).numbers()
    if not (claimed := claims(written, output)):
        return []
    reader = NumberReader(source, number_words(languages))
    known, months = SourceNumbers(reader), list(_months(reader))
    return [
        (new, known.supporting(new) or known.converted_to(new) or [old for old in months if _agree(old, new)])
        for new in claimed
    ]


def invented_numbers(text: str, source: str) -> list[str]:
    """The numbers of `text`, with their units, whose values `source` lacks."""
    return [text[slice(*new.extent)] for new, olds in supports(source, text) if not olds]


class NumberChange(NamedTuple):
    """`old` is in the source, and `new` in the output. What is invented has no `old`, and what is lost no `new`."""

    kind: str
    old: Mention | None
    new: Mention | None

    @property
    def message(self) -> str:
        old, new = (mention and repr(mention.text) for mention in (self.old, self.new))
        if old and new:
            return f"The source has {old}, and the output {new}."
        return f"The output lacks the source's {old}." if old else f"The output has {new}, which the source lacks."

    @property
    def span(self) -> tuple[int, int] | None:
        return (self.new.start, self.new.end) if self.new else None


def changes(source: str, output: str, src_lang: str | None, tgt_lang: str | None) -> list[NumberChange]:
    """Each number that a translation has changed, lost or invented, and each unit that it has changed.

    A language is a code such as "de", or None if it is not known. A correct conversion is no change.
    """
    before, after = reader_of(source, src_lang), reader_of(output, tgt_lang)
    olds, news = before.numbers(), after.numbers()
    lost, invented = [*olds, *_months(before)], [*news, *_months(after)]
    same = _pair_off(lost, invented, lambda old, new: _agree(old, new) and _agree(old.unit, new.unit))
    same += _pair_off(lost, invented, _converts)
    _pair_off(lost, invented, lambda old, new: old.text == new.text and not (old.unit or new.unit) and _agree(old, new))
    kept = _pair_off(lost, invented, _agree)
    _pair_off(lost, invented, lambda old, new: _is_numerator(old, new) or _is_numerator(new, old))
    lost = [old for old in lost if not _spells_out(after, old)]
    invented = [new for new in invented if not _spells_out(before, new)]
    # What is left is paired only so that a note can name both, but a month for a month counts even if uncertain.
    pairs = _pair_off(lost, invented, lambda old, new: _kinds(old) == _kinds(new) == {"month"})
    pairs += _pair_off(lost, invented, lambda old, new: _must_stay(old) and _must_stay(new))
    pairs += _pair_off(lost, invented, lambda old, new: old.certain and new.certain)
    found = [NumberChange("number_changed", old, new) for old, new in pairs]
    # A number in words is often right to come or go: `both` is `les deux`, and `two weeks` a `fortnight`.
    found += [NumberChange("number_changed", old, None) for old in lost if _must_stay(old)]
    found += [NumberChange("number_changed", None, new) for new in invented if _must_stay(new)]

    # A unit that is only lost may just be in a form that CLDR lacks, so another must stand in its place.
    lost, invented = _units(before, olds, [old for old, _ in same]), _units(after, news, [new for _, new in same])
    of_one_number = {(old.unit, new.unit) for old, new in kept}
    pairs = _pair_off(lost, invented, lambda old, new: (old, new) in of_one_number)
    _pair_off(lost, invented, _agree)
    pairs += _pair_off(lost, invented, lambda old, new: _kinds(old) & _kinds(new))
    return found + [NumberChange("unit_changed", old, new) for old, new in pairs]


def _months(reader: NumberReader) -> Iterator[Mention]:
    for start, end, _, months in reader.words.months.find(reader.plain):
        around = f"{reader.plain[max(start - 7, 0) : start]}\0{reader.plain[end : end + 5]}"
        yield reader.mention(start, end, {f"month-{month}" for month in months}, bool(_BY_A_DIGIT.search(around)))


def _units(reader: NumberReader, numbers: list[Mention], settled: list[Mention]) -> list[Mention]:
    """Those of the numbers that are not `settled`, and those that stand alone."""
    taken = {place for number in numbers for place in range(*number.extent)}
    entries = (each for each in reader.words.units.find(reader.lower) if each.name in reader.words.plain_units)
    alone = [reader.mention(each.start, each.end, each.meanings) for each in entries if each.start not in taken]
    return [each.unit for each in numbers if each.unit and each.unit.certain and each not in settled] + alone


def _spells_out(reader: NumberReader, mention: Mention) -> bool:
    """Whether a text has another's number in words that are not read as one: `zehnjährig`, `noon`, `four` for 16:00."""
    hours = {each.hour for each in mention.meanings if isinstance(each, time) and not mention.amounts}
    numbers = {int(each) for each in mention.amounts if each == int(each)} | hours | {hour % 12 or 12 for hour in hours}
    language = reader.words.languages[0]
    periods = locales(language)[0].day_periods["stand-alone"]["wide"]
    words = {periods.get(name, "\0").lower() for hour, name in ((0, "midnight"), (12, "noon")) if hour in numbers}
    return any(
        regex.search(f"(?V1){WORD_EDGE}{regex.escape(word)}{WORD_EDGE if len(word) < 4 else ''}", reader.lower)
        for word in words.union(*(spellings(number, language) for number in numbers))
        if word in reader.lower and any(map(str.isdigit, mention.text))
    )


def _is_numerator(word: Mention, fraction: Mention) -> bool:
    """A fraction in words is not read as one, so the `two` of `two thirds` stands for `2/3`."""
    has_unit = word.unit and "duration-quarter" not in word.unit.meanings  # `three quarters`
    return fraction.numerator in word.amounts and word.text.isalpha() and not has_unit


def _converts(old: Mention, new: Mention) -> bool:
    """Whether they are the same amount in two units, as `40 feet` and `12 m` are."""
    if not (old.unit and new.unit) or _agree(old, new) or _agree(old.unit, new.unit):
        return False
    for value, unit, written, other in product(old.amounts, old.unit.meanings, new.amounts, new.unit.meanings):
        if (exact := _converted(value, str(unit), str(other))) is not None:
            rounding = 10 ** int(written.normalize().as_tuple().exponent) / 2
            if abs(exact - float(written)) <= max(_NEAR * abs(exact), min(rounding, _ROUNDED * abs(exact))):
                return True
    return False


@lru_cache(maxsize=4096)
def _converted(value: Decimal, unit: str, other: str) -> float | None:
    (kind, _, name), (other_kind, _, other_name) = unit.partition("-"), other.partition("-")
    if kind != other_kind or kind == "currency":
        return None
    from pint import PintError

    with suppress(PintError):  # It lacks a few of CLDR's units.
        return _registry().Quantity(float(value), name.replace("-", " ")).m_as(other_name.replace("-", " "))
    return None


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()


def _spelling(text: str) -> str:
    """`2.200` and `2,200` are alike, whichever language each is in. `2.200.5` is not like `2,200.5`."""
    folded = fold(text)
    return min(folded, folded.translate(OTHER_MARKS)) + "\0"


def _must_stay(mention: Mention) -> bool:
    return mention.certain and (not mention.amounts or any(map(str.isdigit, mention.text)))


def _agree(old: Mention | None, new: Mention | None) -> bool:
    return bool(old and new and not old.meanings.isdisjoint(new.meanings))


def _kinds(mention: Mention) -> set[str]:
    """Such as `month`, `length` and `currency`."""
    return {each.partition("-")[0] if isinstance(each, str) else "number" for each in mention.meanings}


def _pair_off(
    olds: list[Mention], news: list[Mention], fit: Callable[[Mention, Mention], Any]
) -> list[tuple[Mention, Mention]]:
    """Take the pairs that fit out of both lists. What is certain goes first."""
    pairs = []
    for old in sorted(olds, key=lambda old: not old.certain):
        if new := max((new for new in news if fit(old, new)), key=lambda new: new.certain, default=None):
            olds.remove(old)
            news.remove(new)
            pairs.append((old, new))
    return pairs
