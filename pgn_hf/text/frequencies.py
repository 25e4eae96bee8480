"""How frequent a word is in a language, and which language a text is in, by the word lists of `wordfreq`."""

from functools import cache
from itertools import chain, islice

import numpy as np
import regex

from .words import words

_COMMONEST = 1000
_LEAST_SHARE, _SURE_SHARE = 0.25, 0.5
"""Of a text's words, those among the commonest of its language. Another language's have far fewer of them."""
_ENGLISH_LEAD = 1.2
"""Every list has the commonest English words too."""
_SAMPLE = 2000
_BY_SCRIPT = {"ja": r"\p{Hiragana}", "ko": r"\p{Hangul}", "zh": r"\p{Han}"}


def frequency(word: str, language: str, size: str = "best") -> float:
    """Its share of the language's words, or 0. The lists are case-folded, and `language` is one of theirs.

    A list of the `size` "small" has only the words above one in a million, and is far quicker to read.
    """
    hashes, rarities = _word_list(language, size)
    at = hashes.searchsorted(hash(word)) % len(hashes)
    return 10 ** (-int(rarities[at]) / 100) if hashes[at] == hash(word) else 0


def guess_language(text: str) -> str | None:
    """None if there is no list for it, or too little of it."""
    from wordfreq import available_languages

    sample = [word for word in words(text[:_SAMPLE].casefold()) if word[0].isalpha()]
    for language, script in _BY_SCRIPT.items():
        if len(regex.findall(script, text[:_SAMPLE])) > _LEAST_SHARE * len(sample):
            return language

    def share(language: str) -> float:
        lead = _ENGLISH_LEAD if language == "en" else 1
        return lead * sum(word in commonest_words(language) for word in sample) / max(len(sample), 1)

    # English is tried first, to spare most programs the second that it takes to read all lists.
    is_english = "the" in sample and share("en") >= _SURE_SHARE
    best = "en" if is_english else max(sorted(available_languages()), key=share)
    return best if share(best) >= _LEAST_SHARE else None


@cache
def _word_list(language: str, size: str) -> tuple[np.ndarray, np.ndarray]:
    """Its words' hashes in order, and their rarities. As a dict, German's would take 100 MB."""
    from wordfreq import available_languages, read_cBpack

    by_rarity = read_cBpack(available_languages(size)[language])
    hashes = np.fromiter((hash(word) for listed in by_rarity for word in listed), np.int64)
    order = hashes.argsort()
    return hashes[order], np.arange(len(by_rarity), dtype=np.int16).repeat(list(map(len, by_rarity)))[order]


@cache
def commonest_words(language: str) -> frozenset[str]:
    from wordfreq import available_languages, read_cBpack

    return frozenset(islice(chain.from_iterable(read_cBpack(available_languages("small")[language])), _COMMONEST))
