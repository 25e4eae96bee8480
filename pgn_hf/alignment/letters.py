"""Finds a letter that the tokenizer lacks and the source doesn't have, in the word lists of `wordfreq`."""

from collections import Counter
from functools import cache, lru_cache
from itertools import product

import regex

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.frequencies import frequency
from ..text.languages import language_of, word_list_language
from ..text.words import GAP, word_spans
from .sight import lacks

_MOST_GAPS = 2
_LEAD = 3
"""A spelling must be this many times as frequent as the next."""
_LEAST_FREQUENCY = {0: 1e-3, 1: 1e-6}
"""By the number of known letters. The lists have every letter and most pairs, but `à` and `Öl` really are words."""
_SHORTEST_STEM = 5
_COMMON, _NATIVE, _UNLISTED = 480, 540, 650
"""Rarities in centibels, as the lists have them. A letter that only rarer words have comes from foreign names."""
_MOST_LANGUAGES, _CLOSE = 3, 100
"""A short text may fit several languages about as well. They then have to agree."""
_NO_TOKENIZERS_LETTER = "\N{EGYPTIAN HIEROGLYPH A001}"
_SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?]|:\s*[«“„\"])\W*\Z")


def spell(tokenizer: PointerGeneratorTokenizer, word: str, text: str, start: int, language: str | None) -> str | None:
    """The word with a letter in each `GAP`, or None if there is no telling. It stands at `start` in `text`.

    `language` is a code such as `de`, `de_DE` or `deu_Latn`, or an English name. By default the text tells it.
    """
    if word.count(GAP) > _MOST_GAPS or not lacks(tokenizer, _NO_TOKENIZERS_LETTER):
        return None
    starts_sentence = bool(_SENTENCE_START.search(text, endpos=start))
    languages = [word_list_language(language)] if language else _languages_of(tokenizer, text)
    spellings = {_spell(tokenizer, word, starts_sentence, each) for each in languages if each} - {None}
    return spellings.pop() if len(spellings) == 1 else None


def _spell(tokenizer: PointerGeneratorTokenizer, word: str, starts_sentence: bool, language: str) -> str | None:
    from langcodes import Language
    from wordfreq.preprocess import preprocess_text

    known = word.replace(GAP, "")

    def choices(position: int) -> list[str]:
        """The letters that would have left a gap. T5 has `ä`, so a gap in its place was `Ä`."""
        is_capital = (known.isupper() and (position or len(known) > 1)) or (starts_sentence and not position)
        cases = (_upper,) if is_capital else (str.lower, _upper) if known and not position else (str.lower,)
        lacking = ([case(letter) for case in cases if lacks(tokenizer, case(letter))] for letter in _alphabet(language))
        return [forms[0] for forms in lacking if forms]

    spellings = list(map("".join, product(*(choices(at) if each == GAP else each for at, each in enumerate(word)))))
    # No list has every compound, but its first part tells the letter as well.
    shortest = min(len(word), max(word.rindex(GAP) + 2, _SHORTEST_STEM))
    for end in range(len(word), shortest - 1, -1):
        # Romanian `ţ` is listed as `ț`.
        listed = {each: preprocess_text(each[:end], Language.get(language)) for each in spellings}
        found = Counter({each: frequency(form, language) for each, form in listed.items()})
        (best, most), (_, second), *_ = [*found.most_common(2), ("", 0), ("", 0)]
        if most:
            return best if most >= max(_LEAD * second, _LEAST_FREQUENCY.get(len(known), 0)) else None
    return None


def check_language(name: object) -> None:
    if name is not None and not (isinstance(name, str) and language_of(name)):
        raise ValueError(f"`language` is {name!r}. Give a code or an English name, such as de or German.")


@lru_cache(maxsize=1)
def _languages_of(tokenizer: PointerGeneratorTokenizer, text: str) -> list[str]:
    """Those in whose lists the words are most frequent. A word with a gap counts as the best that fills it."""
    from wordfreq import available_languages

    words = [text[start:end].casefold() for start, end in word_spans(text)]
    words = [word for word in words if word.replace(GAP, "").isalpha()]
    scores: Counter[str] = Counter()
    for language in sorted(available_languages()):
        rarities = _rarities(language)
        letters = [each for each in _alphabet(language) if lacks(tokenizer, each) or lacks(tokenizer, _upper(each))]
        for word in words:
            forms = [word.replace(GAP, letter) for letter in letters] if GAP in word else [word]
            scores[language] += max((_UNLISTED - rarities.get(form, _UNLISTED) for form in forms), default=0)
    best = scores.most_common(_MOST_LANGUAGES)
    return [language for language, score in best if score > max(0, best[0][1] - _CLOSE)]


@cache
def _rarities(language: str) -> dict[str, int]:
    """Of its common words, and of those that may lack a letter. All words of all languages would take 200 MB."""
    from wordfreq import available_languages, read_cBpack

    return {
        word: rarity
        for rarity, words in enumerate(read_cBpack(available_languages("small")[language]))
        for word in words
        if rarity < _COMMON or (not word.isascii() and min(word).isascii())
    }


@cache
def _alphabet(language: str) -> list[str]:
    """Its letters that have case. Where a script has none, a tokenizer that lacks one letter lacks too many to try."""
    letters = set("".join(word for word, rarity in _rarities(language).items() if rarity < _NATIVE))
    folded_away = ["ß"] if language == "de" else []  # The lists spell it `ss`.
    return sorted(letter for letter in letters if letter.islower()) + folded_away


def _upper(letter: str) -> str:
    return "ẞ" if letter == "ß" else letter.upper()
