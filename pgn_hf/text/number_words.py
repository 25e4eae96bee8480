"""A language's words for numbers, scales, months, units and currencies. Nearly all are CLDR's."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import regex
from babel import Locale
from babel.core import get_global
from babel.numbers import get_currency_name, get_currency_symbol, get_territory_currencies
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from .folding import fold
from .frequencies import guess_language
from .times import LIKELY_LANGUAGES, WORD_EDGE, is_known, locales
from .words import WORD_CHARACTER

PERCENT = "concentr-percent"
HAN = regex.compile(r"\p{Han}")
HAN_DIGITS = "〇一二三四五六七八九"
COUNTERS = "个個人名位岁歲年月日天次件家条條种種项項只台辆輛倍元"
"""After these, a lone Chinese numeral is a number. It is none in `四川` or `十分`."""

_WORD = regex.compile(rf"(?V1)[{WORD_CHARACTER}--\d]+|[^\s\d]")
_EDGE = rf"(?:{WORD_EDGE}|(?<=\p{{Hangul}}))"  # Korean joins particles to its words.
_INFLECTED = rf"(?:(?<=\p{{Ll}}{{4}})\p{{Ll}}{{1,2}})?{_EDGE}"  # CLDR has `Meter`, and not `Metern`.
# CLDR's other kinds, such as angles and graphics, have names that are mostly ordinary words: `degree`, `dot`.
_KINDS = regex.compile(
    "area|concentr-per|digital|duration|electric|energy|frequency|length|mass|power|speed|temperature-[cfk]|volume"
)
_ONE_CHARACTER_UNITS = "℃℉㎎㎏㎜㎝㎞㎡㎥"
_MORE_UNITS = {"lbs": "mass-pound", "kgs": "mass-kilogram", "mcg": "mass-microgram", "pct": PERCENT}
_MORE_UNITS |= {"qm": "area-square-meter", "qkm": "area-square-kilometer", "cbm": "volume-cubic-meter"}
_MORE_UNITS |= {"倍": "×"}  # CLDR has no name for it, so a repair writes the sign.
_POINTS = (
    "percentage point,percentage-point,percent point,% point,prozentpunkt,%-punkt,point de pourcentage,"
    "points de pourcentage,puntos porcentuales,punti percentuali,процентный пункт,процентных пункт,процентного пункт,"
    "百分点,个百分点,個百分點,パーセントポイント,%ポイント,퍼센트포인트,퍼센트 포인트,%포인트"
)
_MORE_UNITS |= dict.fromkeys(_POINTS.split(","), "pp") | dict.fromkeys(("basis point", "basispunkt", "个基点"), "bp")
_MORE_NUMERALS = {"a hundred": 100, "a thousand": 10**3, "a million": 10**6, "a billion": 10**9, "a dozen": 12}
_MORE_NUMERALS |= {"both": 2, "twice": 2, "pair": 2, "couple": 2}
_HALVES = ("half", "half a", "a half")
_ORDINARY = {"a", "all", "an", "at", "cup", "in", "light", "pen", "pm", "top", "try"}
_ORDINARY |= {"both", "couple", "due", "elf", "neuf", "once", "pair", "seize", "sept", "twice"}
"""Words that mostly mean something else than the unit, the currency's code or the number."""
_SURE_WORDS, _SAMPLE, _LARGEST_SPELLED = 5, 400, 10**13


class LexiconEntry(NamedTuple):
    start: int
    end: int
    name: str
    """As CLDR has it, without an ending."""
    meanings: set[Any]


class Lexicon:
    """Names and what they mean, which can be several things: `pound` is a mass and a currency."""

    def __init__(self, languages: Iterable[str], names: Callable[[Locale], Iterable[tuple[str, Any]]], end: str):
        self.meanings: dict[str, set[Any]] = {}
        for language in languages:
            own = defaultdict(set)
            for name, meaning in (pair for locale in locales(language) for pair in names(locale)):
                own[regex.sub(r"\p{Zs}+", " ", name.replace("’", "'")).strip()].add(meaning)
            # A translation may leave a word in English, but `Billion` is German first.
            self.meanings = own | self.meanings
        self._end = regex.compile(f"(?V1){end}")
        self._by_start: defaultdict[str, list[str]] = defaultdict(list)
        self.names: defaultdict[Any, list[str]] = defaultdict(list)
        for name in sorted(filter(None, self.meanings), key=len, reverse=True):
            for meaning in self.meanings[name]:
                self.names[meaning].append(name)
            self._by_start[name[:2]].append(name)

    def at(self, text: str, start: int) -> LexiconEntry | None:
        """The longest name that starts there."""
        for key in text[start : start + 2], text[start : start + 1]:
            for name in self._by_start.get(key, ()):
                if text.startswith(name, start) and (end := self._end.match(text, start + len(name))):
                    return LexiconEntry(start, end.end(), name, self.meanings[name])
        return None

    def find(self, text: str) -> Iterator[LexiconEntry]:
        end = 0
        for word in _WORD.finditer(text):
            if word.start() >= end and (found := self.at(text, word.start())):
                end = found.end
                yield found


class NumberWords:
    """The words of some languages, the likeliest first. All but the months are in lower case."""

    def __init__(self, languages: tuple[str, ...]) -> None:
        self.languages = languages
        self.decimal_mark: str = locales(languages[0])[0].number_symbols["latn"]["decimal"]
        # Another language's abbreviations would be words: `To` is French for a terabyte.
        self.units = Lexicon(languages, partial(_all_units, short=(languages[0][:2], "en")), _INFLECTED)
        self.scales = Lexicon(languages, _scales, _EDGE)
        # These end anywhere, since `zweihundertdrei` is three of them.
        self.numerals = Lexicon(languages, lambda locale: [*_numerals(locale), *_scales(locale)], "")
        self.sure_numerals = {
            name
            for language in languages
            if language != "en" or languages[0] == "en"  # `ten` is Polish for `this`.
            for name, value in _numerals(locales(language)[0])
            if value > 1 and name not in self.scales.meanings and not regex.search(r"[\p{Han}\p{Hangul}]", name)
        } - {*_ORDINARY, *(name for each in languages for n in (2, 3) for name in _spelled(n, each, "ORDINAL"))}
        """Those that claim a number on their own, as `one of them`, `a third party` and `hundreds` don't."""

    @cached_property
    def months(self) -> Lexicon:
        return Lexicon(self.languages, month_names, WORD_EDGE)

    @cached_property
    def plain_units(self) -> set[str]:
        """The names that are units even with no number next to them: `miles`, but not `in`, `米` or `second`."""
        names = (pair for each in self.languages for locale in locales(each) for pair in _units(locale, "long"))
        return {name for name, unit in names if len(name) > 1 and not unit.startswith("duration")} - _ORDINARY


number_words = cache(NumberWords)


def languages_of(text: str, language: str | None = None, like: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Whose words to read a text by. One too short to tell may be `like` another, or in any likely language."""
    known = language if is_known(language) else None
    guessed = known or guess_language(text[:_SAMPLE])
    is_sure = known or (guessed and len(_WORD.findall(regex.sub(r"[^\w\s]", "", text[:_SAMPLE]))) >= _SURE_WORDS)
    found = (guessed, "en", "zh") if is_sure else (*like, *LIKELY_LANGUAGES, guessed)
    return tuple(dict.fromkeys(str(locales(each)[0]) for each in found if each))


@lru_cache(maxsize=4096)
def spellings(number: int, language: str) -> set[str]:
    """`zwei`, `zweite`, `zweiten` and so on, in lower case."""
    found = {name for purpose in ("CARDINAL", "ORDINAL", "YEAR") for name in _spelled(number, language, purpose)}
    if number >= 100 and str(number).rstrip("0") == "1":  # `a hundred`
        found |= {name.removeprefix(one).strip() for name in found for one in spellings(1, language)}
    return found


def _spelled(number: int | Decimal, language: str, purpose: str = "CARDINAL") -> set[str]:
    with suppress(ValueError, RbnfError):  # CLDR has no such rules for some languages.
        if -_LARGEST_SPELLED < number < _LARGEST_SPELLED:
            by_rules = _speller(language).format_number(number, FormatPurpose[purpose]).text_by_ruleset
            return {name.lower() for name in by_rules.values() if name}
    return set()


def _stems(number: int, language: str) -> set[str]:
    """A number as it is spelled before `one`: `cien` is `ciento` there, and `deux cents` is `deux cent`."""
    cut = (regex.fullmatch(r"(.+)[ -](.+)", name) for name in _spelled(number + 1, language))
    longest = max((len(name.split()) for name in _spelled(number, language)), default=0)
    return {each[1] for each in cut if each and each[2] in _spelled(1, language) and len(each[1].split()) <= longest}


@cache
def _speller(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(locales(language)[0].language)


@cache
def _numerals(locale: Locale) -> list[tuple[str, Decimal]]:
    """What numbers in words are made of. In Chinese and Japanese that is single characters."""
    language = locale.language
    names: list[tuple[str, Any]] = [
        (name, number)
        for number in (*range(100), *range(100, 1000, 100))
        for name in spellings(number, language)
        # Japanese calls an era's first year `元`, but after a number that is a currency: `350万元`.
        if (len(name) == 1 or not HAN.search(name)) and name != "元"
    ]
    for tenths, two in product(range(1, 10), _spelled(2, language)):  # `point five`
        spelled = (name for name in _spelled(2 + Decimal(tenths) / 10, language) if name.startswith(two))
        names += [(name.removeprefix(two).strip(), Decimal(tenths) / 10) for name in spelled]
    names += [(name, number) for number in (80, 100) for name in _stems(number, language)]
    if language == "en":
        names += [*_MORE_NUMERALS.items(), *((name, "0.5") for name in _HALVES)]
    return [(each, Decimal(number)) for name, number in names for each in {name, fold(name)}]


@cache
def _scales(locale: Locale) -> list[tuple[str, Decimal]]:
    """The pattern `00 million` for 10,000,000 makes `million` 1,000,000."""
    names = [("dozen", 12)] if locale.language == "en" else []
    for by_plural in locale.compact_decimal_formats.values():
        for size, form in (pair for by_size in by_plural.values() for pair in by_size.items()):
            if found := regex.fullmatch(r"(0+)([^0]+)", form.pattern):
                name = found[2].replace("'", "").lower().strip().rstrip(".")
                names.append((name, int(size) // 10 ** (len(found[1]) - 1)))
    for size, two in product((10, 100, 1000), _spelled(2, locale.language)):  # `two hundred`, `二十`
        doubles = _spelled(2 * size, locale.language) | _stems(2 * size, locale.language)
        rests = (name.removeprefix(two).strip() for name in doubles if name.startswith(two))
        names += [(name, size) for name in rests if name]
    return [(name, Decimal(size)) for name, size in names if size < _LARGEST_SPELLED]  # `京` is mostly a capital.


@cache
def month_names(locale: Locale) -> list[tuple[str, int]]:
    """Short ones keep their case, which tells `May` from `may`. `11月` is read as a number."""
    names = []
    for context, width in product(("format", "stand-alone"), ("wide", "abbreviated")):
        for month, name in locale.months[context][width].items():
            forms = {name.capitalize(), name.upper(), name.capitalize().rstrip(".")}
            forms |= {name} if width == "wide" or name.endswith(".") else set()
            forms |= {name.lower()} if len(name) > len("August") else set()
            names += [(form, month) for form in forms if not regex.search(r"[\d\p{Han}]", form)]
    return names


@cache
def _units(locale: Locale, length: str) -> list[tuple[str, str]]:
    names = []
    for unit in filter(_KINDS.match, locale.unit_display_names):
        # These counts have all the plural forms of most languages.
        for count in {locale.plural_form(count): count for count in (1, 2, 5, 100)}.values():
            name = format_unit(count, unit, length, locale=locale).replace(str(count), "", 1)  # type: ignore[arg-type]
            alike = ("mass-ton", "mass-tonne") if unit.startswith("mass-ton") else (unit,)
            names += [(name.lower().strip().rstrip("."), each) for each in alike]
    return names


@cache
def _currencies(locale: Locale) -> list[tuple[str, str]]:
    """`US dollars`, `US$` and `USD` are one currency, and `dollars` and `$` are any of several."""
    names = []
    for code in {code for land in get_global("territory_currencies") for code in get_territory_currencies(land)}:
        symbol = get_currency_symbol(code, locale)
        full = {get_currency_name(code, count, locale) for count in (1, 2, 5)}
        # The noun of `Indian rupees`, `Indische Rupien` or `roupies indiennes`.
        nouns = {words[0 if name[0].islower() else -1] for name in full if (words := name.replace("-", " ").split())}
        forms = {code, symbol, *regex.findall(r"\p{Sc}", symbol), *full, *(noun for noun in nouns if len(noun) > 2)}
        forms |= {"元"} if code in ("CNY", "TWD") else set()
        names += [(form.lower(), f"currency-{code}") for form in forms]
    return names


@cache
def _all_units(locale: Locale, short: tuple[str, ...]) -> list[tuple[str, str]]:
    names = [*_units(locale, "long"), *_units(locale, "short"), *_currencies(locale), *_MORE_UNITS.items()]
    signs = {unicodedata.normalize("NFKC", sign).lower(): sign for sign in _ONE_CHARACTER_UNITS}
    names += [(signs[name], unit) for name, unit in names if name in signs]
    # `km²`, as tokenizers and the guard spell it.
    for name, unit in [pair for pair in names if pair[0].endswith(("²", "³"))]:
        names += [(unicodedata.normalize("NFKC", name), unit), (fold(name), unit)]
    names = [(name, unit) for name, unit in names if name not in _ORDINARY]
    return [pair for pair in names if locale.language in short or not regex.fullmatch("[a-z]{1,3}", pair[0])]
