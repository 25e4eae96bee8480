"""Gives a term its translation, where the model wrote another."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import regex

from ...data.text import FilePath
from ...notes import note
from ...text.words import Span
from .kept import STAND_IN, whole_terms
from .revision import Revision, TargetWord
from .sentence import Sentence

_SURE = 0.7
"""The alignment's confidence from which words are replaced. Below it, the model may have left the term out."""
_ENDING = r"\w{0,3}"
_SHORTEST_STEM = 4


class Glossary:
    def __init__(self, entries: Mapping[str, str]) -> None:
        self.exact = {_tidy(term): _tidy(target) for term, target in entries.items()}
        self.any_case = {term.casefold(): target for term, target in self.exact.items() if not term.isupper()}
        self.pattern = whole_terms(tuple(self.exact), regex.IGNORECASE)

    def terms(self, source: str) -> Iterator[tuple[Span, str]]:
        """Where a source has a term, and its translation."""
        for found in self.pattern.finditer(source) if self.exact else ():
            if target := self.exact.get(found[0]) or self.any_case.get(found[0].casefold()):
                yield found.span(), target

    def apply(self, revision: Revision) -> None:
        source = revision.sentence.text
        terms = list(self.terms(source))
        times = Counter(target for _, target in terms)
        lacking = [term for term in terms if not _has(revision, revision.projected(term[0]), term[1], times[term[1]])]
        # One term's words must not give way to another's.
        theirs = whole_terms(tuple(term[1] for term in terms if term not in lacking), regex.IGNORECASE)
        taken = {word for found in theirs.finditer(revision.text) if found[0] for word in revision.within(found.span())}
        for span, target in lacking:
            words = revision.projected(span)
            word = TargetWord("", _in_case(target, revision.sentence, span), (0, 0))
            word.content = [word.text]  # No later repair may touch it.
            if taken.isdisjoint(words) and _is_sure(revision, span, words):
                revision.replace(words, word)
                message = f"Wrote the glossary's {target!r} for {revision.text[slice(*word.span)]!r}."
                revision.add_note(note("repaired", message), [word])
            else:
                revision.insert(word, span)
                message = f"Added the glossary's {target!r}: found no sure translation of {source[slice(*span)]!r}."
                revision.add_note(note("misplaced", message), [word])


def glossary_of(
    given: Mapping[str, str] | FilePath | None, language: str | None, source_language: str | None
) -> Glossary:
    """A large one takes seconds to read and compile, so the last few are remembered."""
    if isinstance(given, str | os.PathLike):
        status = path.stat() if (path := Path(given)).is_file() else None
        version = (status.st_ino, status.st_mtime_ns, status.st_size) if status else object()
        return _of_file(path, language, source_language, version)
    if not isinstance(given, Mapping | None):
        raise ValueError(f"`glossary` is {given!r:.60}. Give a dict of terms and translations, or a table's path.")
    entries = tuple((given or {}).items())
    for term, target in entries:
        if not (isinstance(term, str) and isinstance(target, str) and term.strip() and target.strip()):
            raise ValueError(f"The glossary has {term!r}: {target!r}. Each side must be a text.")
    return _of_entries(entries)


@lru_cache(maxsize=4)
def _of_entries(entries: tuple[tuple[str, str], ...]) -> Glossary:
    return Glossary(dict(entries))


@lru_cache(maxsize=4)
def _of_file(path: Path, language: str | None, source_language: str | None, _version: object) -> Glossary:
    from ...data.glossary import read_glossary  # Its libraries take 100 MB, which most programs can do without.

    return glossary_of(read_glossary(path, language, source_language), language, source_language)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _in_case(target: str, sentence: Sentence, span: Span) -> str:
    if sentence.is_all_caps:
        return target.upper()
    starts_the_sentence = span[0] == 0 and sentence.text[0].isupper()
    return target[0].upper() + target[1:] if starts_the_sentence and target.split()[0].islower() else target


def _is_sure(revision: Revision, span: Span, words: list[TargetWord]) -> bool:
    if not words or revision.alignment is None:
        return False
    is_free = all(word.content is None and not STAND_IN.fullmatch(word.text) for word in words)
    return is_free and revision.alignment.confidence(span, (words[0].span[0], words[-1].span[1])) >= _SURE


def _has(revision: Revision, words: list[TargetWord], target: str, times: int) -> bool:
    """Whether the term is there as often as it is expected, or at its own place inflected or in a compound."""
    if len(whole_terms((target,), regex.IGNORECASE).findall(revision.text)) >= times:
        return True
    # Alignment may miss a word of a term, so the neighbours count too.
    reach = len(target)
    near = revision.text[max(0, words[0].span[0] - reach) : words[-1].span[1] + reach] if words else revision.text
    return bool(regex.search(rf"{_ENDING}\W*".join(map(_inflected, _plain(target).split())), _plain(near)))


def _inflected(word: str) -> str:
    """A pattern. A last vowel may give way to an ending, as in `Konto` and `Konten`."""
    if len(word) > _SHORTEST_STEM and word[-1] in "aeiouyаеиоыя":
        return rf"{regex.escape(word[:-1])}(?:{word[-1]}|{_ENDING}\b)"
    return regex.escape(word)


def _plain(text: str) -> str:
    """Without case and accents, so that `Korb` is in `Warenkörbe`."""
    return regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFKD", text.casefold()))
