"""Swaps words that a source and its target share for spellings that no model has seen, so that only copying works."""

import math
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

import regex

from ..modeling.spacing import UNSPACED, WORD_CHARACTER

MOST_WORDS = 2
RARE_SHARE = 0.02
"""A word in n times this share of the sources is swapped an nth as often."""
COMMON_SHARE = 0.2
"""A word in more than this share of them is grammar or boilerplate, and stays."""

_WORD = regex.compile(rf"(?V1){WORD_CHARACTER}{{2,}}")
_EDGE = regex.compile(rf"(?V1)(?<!{WORD_CHARACTER})|(?!{WORD_CHARACTER})")
# Where no space ends a word, any two characters count as one.
_PAIR = regex.compile(rf"(?V1)(?:[[{UNSPACED}]&&\p{{L}}]\p{{M}}*){{2}}")
_LETTER = regex.compile(rf"(?V1)[\p{{Ll}}&&{WORD_CHARACTER}]")


def _lower_case(first: str, last: str) -> list[str]:
    letters = map(chr, range(ord(first), ord(last) + 1))
    return [letter for letter in letters if letter.islower() and letter.upper().lower() == letter]


_ACCENTED = _lower_case("à", "ž")
_ALPHABETS = _lower_case("α", "ω"), _lower_case("а", "я")
_HAN = range(0x4E00, 0x9FA6)
_HAN_SHARE = 0.75
_LETTER_SHARE = 0.001


def words_of(text: str) -> list[str]:
    """Each once, in an order that is the same in every process."""
    return list(dict.fromkeys(_WORD.findall(text) + _PAIR.findall(text, overlapped=True)))


def shared_words(source: str, target: str) -> list[str]:
    return [word for word in words_of(target) if next(_places(source, word), None) is not None]


class Swapper:
    """Learns from a sample of `sources` which words are common, and which letters its language has."""

    def __init__(self, sources: Sequence[str]) -> None:
        counts = Counter(word for source in sources for word in words_of(source))
        rare, common = (1 + share * len(sources) for share in (RARE_SHARE, COMMON_SHARE))
        self.chances = {word: rare / count * (count <= common) for word, count in counts.items() if count > rare}
        letters = Counter(_LETTER.findall(" ".join(counts) + string.ascii_lowercase))
        # By the root of their counts, since rare names are full of rare letters.
        least = _LETTER_SHARE * letters.total()
        self.letters = "".join(letter * math.isqrt(count) for letter, count in letters.items() if count >= least)

    def swap(self, source: str, target: str, read: slice, random: Random) -> tuple[str, str]:
        """Swap each occurrence of up to `MOST_WORDS` words that the target has in common with `source[read]`."""
        words = [word for word in shared_words(source[read], target) if random.random() < self.chances.get(word, 1)]
        for word in random.sample(words, min(random.randint(1, MOST_WORDS), len(words))):
            new = self._spelling(word, random)
            new_source, new_target = _replace(source, word, new), _replace(target, word, new)
            if new_source != source and new_target != target:  # An earlier swap may have taken half of a pair.
                source, target = new_source, new_target
        return source, target

    def add_decoys(self, source: str, target: str, words: list[str], count: int, random: Random) -> str:
        """Swap `count` of the source's `words` that the target lacks. Else a model learns to copy all that is odd."""
        folded = target.casefold()
        words = [
            word for word in words if word.casefold() not in folded and random.random() < self.chances.get(word, 1)
        ]
        kept = shared_words(source, target)
        for word in random.sample(words, min(count, len(words))):
            new_source = _replace(source, word, self._spelling(word, random))
            if shared_words(new_source, target) == kept:  # Pairs of characters overlap.
                source = new_source
        return source

    def _spelling(self, word: str, random: Random) -> str:
        """A number or a code keeps its shape. A word gets the language's letters, some accents, or another script."""
        if any(map(str.isdecimal, word)):
            return "".join(
                random.choice(string.digits) if old.isdecimal() else _in_case_of(old, random.choice(self.letters))
                for old in word
            )
        kind = random.choice(("plain", "accents", "script"))
        if (kind == "script" or _PAIR.fullmatch(word)) and random.random() < _HAN_SHARE:
            return "".join(map(chr, random.choices(_HAN, k=random.randint(2, 4))))
        new = random.choices(random.choice(_ALPHABETS) if kind == "script" else self.letters, k=random.randint(4, 12))
        if kind == "accents":
            for at in random.sample(range(len(new)), random.randint(1, 3)):
                new[at] = random.choice(_ACCENTED)
        return _in_case_of(word, "".join(new))


def _places(text: str, word: str) -> Iterator[int]:
    """Where `word` starts, other than within a longer word. A pattern for each word would take long to compile."""
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        if _PAIR.fullmatch(word) or (_EDGE.match(text, at) and _EDGE.match(text, end)):
            yield at
        at = text.find(word, end)


def _replace(text: str, word: str, new: str) -> str:
    for at in reversed(list(_places(text, word))):
        text = text[:at] + new + text[at + len(word) :]
    return text


def _in_case_of(old: str, new: str) -> str:
    return new.upper() if old.isupper() else new.capitalize() if old[0].isupper() else new
