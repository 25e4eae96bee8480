"""Reads and matches languages as users, files and models spell them: `pt_BR`, `deu_Latn`, `>>de<<`, `German`."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import cache, lru_cache

from langcodes import Language, LanguageTagError
from langcodes.data_dicts import MACROLANGUAGES

PLURAL_FORMS = ("zero", "one", "two", "few", "many", "other")
# The signs of a model's token, mBART's `XX` for no territory, and a POSIX locale's charset or modifier.
_DECORATION = re.compile(r"^(?:_+|>>|<2)|(?:_+|<<|>|_XX|[.@].*)$")


def parse_language(name: object) -> Language:
    """A code or an English name. The script is left out where it goes without saying, as in `deu_Latn`."""
    if not (language := isinstance(name, str) and _parsed(name)):
        raise ValueError(f"{name!r} is not a language code or an English name. Examples are de, pt_BR and German.")
    return language


def language_of(name: str | None) -> str | None:
    """`de` for `de_DE`, and None for what is no language, such as Marian's group `ROMANCE`."""
    return language.language if name and (language := _parsed(name)) else None


def script_of(name: str | None) -> str | None:
    """`Latn` for `de`, and `Hant` for `zh-TW`."""
    script = language.maximize().script if name and (language := _parsed(name)) else None
    return "Hang" if script == "Kore" else script  # Models name Korean's script by its alphabet alone.


def undecorated(code: str) -> str:
    """`de` for the tokens `__de__`, `>>de<<` and `<2de>`."""
    return _DECORATION.sub("", code.replace("@latin", "-Latn"))


def closest_language(asked: str, codes: Collection[str]) -> str | None:
    """The one of `codes` that means `asked`. The territory may differ, but never the language or the script."""
    if spelled := next((code for code in codes if undecorated(code) == undecorated(asked)), None):
        return spelled
    if not (wanted := _parsed(asked)):
        return None
    same = [code for code in codes if _is_one_language(wanted.language, language_of(code))]
    # NLLB has Pashto only as its southern form. A form with two letters, as Indonesian is of Malay, stands apart.
    forms = [code for code in codes if len(own := language_of(code) or "") == 3 and _family(own) == wanted.language]
    has_script = bool(wanted.script or wanted.territory)
    fitting = [code for code in same or forms if not has_script or script_of(code) == script_of(asked)]
    return min(fitting, key=lambda code: wanted.distance(parse_language(code)), default=None)


@cache
def word_list_language(name: str | None) -> str | None:
    """The language of `wordfreq` whose list serves this one: `nb` for `no`, and `sh` for `hr`, `sr` and `bs`."""
    from wordfreq import available_languages

    language, listed = language_of(name), sorted(available_languages())
    return next((own for each in (language, _family(language)) for own in listed if _is_one_language(each, own)), None)


@cache
def plural_forms(language: str, is_ordinal: bool) -> Counter[str]:
    """The language's plural forms, and how many numbers up to 200 take each."""
    from babel import Locale, localedata

    code = str(parse_language(language).language)
    locale = Locale(code if localedata.exists(code) else "en")
    rule = locale.ordinal_form if is_ordinal else locale.plural_form
    return Counter({**dict.fromkeys(rule.tags, 0), **Counter(map(rule, range(200)))})


def _is_one_language(one: str | None, other: str | None) -> bool:
    """CLDR's distance is 1 between two codes for one language, such as `no` and `nb`."""
    return bool(one and other) and Language.make(one).distance(Language.make(other)) <= 1


def _family(language: str | None) -> str | None:
    return MACROLANGUAGES.get(language or "")


@lru_cache(maxsize=4096)
def _parsed(name: str) -> Language | None:
    with suppress(LanguageTagError):
        if (language := Language.get(undecorated(name))).language and language.is_valid():
            return language.prefer_macrolanguage().simplify_script()
    code = _codes_by_name().get(name.casefold())
    return Language.get(code) if code else None


@cache
def _codes_by_name() -> dict[str, str]:
    from babel import Locale

    return {name.casefold(): code for code, name in Locale("en").languages.items() if code != "und"}
