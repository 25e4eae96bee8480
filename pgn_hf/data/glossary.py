"""A table of terms and their translations, with a header or without."""

from itertools import chain

from .columns import USUAL_PAIRS, Wanted, column_key
from .reader import read_records
from .text import FilePath, display_name

_HEADERS = {
    *USUAL_PAIRS[:1],
    ("src", "tgt"),
    ("term", "translation"),
    ("sourceterm", "targetterm"),
    ("from", "to"),
    ("原文", "译文"),
    ("术语", "译文"),
}


def read_glossary(path: FilePath) -> dict[str, str]:
    records = list(read_records(path, Wanted(has_no_header=True), None))
    if len(records) == 1 and list(records[0][1])[:1] != ["column_1"] and not _is_header(list(records[0][1])):
        place, entries = records[0]  # One JSON object, from terms to translations.
        records = [(place, {"term": term, "translation": target}) for term, target in entries.items()]
    glossary: dict[str, str] = {}
    for number, (place, record) in enumerate(records):
        cells = [text for value in record.values() if value is not None and (text := str(value).strip())]
        if len(cells) != 2:
            raise ValueError(f"{place}: found {cells!r:.100}. A glossary's row has a term, and its translation.")
        if not number and _is_header(cells):
            continue
        if glossary.setdefault(*cells) != cells[1]:
            raise ValueError(f"{place}: {cells[0]!r} is {glossary[cells[0]]!r} in an earlier row. Delete one of them.")
    if not glossary:
        raise ValueError(f"{display_name(path)} has no terms. Write a term and its translation in each row.")
    return glossary


def _is_header(cells: list[str]) -> bool:
    """Whether they are such names, or those of two languages, like `en, de` or `English, German`."""
    from babel import Locale

    keys = tuple(map(column_key, cells))
    english, chinese = Locale("en").languages, Locale("zh").languages
    codes = [cell.strip().lower().replace("-", "_").partition("_")[0] for cell in cells]
    names = {column_key(name): code for code, name in chain(english.items(), chinese.items())}
    # `English, Englisch` is an entry: it names one language twice.
    languages = {code if len(code) == 2 and code in english else names.get(code) for code in codes}
    return keys in _HEADERS or (len(languages - {None}) == len(cells) == 2)
