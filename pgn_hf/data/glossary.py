"""A table of terms and their translations, with a header or without."""

import re
from collections.abc import Sequence

from babel import Locale

from .columns import Record, Wanted
from .reader import read_records
from .text import FilePath, display_name

_TERM_HEADERS = {"source", "src", "term", "original", "begriff", "原文", "术语"}
_TRANSLATION_HEADERS = {"target", "tgt", "translation", "übersetzung", "译文"}
_USUAL_LANGUAGES = ("en", "zh", "de", "fr", "es")


def read_glossary(path: FilePath, language: str | None = None) -> dict[str, str]:
    """`language` is the translations', and tells which column is which under a header of two languages."""
    records = list(read_records(path, Wanted(has_no_header=True), None))
    names = list(records[0][1]) if records else []
    has_keys = names[:1] != [] and not names[0].startswith("column_")
    step = _direction(names if has_keys else _cells(records[0]) if records else [], language)
    if not has_keys:
        records = [record for record in records if not step or _cells(record) != _cells(records[0])]
    elif len(records) == 1 and not step:  # One JSON object, from terms to translations.
        records = [(records[0][0], {"term": term, "translation": target}) for term, target in records[0][1].items()]
    else:
        records = [(place, dict.fromkeys(names) | record) for place, record in records]

    glossary: dict[str, str] = {}
    for record in records:
        if len(cells := _cells(record)) != 2:
            raise ValueError(f"{record[0]}: found {cells!r:.100}. A glossary's row has a term, and its translation.")
        term, target = cells[:: step or 1]
        if glossary.setdefault(term, target) != target:
            raise ValueError(f"{record[0]}: {term!r} is {glossary[term]!r} in an earlier row. Delete one of them.")
    if not glossary:
        raise ValueError(f"{display_name(path)} has no terms. Write a term and its translation in each row.")
    return glossary


def _cells(record: Record) -> list[str]:
    place, values = record[0], [value for value in record[1].values() if value is not None]
    if nested := [value for value in values if isinstance(value, list | dict)]:
        raise ValueError(f"{place}: found {nested[0]!r:.100}. Give each term one translation, as a string.")
    return [text for value in values if (text := str(value).strip())]


def _direction(cells: Sequence[str], language: str | None) -> int:
    """1 for a header with the terms first, -1 for one with the translations first, and 0 for any other row."""
    if len(cells) != 2:
        return 0
    first, second = (re.split(r"[\s_-]", cell.casefold())[0] for cell in cells)
    for step, (term, translation) in (1, (first, second)), (-1, (second, first)):
        if term in _TERM_HEADERS and translation in _TRANSLATION_HEADERS:
            return step
    codes = {
        name: code
        for locale in _USUAL_LANGUAGES
        for code, spelled in Locale(locale).languages.items()
        for name in (code, spelled.casefold(), spelled.replace("语", "文"))
        if len(code) == 2
    }
    # `English,Englisch` names one language twice, and `to,zu` is no Tongan and Zulu.
    named = [codes.get(first), codes.get(second)]
    if None in named or named[0] == named[1] or set(named).isdisjoint(_USUAL_LANGUAGES):
        return 0
    return -1 if named[0] == (language or "")[:2] else 1
