"""Finds a letter that the tokenizer lacks and the source doesn't have, in the word lists of `wordfreq`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from itertools import product

import regex

from .words import GAP, word_spans

_MOST_GAPS = 2
_LEAD = 3
"""A spelling must be this many times as frequent as the next."""
_LEAST_LETTER_FREQUENCY = 2e-5
"""Rarer letters come from foreign names."""
_LEAST_LONE_FREQUENCY = 1e-3
"""Every letter is in a list as a word of its own. French `à` really is one."""
_SHORTEST_STEM = 5
_COMMON, _UNLISTED = 480, 650
"""In a list, a word's place is its rarity in centibels. The short lists end at 600."""
_MOST_LANGUAGES, _CLOSE = 3, 100
"""A short text may fit several languages about as well. They then have to agree."""
_NO_TOKENIZERS_LETTER = "\N{EGYPTIAN HIEROGLYPH A001}"
_SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?:»«\"“„(])\W*\Z")


Lacks = Callable[[str], bool]
"""Whether the tokenizer lacks a letter."""


def spell(word: str, text: str, start: int, language: str | None, lacks: Lacks) -> str | None:
    """The word with a letter in each `GAP`, or None if there is no telling. It stands at `start` in `text`.

    `language` is a code such as `de`, `de_DE` or `deu_Latn`, or an English name. By default the text tells it.
    """
    if word.count(GAP) > _MOST_GAPS or not lacks(_NO_TOKENIZERS_LETTER):
        return None
    starts_sentence = bool(_SENTENCE_START.search(text, endpos=start))
    languages = _lists_for(language) if language else _languages_of(text, lacks)
    spellings = {_spell(word, starts_sentence, each, lacks) for each in languages} - {None}
    return spellings.pop() if len(spellings) == 1 else None


def _spell(word: str, starts_sentence: bool, language: str, lacks: Lacks) -> str | None:
    from wordfreq import get_frequency_dict

    known = word.replace(GAP, "")

    def choices(position: int) -> list[str]:
        """The letters that would have left a gap, each in the likeliest case that would."""
        is_capital = (known.isupper() and (position or len(known) > 1)) or (starts_sentence and not position)
        cases = (str.upper,) if is_capital else (str.lower, str.upper) if known and not position else (str.lower,)
        forms = ([case(letter) for case in cases if len(case(letter)) == 1] for letter in _alphabet(language))
        return [form for each in forms if (form := next(filter(lacks, each), None))]

    spellings = list(map("".join, product(*(choices(at) if each == GAP else each for at, each in enumerate(word)))))
    frequencies = get_frequency_dict(language)
    # No list has every compound, but its first part tells the letter as well.
    for end in range(len(word), min(len(word), max(word.rindex(GAP) + 2, _SHORTEST_STEM)) - 1, -1):
        found = Counter({spelling: frequencies.get(spelling[:end].casefold(), 0) for spelling in spellings})
        (best, most), (_, second), *_ = [*found.most_common(2), ("", 0), ("", 0)]
        if most:
            return best if most >= max(_LEAD * second, 0 if known else _LEAST_LONE_FREQUENCY) else None
    return None


@cache
def _lists_for(language: str) -> list[str]:
    from babel import Locale
    from langcodes import closest_supported_match, tag_is_valid

    codes = {name.casefold(): code for code, name in Locale("en").languages.items()}
    code = codes.get(language.casefold(), language).replace("-", "_").split("_")[0]
    closest = tag_is_valid(code) and closest_supported_match(code, list(_short_lists()), max_distance=5)
    return [closest] if closest else []


def _languages_of(text: str, lacks: Lacks) -> list[str]:
    """Those in whose lists the words are most frequent. A word with a gap counts as the best that fills it."""
    words = [text[start:end].casefold() for start, end in word_spans(text)]
    words = [word for word in words if word.replace(GAP, "").isalpha()]

    def commonness(language: str) -> int:
        places = _short_lists()[language]
        letters = [letter for letter in _alphabet(language) if lacks(letter) or lacks(letter.upper())] or [GAP]
        forms = ({word.replace(GAP, letter) for letter in letters} for word in words)
        return sum(_UNLISTED - min(places.get(form, _UNLISTED) for form in each) for each in forms)

    best = Counter({language: commonness(language) for language in sorted(_short_lists())}).most_common(_MOST_LANGUAGES)
    return [language for language, score in best if score > max(0, best[0][1] - _CLOSE)]


@cache
def _short_lists() -> dict[str, dict[str, int]]:
    """For each language, the place of each common word, and of each that may lack a letter. All would take 200 MB."""
    from wordfreq import available_languages, read_cBpack

    return {
        language: {
            word: place
            for place, words in enumerate(read_cBpack(path))
            for word in words
            if place < _COMMON or (not word.isascii() and min(word).isascii())
        }
        for language, path in available_languages("small").items()
    }


@cache
def _alphabet(language: str) -> list[str]:
    """Its letters that have case. Where a script has none, a tokenizer that lacks one letter lacks too many to try."""
    frequencies: dict[str, float] = defaultdict(float)
    for word, place in _short_lists()[language].items():
        for letter in word:
            frequencies[letter] += 10 ** (-place / 100)
    return [letter for letter, total in frequencies.items() if letter.islower() and total >= _LEAST_LETTER_FREQUENCY]
