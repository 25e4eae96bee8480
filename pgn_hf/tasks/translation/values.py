"""Puts the source's number or unit in the place of one that a translation has changed."""

from collections.abc import Hashable
from datetime import time
from decimal import Decimal

import regex
from babel import Locale
from babel.dates import format_time
from babel.numbers import format_decimal
from babel.units import get_unit_name

from ...notes import note
from ...output import Output
from ...text.edits import Edit, edited
from ...text.number_changes import NumberChange, changes
from ...text.numbers import Mention
from ...text.times import locales
from .kept import STAND_IN

_SURE = 0.5
"""The alignment's confidence from which the wrong value is known to stand for the source's."""
_IN_ANY_LANGUAGE = regex.compile(r"[-+0-9A-Z:/%°\p{Sc}]+")
"""`2025`, `$` and `GB` need no translating."""


def changed_values(source: str, text: str, src_lang: str | None, tgt_lang: str | None) -> list[NumberChange]:
    # A stand-in's digits are no number.
    read, written = (STAND_IN.sub(lambda found: "X" * len(found[0]), side) for side in (source, text))
    return changes(read, written, src_lang, tgt_lang or src_lang)


def restore_values(output: Output, changed: list[NumberChange], src_lang: str | None, tgt_lang: str | None) -> bool:
    """Repair all of them, with a note each, or none. A value that is lost or made up has no sure place or partner."""
    edits = []
    for _, old, new in changed:
        if not (old and new) or output.alignment.confidence((old.start, old.end), (new.start, new.end)) < _SURE:
            return False
        if (spelling := _spelling(old, locales(tgt_lang)[0]) if tgt_lang else old.text) is None:
            return False
        edits.append(Edit(new.start, new.text, spelling))
    if changed_values(output.source, edited(output.text, edits), src_lang, tgt_lang):
        return False
    for edit in edits:
        message = f"Wrote the source's value {edit.new!r} for {edit.old!r}."
        output.notes.append(note("repaired", message, (edit.start, edit.end)))
    output.edit(edits)
    return True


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
