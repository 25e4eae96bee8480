"""A language's words for months, large numbers, units and currencies, and its numbers spelled out. All are CLDR's."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple

import regex
from babel import Locale
from babel.core import get_global
from babel.numbers import get_currency_name, get_currency_symbol, get_territory_currencies
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from .times import WORD_EDGE, locales
from .words import WORD_CHARACTER

_WORD = regex.compile(rf"(?V1)[{WORD_CHARACTER}--\d]+|[^\s\d]")
_INFLECTED = rf"(?:(?<=\p{{Ll}}{{4}})\p{{Ll}}{{1,2}})?{WORD_EDGE}"  # CLDR has `Meter`, and not `Metern`.
# CLDR's other kinds, such as angles and graphics, have names that are mostly ordinary words: `degree`, `dot`.
_KINDS = regex.compile(
    "area|concentr-per|digital|duration|electric|energy|frequency|length|mass|power|speed|temperature-[cfk]|volume"
)
_ONE_CHARACTER_UNITS = "℃℉㎎㎏㎜㎝㎞㎡㎥"


class Name(NamedTuple):
    start: int
    end: int
    name: str
    """As CLDR has it, without an ending."""
    meanings: set[Any]


class Names:
    """Names and what they mean, which can be several things: `pound` is a mass and a currency."""

    def __init__(self, language: str | None, names: Callable[[Locale], Iterable[tuple[str, Any]]], end: str) -> None:
        english: defaultdict[str, set[Any]] = defaultdict(set)
        own: defaultdict[str, set[Any]] = defaultdict(set)
        for table, code in (english, "en"), (own, language):
            for name, meaning in (pair for locale in locales(code) for pair in names(locale)):
                table[" ".join(name.replace("’", "'").split())].add(meaning)
        # A translation may leave a word in English, but `Billion` is German first.
        self._meanings, self._end = english | own, regex.compile(f"(?V1){end}")
        self._by_start: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(filter(None, self._meanings), key=len, reverse=True):
            self._by_start[name[:2]].append(name)

    def at(self, text: str, start: int) -> Name | None:
        """The longest name that starts there."""
        for key in text[start : start + 2], text[start : start + 1]:
            for name in self._by_start.get(key, ()):
                if text.startswith(name, start) and (end := self._end.match(text, start + len(name))):
                    return Name(start, end.end(), name, self._meanings[name])
        return None

    def find(self, text: str) -> Iterator[Name]:
        end = 0
        for word in _WORD.finditer(text):
            if word.start() >= end and (found := self.at(text, word.start())):
                end = found.end
                yield found


@cache
def _months(locale: Locale) -> list[tuple[str, int]]:
    """Short ones keep their case, which tells `May` from `may`. `11月` is read as a number."""
    names = []
    for context, width in product(("format", "stand-alone"), ("wide", "abbreviated")):
        for month, name in locale.months[context][width].items():
            forms = {name.capitalize(), name.upper(), name.capitalize().rstrip(".")}
            forms |= {name} if width == "wide" or name.endswith(".") else set()
            forms |= {name.lower()} if len(name) > len("August") else set()
            names += [(form, month) for form in forms if not regex.search(r"\d", form)]
    return names


def _scales(locale: Locale) -> Iterator[tuple[str, int]]:
    """The pattern `00 million` for 10,000,000 makes `million` 1,000,000."""
    for by_plural in locale.compact_decimal_formats.values():
        for size, form in (pair for by_size in by_plural.values() for pair in by_size.items()):
            if found := regex.fullmatch(r"(0+)([^0]+)", form.pattern):
                yield found[2].replace("'", "").lower().rstrip("."), int(size) // 10 ** (len(found[1]) - 1)


@cache
def _units(locale: Locale, length: str) -> list[tuple[str, str]]:
    names = []
    for unit in filter(_KINDS.match, locale.unit_display_names):
        # These counts have all the plural forms of most languages.
        for count in {locale.plural_form(count): count for count in (1, 2, 5, 100)}.values():
            name = format_unit(count, unit, length, locale=locale).replace(str(count), "", 1)  # type: ignore[arg-type]
            names.append((name.lower().strip().rstrip("."), unit.replace("tonne", "ton")))
    return names


@cache
def _currencies_in_use() -> set[str]:
    return {code for land in get_global("territory_currencies") for code in get_territory_currencies(land)}


@cache
def _currencies(locale: Locale) -> list[tuple[str, str]]:
    """`US dollars`, `US$` and `USD` are one currency, and `dollars` and `$` are any of several."""
    names = []
    for code in _currencies_in_use():
        symbol = get_currency_symbol(code, locale)
        full = {get_currency_name(code, count, locale) for count in (None, 1, 2, 5)}
        words = {name.replace("-", " ").split()[end] for name in full for end in (0, -1)}
        forms = {code, symbol, *regex.findall(r"\p{Sc}", symbol), *full, *(word for word in words if len(word) > 2)}
        names += [(form.lower(), f"currency-{code}") for form in forms]
    return names


def _all_units(locale: Locale) -> list[tuple[str, str]]:
    names = [*_units(locale, "long"), *_units(locale, "short"), *_currencies(locale)]
    signs = {unicodedata.normalize("NFKC", sign).lower(): sign for sign in _ONE_CHARACTER_UNITS}
    return names + [(signs[name], unit) for name, unit in names if name in signs]


class Language:
    """But for the months, names are in lower case."""

    def __init__(self, code: str | None) -> None:
        self.code = code
        self.months, self.scales = Names(code, _months, WORD_EDGE), Names(code, _scales, WORD_EDGE)
        self.units = Names(code, _all_units, _INFLECTED)
        long_names = (pair for locale in locales(code) for pair in _units(locale, "long"))
        self.plain_units = {name for name, unit in long_names if len(name) > 1 and not unit.startswith("duration")}
        """The names that are units even with no number next to them: `miles`, but not `in`, `米` or `second`."""
        self.decimal_marks = {locale.number_symbols["latn"]["decimal"] for locale in locales(code)}


language_of = cache(Language)


@cache
def _speller(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)


@lru_cache(maxsize=4096)
def spellings(number: int, language: str | None) -> set[str]:
    """`zwei`, `zweite`, `zweiten` and so on, in lower case."""
    found: set[str] = set()
    for locale, purpose in product(
        locales(language), (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR)
    ):
        with suppress(ValueError, RbnfError):  # CLDR has no such rules for some languages.
            found.update(_speller(locale.language).format_number(number, purpose).text_by_ruleset.values())
    if period := {0: "midnight", 12: "noon"}.get(number):
        found.update(locale.day_periods["stand-alone"]["wide"].get(period, "") for locale in locales(language))
    if number >= 100 and str(number).rstrip("0") == "1":  # `a hundred`
        found |= {name.removeprefix(one).strip() for name in found for one in spellings(1, language)}
    return {name.lower() for name in found if name}
