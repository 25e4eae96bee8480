"""A table of terms and their translations, with a header or without."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from babel import Locale

from ..text.languages import closest_language, language_of
from .columns import Record, Wanted, listed
from .fields import Formula
from .json_rows import holds_rows
from .reader import read_records
from .text import FilePath, display_name, read_pieces

_TERM_HEADERS = {"source", "src", "from", "term", "word", "original", "begriff", "wort", "原文", "术语", "单词", "词汇"}
_TRANSLATION_HEADERS = {"target", "tgt", "to", "translation", "meaning", "übersetzung", "译文", "翻译", "译名"}
_USUAL_LANGUAGES = ("en", "zh", "de", "fr", "es")


@dataclass(frozen=True)
class _Terms(Wanted):
    header_is_optional = True

    def evidence(self, cells: Iterable[str]) -> int:
        return 2 * bool(_roles(cells := list(cells)) or _languages(cells))


def read_glossary(path: FilePath, language: str | None = None, source_language: str | None = None) -> dict[str, str]:
    """Under a header of languages, `language` chooses the translations and `source_language` the terms."""
    name = display_name(path)
    try:
        records = list(read_records(path, _Terms(repeated_headers="skip", pad_rows=True), None))
    except ValueError as error:  # The flags that such a message offers are the input's, and don't reach a glossary.
        message = re.sub(r", or give `encoding`.*", ".", str(error))
        raise ValueError(message.replace("Give one to `sheet`", "Keep only one")) from None
    names = list(dict.fromkeys(column for _, cells in records for column in cells))
    if len(records) == 1 and _is_a_dict(path, names):
        records, names = [(name, {"src": term, "tgt": text}) for term, text in records[0][1].items()], ["src", "tgt"]
    columns = _roles(names) or _by_language(names, language, source_language, name) or [*names, "", ""][:2]

    glossary: dict[str, str] = {}
    for record in records:
        term, translation = (_cell(record, column) for column in columns)
        if glossary.setdefault(term, translation) != translation:
            raise ValueError(f"{record[0]}: {term!r} is {glossary[term]!r} in an earlier row. Delete one of them.")
    if all(map(str.isdecimal, glossary)):
        raise ValueError(f"{name} has no terms. Write a term and its translation in each row, under `source,target`.")
    return glossary


def _is_a_dict(path: FilePath, keys: list[str]) -> bool:
    """Whether the file is one JSON object from terms to translations, and not a table of one row."""
    suffix = Path(path).suffix.lower()
    is_row = _Terms().evidence(keys) and (len(keys) == 2 or suffix != ".json")
    return "json" in suffix and not is_row and not holds_rows(read_pieces(path))


def _cell(record: Record, column: str) -> str:
    place, value = record[0], record[1].get(column)
    if isinstance(value, list | dict | Formula) or value is None or not str(value).strip():
        found = list(record[1].values())
        raise ValueError(f"{place}: found {found!r:.100}. A glossary's row has a term and one translation, as text.")
    return str(value).strip()


def _roles(names: list[str]) -> list[str]:
    """The columns that are called the term and the translation, as `Source text` is."""
    terms, translations = (
        [name for name in names if name.strip().casefold() in words] or [name for name in names if _word(name) in words]
        for words in (_TERM_HEADERS, _TRANSLATION_HEADERS)
    )
    return [terms[0], translations[0]] if terms and translations else []


def _languages(names: list[str]) -> dict[str, str]:
    """The columns by their language. `English,Englisch` names one twice, and `to,zu` is no Tongan and Zulu."""
    codes = {name: _codes().get(_word(name)) for name in names}
    columns = {name.strip() if language_of(name.strip()) else code: name for name, code in codes.items() if code}
    languages = set(codes.values()) - {None}
    if len(columns) == 1 and (terms := [name for name in names if _word(name) in _TERM_HEADERS]):
        columns, languages = {"und": terms[0]} | columns, {"und", *languages}  # As in `term,German`.
    return columns if len(languages) > 1 and not languages.isdisjoint(_USUAL_LANGUAGES) else {}


def _by_language(names: list[str], language: str | None, source_language: str | None, name: str) -> list[str]:
    if not (columns := _languages(names)):
        return []
    if len(columns) > 2:  # These number the rows, and are no Indonesian, Norwegian or Ndebele.
        columns = {code: column for code, column in columns.items() if code.lower() not in ("id", "no", "nr")}
    if (target := closest_language(language, columns) if language else list(columns)[-1]) is None:
        raise ValueError(f"{name} has no translations into {language}. Its columns are {listed(names)}.")
    others = [code for code in columns if code != target]
    if (source := others[0] if len(others) == 1 else closest_language(source_language or "", others)) is None:
        raise ValueError(f"{name}: any of {listed(others)} could hold the terms. Name their language with `src_lang`.")
    return [columns[source], columns[target]]


def _word(name: str) -> str:
    return re.split(r"[\s_-]", name.strip().casefold())[0]


@cache
def _codes() -> dict[str, str]:
    """Languages by their codes, and by their names in a few languages."""
    return {
        name: code
        for locale in _USUAL_LANGUAGES
        for code, spelled in Locale(locale).languages.items()
        for name in (code, spelled.casefold(), spelled.replace("语", "文"))
        if len(code) == 2
    }
