"""Puts the source's number or unit in the place of one that a translation has changed."""

from collections.abc import Hashable, Iterator
from datetime import time
from decimal import Decimal
from itertools import product
from typing import Literal

import regex
from babel import Locale
from babel.dates import format_time
from babel.lists import format_list
from babel.numbers import format_decimal
from babel.units import get_unit_name

from ...notes import note
from ...output import Output
from ...text.edits import Edit, edited
from ...text.number_changes import NumberChange, changes
from ...text.numbers import Mention, reader_of
from ...text.times import locales
from .kept import STAND_IN

_SURE = 0.5
"""The alignment's confidence from which the wrong value is known to stand for the source's."""
_LISTS: tuple[Literal["standard", "or"], ...] = ("standard", "or")
_IN_ANY_LANGUAGE = regex.compile(r"[-+0-9A-Z:/%°\p{Sc}]+")
"""`2025`, `$` and `GB` need no translating."""


def changed_values(source: str, text: str, src_lang: str | None, tgt_lang: str | None) -> list[NumberChange]:
    # A stand-in's digits are no number.
    read, written = (STAND_IN.sub(lambda found: "X" * len(found[0]), side) for side in (source, text))
    return changes(read, written, src_lang, tgt_lang or src_lang)


def restore_values(output: Output, changed: list[NumberChange], src_lang: str | None, tgt_lang: str | None) -> bool:
    """Repair all of them, with a note each, or none. A value that is made up has no partner in the source."""
    edits = []
    for _, old, new in changed:
        spelling = old and (_spelling(old, locales(tgt_lang)[0]) if tgt_lang else old.text)
        if not (old and spelling):
            return False
        if new and output.alignment.confidence((old.start, old.end), (new.start, new.end)) >= _SURE:
            edits.append(Edit(new.start, new.text, spelling))
        elif not new and (edit := next(_beside_its_neighbour(output, old, spelling, src_lang, tgt_lang), None)):
            edits.append(edit)
        else:
            return False
    if len({edit.start for edit in edits}) < len(edits):
        return False
    if changed_values(output.source, edited(output.text, edits), src_lang, tgt_lang):
        return False
    for edit in edits:
        message = f"Wrote the source's value {edit.new!r} for {edit.old!r}."
        output.notes.append(note("repaired", message, (edit.start, edit.end)))
    output.edit(edits)
    return True


def _beside_its_neighbour(
    output: Output, lost: Mention, spelling: str, src_lang: str | None, tgt_lang: str | None
) -> Iterator[Edit]:
    """A lost value has a sure place only as one of two, as in `2021 and 2022`, where the other one was translated."""
    (source_locale, *_), (target_locale, *_) = locales(src_lang or "en"), locales(tgt_lang or src_lang or "en")
    for other, style in product(reader_of(output.source, src_lang).numbers(), _LISTS):
        first, second = sorted((lost, other), key=lambda value: value.start)
        span = first.start, second.end
        if output.source[slice(*span)] == format_list([first.text, second.text], style, source_locale):
            for new in reader_of(output.text, tgt_lang or src_lang).numbers():
                if new.meanings & other.meanings and output.alignment.confidence(span, (new.start, new.end)) >= _SURE:
                    both = [spelling, new.text] if first is lost else [new.text, spelling]
                    yield Edit(new.start, new.text, format_list(both, style, target_locale))


def _spelling(value: Mention, locale: Locale) -> str | None:
    """As the target's language writes it. None if it can mean several things, as `pounds` can."""
    if _IN_ANY_LANGUAGE.fullmatch(value.text):
        return value.text
    spellings = {_spell(meaning, locale, is_short=len(value.text) <= 2) for meaning in value.meanings}
    return spellings.pop() if len(spellings) == 1 else None


def _spell(meaning: Hashable, locale: Locale, is_short: bool) -> str | None:
    if isinstance(meaning, Decimal):
        return format_decimal(meaning, locale=locale, decimal_quantization=False)
    if isinstance(meaning, time):
        return format_time(meaning, "short", locale=locale)
    match str(meaning).split("-", 1):
        case "month", number:
            return locale.months["format"]["wide"][int(number)]
        case "currency", code:
            return code
        case _, _:
            return get_unit_name(str(meaning), "short" if is_short else "long", locale)
    return str(meaning)  # A version, such as `2.13.0`.
