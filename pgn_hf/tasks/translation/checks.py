"""What can be seen to be wrong with a sentence's translation."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache

import regex

from ...notes import Note, note
from ...output import Output
from ...text.languages import language_of
from ...text.number_changes import changes
from ...text.words import word_spans
from .kept import STAND_IN
from .stand_ins import astray

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{2,}")
_DENSE = regex.compile(r"[\p{Han}\p{Hangul}]")
_ANY_LENGTH = 36
"""So much may any source become: `FAQ` is `Häufig gestellte Fragen`."""
_LOOP = 3
"""A run of words that comes this many times more often than any does in the source."""
_STUTTERS = regex.compile(r"(.{1,40}?)\1{2,}")
_STUTTER = 24
"""So many characters more than the source has, of one stretch that is said over and over."""
_LONGEST_NAME = 4
_UNLISTED = 1e-7
_FOREIGN = 8
"""A word belongs to the source's language if it is this many times as frequent there."""


@dataclass(frozen=True)
class Attempt:
    """`text` is None where nothing of use was written. Fewer `faults` are better."""

    text: str | None
    notes: list[Note]
    faults: float


def judged(output: Output, src_lang: str | None, tgt_lang: str | None, in_doubt: bool = False) -> Attempt:
    """`tgt_lang` is None for a job other than translating. `in_doubt` says that the model has failed here before."""
    source, text = output.source, output.text
    length, due = _length(text), _length(source)
    if not any(map(str.isalnum, STAND_IN.sub("", text))):
        return _failed("wrote nothing")
    repeats_words = length > 1.5 * due and _most_repeats(text) >= _most_repeats(source) + _LOOP
    if repeats_words or _longest_stutter(text) > _longest_stutter(source) + _STUTTER:
        return _failed("wrote in a loop")
    # A small model answers some sentences with another that it knows by heart, in either language.
    if tgt_lang and length > max(_ANY_LENGTH, (1.6 if in_doubt else 2.2) * due + 10):
        return _failed("wrote much more than the source says")
    if tgt_lang and _is_untranslated(source, text, language_of(src_lang), language_of(tgt_lang)):
        return _failed("stayed in the source's language")

    # A stand-in's digits are no number.
    read, written = (STAND_IN.sub(lambda found: "X" * len(found[0]), side) for side in (source, text))
    wrong = [
        note(each.kind, each.message, each.span) for each in changes(read, written, src_lang, tgt_lang or src_lang)
    ]
    if tgt_lang and 2 * length < due - _ANY_LENGTH / 2:
        wrong.append(note("untranslated", "The translation is much shorter than its source, so a part may be missing."))
    if source[-1] in ".!?。！？" and text[-1].isalnum() and all(each["kind"] != "output_cut" for each in output.notes):
        text += source[-1]  # Or it would run into the next sentence.
    # The pipeline's own notes are no faults: another search would lack the same letter, and meet the same limits.
    return Attempt(text, [*output.notes, *wrong], len(wrong) + astray(source, text))


def _failed(problem: str) -> Attempt:
    return Attempt(None, [note("untranslated", f"The model {problem}, so the source stands here.")], math.inf)


def _length(text: str) -> int:
    """In letters of an alphabet, of which a Chinese character or a Korean syllable is worth about three."""
    return len(text) + 2 * len(_DENSE.findall(text))


def _most_repeats(text: str) -> int:
    words = [text[start:end] for start, end in word_spans(text)]
    return max(Counter(zip(words, words[1:], words[2:], strict=False)).values(), default=1)


def _longest_stutter(text: str) -> int:
    return max((len(found[0]) for found in _STUTTERS.finditer(text)), default=0)


def _is_untranslated(source: str, text: str, src_lang: str | None, tgt_lang: str) -> bool:
    """Whether it has many words of the source's language and hardly any of the target's. `Status` is of neither."""
    read, written = _WORD.findall(source.casefold()), _WORD.findall(text.casefold())
    if src_lang == tgt_lang:
        return False
    if len(written) > _LONGEST_NAME and written == read:
        return True
    of_source, of_target = _frequencies(src_lang or "en"), _frequencies(tgt_lang)
    ratios = [of_source.get(word, _UNLISTED) / of_target.get(word, _UNLISTED) for word in written]
    foreign, native = sum(ratio > _FOREIGN for ratio in ratios), sum(ratio < 1 / _FOREIGN for ratio in ratios)
    return bool(of_target) and foreign > 3 * native and 3 * foreign >= len(written) + 2


@cache
def _frequencies(language: str) -> dict[str, float]:
    from wordfreq import available_languages, get_frequency_dict

    return get_frequency_dict(language, "small") if language in available_languages("small") else {}
