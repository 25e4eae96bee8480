"""What the number reader takes for a time of day."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import time
from functools import cache
from typing import NamedTuple

import regex
from babel import Locale, UnknownLocaleError

from .languages import parse_language
from .words import UNSPACED, WORD_CHARACTER

LIKELY_LANGUAGES = ("en", "zh", "de", "fr", "es", "ru", "ja")
_VARIANTS = {"en": ("en", "en_GB"), "zh": ("zh", "zh_Hant")}
WORD_EDGE = rf"(?:(?<![{WORD_CHARACTER}--\d])|(?![{WORD_CHARACTER}--\d]))"
"""Not between two letters of a script with spaces. It needs `(?V1)`."""
_RANGE_WORDS = "to and or by bis und oder à et ou a al y o e la și tot en do i till och до и или 到 至 和 或 から"
RANGE_GAP = rf"\s*(?:[-–~]|{'|'.join(_RANGE_WORDS.split())})\s*"
"""What stands between the ends of a range, such as `4 to 5 pm`, whose last words serve both."""
_HOUR_WORDS = {"h", "o'clock", "o’clock", "点", "點", "点钟", "點鐘"}  # Those that CLDR's patterns lack.
_RANGE_GAP, _HOUR = regex.compile(RANGE_GAP), regex.compile(r"(?<!\d)\d\d?(?!\d)")
_AM, _PM = 6.0, 18.0
_TIME = rf"""
    (?: (?=[{UNSPACED}\p{{Hangul}}]) (?P<period>\L<periods>) \s? )?        # 下午
    (?<![{WORD_CHARACTER}] | \d[.,:]) (?P<hour>\d\d?)
    (?: (?P<mark>[.:：]) (?P<minute>\d\d) (?: :(?P<second>\d\d) )? )? (?![.,:]?\d)
    (?: \s? (?P<word>\L<hour_words>) {WORD_EDGE}                           # Uhr, h, 点
        (?: (?P<half>半) | \s? (?P<minute>\d\d|\d(?=分)) 分?               # 16 h 30, 4点5分
            (?![.,:]?\d | \.\s\p{{Lu}} | \s?min) )?                        # but not 16 Uhr 30. Mai
    )?
    (?: (?(word)(?!\sam\b))                                                # after Uhr, am is German
        \s? (?P<am_pm>[ap]) (?: m\b | \.\s?m\b\.? )
      | (?(period)(?!)) (?:\s\L<hour_units>)? (?(word)(?:\s\w\w)?)         # 4 heures, 4 Uhr am
        \s (?P<period>\L<periods>) {WORD_EDGE}                             # du soir, Nachmittag
    )?
"""


class Time(NamedTuple):
    start: int
    end: int
    readings: set[time]
    certain: bool
    """`16:00`, `16 Uhr` and `4 pm` are times. `16` and `16.00` may be plain numbers."""


def locale_of(language: str | None) -> Locale | None:
    """With its region, if CLDR has it."""
    with suppress(UnknownLocaleError, ValueError):
        return Locale.parse(str(parse_language(language)), sep="-") if language else None
    return None


@cache
def locales(language: str | None) -> list[Locale]:
    """Where to look up a language's words. One that is not given, or not in CLDR, may be any of the likely ones."""
    if locale := locale_of(language):
        return [Locale.parse(name) for name in _VARIANTS.get(locale.language, ())] or [locale]
    return [locale for name in LIKELY_LANGUAGES for locale in locales(name)]


def is_known(language: str | None) -> bool:
    return locales(language) != locales(None)


@cache
def _grammar(language: str | None) -> tuple[regex.Pattern[str], dict[str, float]]:
    """The pattern of a time, and the hour at the middle of each part of the day, by name."""
    middles, hour_words, hour_units = {"a": _AM, "p": _PM}, set(_HOUR_WORDS), set()
    for locale in locales(language):
        by_period = {"am": _AM, "pm": _PM}
        for period, (rule, *_) in locale.day_period_rules.get(None, {}).items():
            start, end = (rule.get(edge, rule.get("at")) / 3600 for edge in ("from", "before"))
            by_period[period] = start + (end - start) % 24 / 2
        for context in locale.day_periods.values():
            for names in context.get("abbreviated", {}), context.get("wide", {}):
                middles |= {name.lower(): by_period[period] for period, name in names.items() if period in by_period}
        hour_words.update(regex.findall(r"(?<=^H+\s?'?)[\p{L}--H]+", str(locale.datetime_skeletons["H"]), regex.V1))
        hour_units.add(locale.unit_display_names["duration-hour"].get("long", "h"))
    middles |= {name.replace("’", "'"): hour for name, hour in middles.items()}
    lists = {"periods": middles.keys() - {"a", "p", "am", "pm"}, "hour_words": hour_words, "hour_units": hour_units}
    return regex.compile(_TIME, regex.V1 | regex.VERBOSE | regex.IGNORECASE, **lists), middles


@cache
def time_words(language: str | None) -> set[str]:
    """Those that follow an hour: `pm`, `Uhr`, `in the morning`."""
    lists = _grammar(language)[0].named_lists
    return {"am", "pm", "a.m", "p.m", *(word.lower() for word in (*lists["hour_words"], *lists["periods"]))}


def times_in(text: str, language: str | None = None) -> Iterator[Time]:
    """All that may be a time, from the last to the first."""
    if not _HOUR.search(text):
        return
    pattern, middles = _grammar(language)
    next_start, next_middle = 0, None
    for found in reversed(list(pattern.finditer(text))):
        hour, minute, second = int(found["hour"]), int(found["minute"] or 0), int(found["second"] or 0)
        if hour > 24 or minute > 59 or second > 59:
            continue
        middle = middles.get((found["am_pm"] or found["period"] or "").lower())
        hours = {_nearest(hour, middle)}
        if middle is None and _RANGE_GAP.fullmatch(text[found.end() : next_start]):
            hours.add(_nearest(hour, next_middle))
        next_start, next_middle = found.start(), middle
        readings = {time(each, 30 if found["half"] else minute, second) for each in hours}
        certain = found["am_pm"] or found["word"] or (found["mark"] and (found["mark"] != "." or found["period"]))
        yield Time(found.start(), found.end(), readings, bool(certain))


def _nearest(hour: int, middle: float | None) -> int:
    """On the 24-hour clock. Of 11 and 23, `11 at night` is the one nearer to the middle of the night."""
    if middle is None or not 1 <= hour <= 12:
        return hour % 24
    return hour if (hour + 0.5 - middle + 6) % 24 < 12 else (hour + 12) % 24
