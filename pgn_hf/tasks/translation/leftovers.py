"""Finds what a translation has left in the source's language, by how frequent its words are in both."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ...text.frequencies import frequency
from ...text.languages import language_of, word_list_language
from ...text.words import Span, word_spans, words

_UNLISTED, _ORDINARY, _FUNCTION_WORD = 1e-7, 1e-5, 1e-3
_RATIO = 8
"""A word belongs to one language if it is this many times as frequent there as in the other."""
_LONGEST_NAME = 4
_SHORTEST_STRETCH = 3


class ClassifiedWord(NamedTuple):
    """`Status` is neither foreign nor native. Those of one `phrase` have only spaces between them."""

    span: Span
    phrase: int
    is_foreign: bool
    is_native: bool
    is_function_word: bool
    may_be_name: bool


def leftovers(source: str, text: str, src_lang: str | None, tgt_lang: str) -> list[Span]:
    """The stretches of `text` that are not translated, or the whole of it."""
    if language_of(src_lang) == language_of(tgt_lang):
        return []
    classified = list(_classified(source, text, src_lang or "en", tgt_lang))
    native = sum(word.is_native for word in classified)
    foreign = sum(word.is_foreign and not (native and word.may_be_name) for word in classified)
    is_no_name = len(classified) > _LONGEST_NAME or (foreign and any(word.is_function_word for word in classified))
    is_a_copy = is_no_name and words(source.casefold()) == words(text.casefold())
    if is_a_copy or (foreign > 3 * native and 3 * foreign >= len(classified) + 2):
        return [(0, len(text))]
    runs = (list(run) for _, run in groupby(classified, lambda word: (word.phrase, word.is_native)))
    return [(run[0].span[0], run[-1].span[1]) for run in runs if _is_prose(run)]


def _classified(source: str, text: str, src_lang: str, tgt_lang: str) -> Iterator[ClassifiedWord]:
    read, phrase = set(words(source.casefold())), 0
    source_list, target_list = map(word_list_language, (src_lang, tgt_lang))
    for start, end in word_spans(text):
        word = text[start:end].casefold()
        if not word[0].isalpha():
            phrase += not (word[0].isdigit() or word in "'’")
        elif not any(map(str.isdigit, word)):
            # For a language with no list, the source has to tell: its words are its language's, and no others are.
            is_copied = word in read
            in_source = frequency(word, source_list, "small") if source_list else _ORDINARY * is_copied
            in_target = frequency(word, target_list, "small") if target_list else float(not is_copied)
            is_foreign = in_source > _RATIO * (in_target or _UNLISTED)
            # No list has every compound or inflected form, but the model has made it, and not copied it.
            is_native = in_target > _RATIO * (in_source or _UNLISTED) or (not is_copied and in_target >= in_source)
            is_function_word = in_source > _FUNCTION_WORD
            yield ClassifiedWord((start, end), phrase, is_foreign, is_native, is_function_word, text[start].isupper())


def _is_prose(run: Sequence[ClassifiedWord]) -> bool:
    """Unlike a name such as `Bank of England`, or a loan such as `hot standby`, which a translator leaves too."""
    plain = [word for word in run if not word.may_be_name]
    foreign = [word for word in plain if word.is_foreign]
    has_grammar = any(word.is_function_word for word in foreign) and not all(word.is_function_word for word in plain)
    return len(foreign) + has_grammar >= _SHORTEST_STRETCH or (has_grammar and len(run) >= _SHORTEST_STRETCH)
