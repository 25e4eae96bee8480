"""The numbers and dates of a text as typed values: each with its span, its likeliest reading, and any doubt."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import regex
from babel import Locale

from .number_words import HAN_DIGITS, languages_of, month_names, number_words, spellings
from .numbers import DASHES, Mention, NumberReader
from .times import RANGE_GAP, is_known, locale_of, locales
from .words import WORD_CHARACTER, Span

TYPED = ("number", "integer", "date")
_MOST_DIGITS = 28
"""`Decimal` rounds a longer number."""
_EITHER_MARK = regex.compile(r"\D*[1-9]\d{0,2}([.,])\d{3}(?![.,]?\d)")
_DECIMAL_MARK = regex.compile(r"(?<![\d.,])(?:\d+|\d{1,3}(?:[.,]\d{3})+)([.,])(?:\d\d|(?<=,)[-–])(?![.,]?\d)")
_CELL_BORDER = regex.compile(r"\d\ *\K\t|\d\K[\n\r\f\v](?![-\p{Ll}])|(?:\d\ +\K\ |[,;*；、])(?=[-−]\p{Sc}?\d)")
"""Where a table's cell ends. In prose, a number goes on after any white space, and such a dash is no minus."""
_SWISS_GROUP = regex.compile(r"(?<=\d)['’](?=\d{3}(?!\d))")
_DIGITS = regex.compile(r"\d(?:.*\d)?")
_LETTERS = rf"[{WORD_CHARACTER}--\d]"
_GLUED_BEFORE = regex.compile(rf"(?V1r)(?<![{WORD_CHARACTER}]){_LETTERS}{{1,8}}")
_GLUED_AFTER = regex.compile(rf"(?V1){_LETTERS}{{1,8}}(?![{WORD_CHARACTER}])")
_GOES_ON = regex.compile(r"['’点點][\d一二三四五六七八九零]|个?半|分之|\p{Sc}\d\d(?![.,]?\d)|，\d{3}(?!\d)")
_WENT_BEFORE = regex.compile(r"(?r)[\d一二三四五六七八九十零](?:['’点點]|分之)")
_CENTS = r"\d[\d.,]*[.,]\d\d(?![.,]?\d)"
_DEBIT = regex.compile(
    rf"(?<=\(\D{{0,4}})[\d.,]+[.,]\d+\s?\p{{Sc}}?\)|(?<=\p{{Sc}}\()\d+\)|{_CENTS}-(?![\w-])|(?<=\s[{DASHES}]\ ){_CENTS}"
)
_AFTER_A_MINUS = regex.compile(rf"(?<=\s[{DASHES}]){_CENTS}")
_NO_SCALE = regex.compile(r"(?<=[.,]\d\d\ [A-Z])|(?<=\d\ [A-Za-z])(?:[-&]\p{L}|\d)")
"""The letter after `$4.99 T` may be a tax's code, and that after `$20 T-shirt` begins a word."""
_SCALES = {"k": 10**3, "tsd": 10**3, "teur": 10**3, "t€": 10**3, "lakh": 10**5, "crore": 10**7}
_SCALE = regex.compile(r"(k|\ ?(?:tsd|teur|t€|lakh|crore))s?(?!\w)")
"""Those that CLDR lacks, and the `k` of `60k`, which it also has for kelvins."""
_HAN_DIGIT = r"[1-9一二两三四五六七八九壹贰貳叁參肆伍陆陸柒捌玖]"
_FRACTION_OF_A_YUAN = regex.compile(
    rf"[元圆圓块塊](?=.{{1,2}}[角毛分](?![钟鐘]))零?(?:({_HAN_DIGIT})[角毛])?(?:({_HAN_DIGIT})分)?|(?<=[万亿千]\d+)\.(\d)(\d)?"
)
_SPACED = regex.compile(r"([0-9]{1,3}) ([1-9][0-9]{2}(?:[.,][0-9]{2})?)")
_RANGE = regex.compile(RANGE_GAP)

_HAN = f"[{HAN_DIGITS}零○o十]"
_ZEROS = str.maketrans("零○o", "〇〇〇")
_ERAS = {"民国": 1911, "民國": 1911, "昭和": 1925, "平成": 1988, "令和": 2018}
_MORE_MONTHS = {"jänner": 1, "mrz": 3, "maerz": 3}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_YEAR = r"(?P<year>\d{4}|(?<=[-/])\d\d|'\d\d|\d\d(?![-/.:,]\d|\ ?\p{L}))"
_DATE = rf"""(?<!\d) (?:
      (?<!\d\.) (?P<parts>\d{{4}}|\d\d?) (?P<mark>[-/.]) \ ? (?P<parts>\d\d?) (?P=mark) \ ?
      (?P<parts>\d{{4}}|\d\d?) (?!\.\d)
    | (?<!\d\.) (?P<year>(?:19|20)\d\d) (?P<month>[01]\d) (?P<day>[0-3]\d)
    | (?: (?: (?P<era>{"|".join(_ERAS)}) \s? (?P<year>\d{{1,3}}) | (?P<year>\d{{4}}|\d\d|{_HAN}{{4}}) )
          \s? [年년] \s? )?
      (?P<month>\d\d?|{_HAN}{{1,2}}|元) \s? [月월] \s?
      (?P<day>\d\d?|{_HAN}{{1,3}}) (?:\s?[日号號일] | (?!\p{{L}}))
    | (?P<year>\d{{4}}) [-/\ ] (?P<month>\L<months>) \.? [-/\ ] {_DAY} (?![.:]\d)
    | (?<!\d\.) {_DAY} (?:\.\s?|[-/]|\s+(?:of\s|de\s)?)? (?P<month>\L<months>) (?!\p{{L}} | \.?\s\d\d?\w*,?\s\d{{4}})
      (?: \.? (?:[-/]|,?\s*(?:de\s)?) {_YEAR} )?
    | (?<!\p{{L}}) (?P<month>\L<months>) \.? [-/\s]? (?:the\s)? {_DAY} (?!\d) (?: (?:[-/]|,\s*|\s+) {_YEAR} )?
) (?!(?<=\d)\d)"""
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}
"""Where each has its year, month and day."""
_FIRST_SHORT_YEAR = 1969
"""As in POSIX."""


class Value(NamedTuple):
    span: Span
    readings: Sequence[Any]
    """The likeliest first. There is none if `doubt` says why the span is no such value."""
    doubt: str = ""
    writings: Sequence[Span] = ()
    """The spans that a model may write for it: with or without its sign, scale and unit."""


def read_values(text: str, kind: str, language: str | None = None) -> list[Value]:
    """In order. A number is an int or a float, and a date is in ISO form."""
    languages = languages_of(text, language)
    # Both keep the offsets.
    text = text if kind == "date" else _SWISS_GROUP.sub("\u202f", _CELL_BORDER.sub("|", text))
    reader = NumberReader(text, number_words(languages), either_mark=not is_known(language))
    if kind == "date":
        return list(_dates(reader, locale_of(language) or locales(languages[0])[0]))
    return list(_numbers(reader, kind == "integer"))


def _numbers(reader: NumberReader, are_whole: bool) -> Iterator[Value]:
    # `9,50` shows what the comma of `1,250` is, and so does English. German texts have English numbers too often.
    marks, own = set(_DECIMAL_MARK.findall(reader.plain)), reader.words.decimal_mark
    mark = min(marks) if len(marks) == 1 else own
    end = 0
    for found in reader.numbers():
        if found.start < end:
            continue
        found = _as_an_amount(reader, found) if found.amounts else found
        end = found.end
        for number in [found, *_apart(reader, found)] if found.amounts else found.parts:
            if not number.amounts or len(number.text) > _MOST_DIGITS + _MOST_DIGITS // 3:
                continue
            span, amounts = (number.start, number.end), _likeliest_first(reader, number, mark)
            either = _EITHER_MARK.match(reader.plain, *span)
            is_settled = either and (marks == {own} or (either[1], mark, own) == (",", ".", "."))
            amounts = amounts[:1] if is_settled and len(amounts) == 2 else amounts
            fitting = [each for each in amounts if each == each.to_integral() or not are_whole]
            if len(amounts[0].as_tuple().digits) > _MOST_DIGITS or abs(amounts[0].adjusted()) > 300:
                fitting, doubt = [], "has too many digits"
            else:
                doubt = _doubt(reader, number, [*fitting[:1], *amounts]) if fitting else "is no whole number"
            # A float would round a long one.
            readings = [int(each) if are_whole or abs(each) > 2**53 else float(each) for each in fitting]
            yield Value(span, readings, doubt, _writings(reader, number))


def _as_an_amount(reader: NumberReader, number: Mention) -> Mention:
    """With what invoices and accounts write around a number."""
    start, end, amounts = number.start, number.end, {*number.amounts}
    if len(number.text) == 2 and number.text.isdigit() and 2000 + int(number.text) in amounts:
        amounts = {Decimal(number.text)} | amounts & {-Decimal(number.text)}  # `10-20` has no year.
    if scale := _SCALE.match(reader.lower, end):
        size, smallest = _SCALES[scale[1].strip()], min(map(abs, amounts))
        end, amounts = scale.end(), {each * size for each in amounts if scale[1] != "k" or abs(each) == smallest}
    elif (small := _FRACTION_OF_A_YUAN.match(reader.plain, end)) and any(small.groups()):
        tenths, hundredths = (int(unicodedata.numeric(small[at] or small[at + 2] or "0", 2)) for at in (1, 2))
        end, amounts = (
            small.end(),
            {each + (Decimal(tenths * 10 + hundredths) / 100).copy_sign(each) for each in amounts},
        )
    elif len(number.text) > 2 and _NO_SCALE.match(reader.plain, end):
        sizes, end = reader.words.scales.meanings.get(reader.lower[end - 1], ()), end - 2
        amounts |= {each / size for each in amounts for size in sizes}
    start -= min(amounts) < 0 and bool(_AFTER_A_MINUS.match(reader.plain, start))
    return replace(number, start=start, end=end, text=reader.text[start:end], meanings={*amounts})


def _apart(reader: NumberReader, number: Mention) -> list[Mention]:
    """`2 100.00` may be a quantity and a price."""
    if not (found := _SPACED.fullmatch(reader.text, number.start, number.end)):
        return []
    return [reader.mention(found.start(at), found.end(at), {Decimal(found[at].replace(",", "."))}) for at in (1, 2)]


def _likeliest_first(reader: NumberReader, number: Mention, decimal_mark: str) -> list[Decimal]:
    either = _EITHER_MARK.match(reader.plain, number.start, number.end)
    # The scale of `5 to 6 million` serves both.
    is_large = either[1] != decimal_mark if either else bool(_RANGE.match(reader.lower, number.end))
    is_signed = not number.text[0].isdigit()
    return sorted(number.amounts, key=lambda each: ((each < 0) != is_signed, -abs(each) if is_large else abs(each)))


def _doubt(reader: NumberReader, number: Mention, amounts: list[Decimal]) -> str:
    if others := [f"{each.normalize():f}" for each in dict.fromkeys(amounts) if each != amounts[0]]:
        return f"may also mean {' or '.join(others)}"
    if _SPACED.fullmatch(number.text):
        return "may also be two numbers"
    if _GOES_ON.match(reader.plain, number.end) or _WENT_BEFORE.match(reader.plain, endpos=number.start):
        return "may be only a part of a number"
    return "may be negative, as accounts write it" if _DEBIT.match(reader.plain, number.start) else ""


def _writings(reader: NumberReader, number: Mention) -> list[Span]:
    own = number.start, number.end
    digits = found.span() if (found := _DIGITS.search(reader.plain, *own)) else own
    starts, ends = zip(own, digits, number.extent, _with_its_word(reader.plain, own), strict=True)
    return list(dict.fromkeys((start, end) for start in starts for end in ends))


def _with_its_word(text: str, span: Span) -> Span:
    """A vocabulary of words can copy `RM9.00` only as a whole."""
    before, after = _GLUED_BEFORE.match(text, endpos=span[0]), _GLUED_AFTER.match(text, span[1])
    return before.start() if before else span[0], after.end() if after else span[1]


def _dates(reader: NumberReader, locale: Locale) -> Iterator[Value]:
    pattern, months = _date_grammar(reader.words.languages[0])
    found = [(each, _readings(each, months)) for each in pattern.finditer(reader.lower)]
    # `25/12/2018` shows the order of `03/04/2018`.
    known = {order for _, readings in found if len(readings) == 1 for order in readings} & {"dmy", "mdy"}
    usual = regex.sub(r"(.)\1*", r"\1", regex.sub("[^dmy]", "", locale.date_formats["short"].pattern.lower()))
    for each, readings in found:
        likely = known if len(known) == 1 else {"dmy"} if each["mark"] == "." else set()
        if likely & readings.keys() and not (usual == "ymd" and "ymd" in readings):
            readings = {order: readings[order] for order in likely}
        dates = list(dict.fromkeys(readings[order] for order in sorted(readings, key=lambda order: order != usual)))
        doubt = f"may also mean {' or '.join(dates[1:])}" if dates[1:] else "" if dates else "is no whole date"
        yield Value(each.span(), dates, doubt, [each.span(), _with_its_word(reader.plain, each.span())])


def _readings(found: regex.Match[str], names: dict[str, int]) -> dict[str, str]:
    """By the order of their parts."""
    parts, readings = found.captures("parts"), {}
    ways = {order: [parts[at] for at in places] for order, places in _ORDERS.items()} if parts else {}
    for order, (year, month, day) in (ways or {"": [found["year"] or "", found["month"], found["day"]]}).items():
        year = "".join(str(HAN_DIGITS.find(each)) if each in HAN_DIGITS else each for each in year.translate(_ZEROS))
        year = str(_ERAS[found["era"]] + int(year)) if found["era"] else year.lstrip("'")
        with suppress(ValueError):
            if len(year) in (2, 4) and len(day) < 4:
                whole = int(year) if len(year) == 4 else _FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100
                readings[order] = date(whole, *(int(names.get(part, part)) for part in (month, day))).isoformat()
    return readings


@cache
def _date_grammar(language: str) -> tuple[regex.Pattern[str], dict[str, int]]:
    """The pattern of a date, and the number of each name in one. A receipt's language is often guessed wrong."""
    named = (pair for locale in (*locales(None), *locales(language)) for pair in month_names(locale))
    months = {name.lower().rstrip("."): month for name, month in named} | _MORE_MONTHS
    in_han = {name: number for number in range(1, 32) for name in spellings(number, "zh")} | {"元": 1}
    return regex.compile(_DATE, regex.VERBOSE, months=list(months)), months | in_han
