"""What a name is, in any script and any case, and which names of a text its source lacks.

A word is a name if it is rare in its language, or is listed, or has a capital that nothing else explains.
"""

import unicodedata
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.resources import files
from itertools import combinations, pairwise
from typing import NamedTuple

import regex

from .folding import fold
from .frequencies import frequency, guess_language
from .words import WORD_CHARACTER, Span

_RARE, _RARE_WITH_CAPITAL, _COMMON = 1e-7, 3e-7, 3e-6
"""Shares of a language's words."""
_ABROAD = 150
"""English texts mention a German name now and then, but a German noun at least this many times less than German."""
_RARE_IF_TAGGED = 3e-5
"""The tagger of Chinese takes some everyday words for names too, such as 东西 (thing)."""
_TAGS = ("nr", "nrt", "nrfg", "ns", "nt")
_STEM, _LONGEST_WORD = 5, 40

# Unlike `word_spans`, this keeps `U.S` whole, and runs of Chinese for the tagger. It parts Korean from its particles.
_WORD = regex.compile(
    r"(?V1)(?P<han>\p{Han}+)|\p{Katakana}[\p{Katakana}ー]+"
    r"|\b\p{Hangul}{2,}?(?=(?:[은는이가을를의에도와과로]|에서|으로)?\b)"
    rf"|\p{{Lu}}(?:\.\p{{Lu}})+\b|{WORD_CHARACTER}+(?:['’]t\b)?"
)
_LINK = "of(?: the)?|de(?: la|l)?|d[aiu]|van(?: der)?|von|bin"
_GAP = regex.compile(rf"[-'’]|[^\S\n]+|(?<=\s\p{{Lu}})\. ?| (?P<link>{_LINK}) ")
_TITLE = regex.compile(
    "president|vice|prime|minister|chancellor|secretary|senator|governor|mayor|ambassador|judge|king|queen|prince"
    "|princess|pope|bishop|captain|professor|chairman|chairwoman|chief|executive|ceo|director|manager|coach|sir|lord"
    "|lady|dr|mr|mrs|ms|herr|frau|präsident|präsidentin|kanzler|kanzlerin|ministerin"
)
"""Any name may follow these, so `President Barack Obama` allows `President Obama`."""
_SENTENCE_START = regex.compile(r"""(?r)(?:^|[\n。•(\["“„«»‘]|\s'|[!?:]|(?<!\b(?:Mr|Mrs|Ms|Dr|St))\.)\P{L}*\Z""")


class _Word(NamedTuple):
    start: int
    end: int
    text: str
    key: str
    """Its spelling without case and dots."""
    is_tagged: bool


def name_spans(text: str) -> list[Span]:
    """The words of a name that stand side by side are one span."""
    return [(name[0].start, name[-1].end) for name in _names(text, {guess_language(text)})]


def unsupported_names(text: str, source: str) -> list[str]:
    return [text[start:end] for start, end in SourceNames(source).lacking(text)]


class SourceNames:
    def __init__(self, source: str) -> None:
        self._source, self._language = source, guess_language(source)
        self._words = list(_words(source))
        self._keys = {word.key for word in self._words}
        self._spellings = {word.text.replace(".", "") for word in self._words}
        self._listed = listed_names(self._language)
        self._ordinary = {word.key for word in self._words if word.text.islower()} - self._listed

    def lacking(self, text: str) -> Iterator[Span]:
        """The names with a word that the source lacks, or that are put together from two of its names."""
        for name in _names(text, {self._language, guess_language(text)}):
            if not (all(map(self._has, name)) and all(self._go_together(text, *pair) for pair in pairwise(name))):
                yield name[0].start, name[-1].end

    def _has(self, word: _Word) -> bool:
        if word.text.lower() == word.text.upper():  # Such scripts write other words right against a name.
            return word.text.rstrip("市省县区") in self._source
        if word.text.isupper() and len(word.key) <= 3 and not self._source.islower():  # `us` is not `US`.
            return word.text.replace(".", "") in self._spellings
        is_inflected = word.text.islower() and word.key not in self._listed and word.key[:_STEM] in self._stems
        is_genitive = self._language == "de" and word.key.removesuffix("s") in self._keys
        return word.key in self._keys or is_inflected or is_genitive

    def _go_together(self, text: str, first: _Word, second: _Word) -> bool:
        if any(word.key in self._ordinary or _TITLE.fullmatch(word.key) for word in (first, second)):
            return True
        # `Berg of Acme` is two names, but `Bank of America` is one where the source has `Bank of England`.
        if link := _GAP.fullmatch(text, first.end, second.start)["link"]:
            is_one = f"{first.text} {link} " in self._source
            return not is_one or (first.key, second.key) in self._pairs
        return (first.key, second.key) in self._pairs

    @cached_property
    def _stems(self) -> set[str]:
        return {key[:_STEM] for key in self._ordinary}

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        """Neighbours, and the ends of a name without its middle."""
        names = (name for name in _names(self._source, {self._language}) if len(name) <= 8)
        pairs = (*pairwise(self._words), *(pair for name in names for pair in combinations(name, 2)))
        return {(first.key, second.key) for first, second in pairs}


def _names(text: str, guessed: set[str | None]) -> list[list[_Word]]:
    languages = set(filter(None, guessed))
    names: list[list[_Word]] = []
    for word in _words(text):
        if not _is_name(word, text, languages):
            continue
        last = names[-1][-1] if names else None
        if last and last.text.islower() == word.text.islower() and _GAP.fullmatch(text, last.end, word.start):
            names[-1].append(word)
        else:
            names.append([word])
    return names


def _is_name(word: _Word, text: str, languages: set[str]) -> bool:
    if all(word.key in listed_names(language) for language in languages or {""}):
        return True
    has_capital = word.text != word.text.lower()
    # German gives every noun a capital.
    if has_capital and not (word.text.istitle() and (word.text == "I" or "de" in languages or _is_first(word, text))):
        return True
    # The lists have no Korean word with its ending.
    if len(word.key) < 2 or not languages or regex.match(r"\p{Hangul}", word.text):
        return False
    if regex.match(r"\p{Han}", word.text):
        is_rare = (frequency(word.key, language) < _RARE_IF_TAGGED for language in languages)
        is_city_or_province = (_tagged(word.key + end) == [(word.key + end, "ns")] for end in "市省")
        return word.is_tagged and (all(is_rare) or any(is_city_or_province))
    return not any(_is_ordinary(word.key, language, has_capital) for language in languages)


def _is_first(word: _Word, text: str) -> bool:
    return bool(_SENTENCE_START.search(text, endpos=word.start))


def _is_ordinary(key: str, language: str, has_capital: bool) -> bool:
    share = frequency(key, language)
    if language == "de" and has_capital and share / _ABROAD < frequency(key, "en") < _COMMON:
        return False
    if share >= (_RARE_WITH_CAPITAL if has_capital else _RARE):
        return True
    # English writes its compounds apart, unless they are names such as `Blackwood`.
    halves = ((key[:at], key[at:]) for at in range(_STEM - 1, len(key) - _STEM + 1) if len(key) < _LONGEST_WORD)
    firsts = (first for first, last in halves if frequency(last, language) >= _RARE_WITH_CAPITAL)
    return language != "en" and any(
        frequency(stem, language) >= _COMMON for each in firsts for stem in (each, each[:-1])
    )


def _words(text: str) -> Iterator[_Word]:
    """Those with digits are left out: they are numbers and identifiers."""
    for found in _WORD.finditer(text):
        start = found.start()
        for word, tag in _tagged(found[0]) if found["han"] else [(found[0], "")]:
            if not any(map(str.isdigit, word)):
                key = unicodedata.normalize("NFC", fold(word).casefold()).replace(".", "")
                yield _Word(start, start + len(word), word, key, tag in _TAGS)
            start += len(word)


def _tagged(chinese: str) -> list[tuple[str, str]]:
    import rjieba

    return rjieba.tag(chinese)


@cache
def listed_names(language: str | None = None) -> frozenset[str]:
    """The common words that are names, in any language or in this one. scripts/list_names.py writes the lists."""
    lists = ("names.txt", "names_en.txt") if language == "en" else ("names.txt",)
    return frozenset(word for name in lists for word in files(__package__).joinpath(name).read_text("utf-8").split())
