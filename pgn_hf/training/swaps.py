"""Swaps words that a source and its target share for spellings that no model has seen, so that only copying works."""

import math
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

import regex

from ..text.words import UNSPACED, WORD_CHARACTER

MOST_WORDS = 2
RARE_SHARE = 0.02
"""A word in n times this share of the sources is swapped an nth as often."""
COMMON_SHARE = 0.2
"""A word in more than this share of them is grammar or boilerplate, and stays."""
LOWER_CASE_CHANCE = 0.1
"""Where most sources have capitals, a word without any is seldom a name. Swapping those teaches not to paraphrase."""

# Not `text.words.words`: a swap takes no punctuation or single character, and needs to find edges at any position.
_WORD = regex.compile(rf"(?V1){WORD_CHARACTER}{{2,}}")
_EDGE = regex.compile(rf"(?V1)(?<!{WORD_CHARACTER})|(?!{WORD_CHARACTER})")
# Where no space ends a word, any two characters count as one.
_PAIR = regex.compile(rf"(?V1)(?:[[{UNSPACED}]&&\p{{L}}]\p{{M}}*){{2}}")
_LETTER = regex.compile(rf"(?V1)[[\p{{Ll}}\p{{Lo}}]&&{WORD_CHARACTER}]\p{{M}}*")


def _lower_case(first: str, last: str) -> list[str]:
    letters = map(chr, range(ord(first), ord(last) + 1))
    return [letter for letter in letters if letter.islower() and letter.upper().lower() == letter]


_ACCENTED = _lower_case("à", "ž")
_ALPHABETS = _lower_case("α", "ω"), _lower_case("а", "я")
_HAN = range(0x4E00, 0x9FA6)
_HAN_SHARE = 0.75
_LETTER_SHARE = 0.001
_RUN, _RUN_SHARE = 4, 0.7
_STEM = 4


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
        self.has_capitals = 2 * sum(source != source.lower() for source in sources) > len(sources)
        text = _LETTER.findall(" ".join(counts).lower() + string.ascii_lowercase)
        letters, least = Counter(text), _LETTER_SHARE * len(text)
        self.text = [letter for letter in text if letters[letter] >= least]
        # By the root of their counts, since rare names are full of rare letters.
        self.letters = [letter for letter, count in Counter(self.text).items() for _ in range(math.isqrt(count))]

    def swap(self, source: str, target: str, read: slice, random: Random) -> tuple[str, str]:
        """Swap each occurrence of up to `MOST_WORDS` words that the target has in common with `source[read]`."""
        words = [word for word in shared_words(source[read], target) if random.random() < self._chance(word)]
        for word in random.sample(words, min(random.randint(1, MOST_WORDS), len(words))):
            new = self._spelling(word, random)
            new_source, new_target = _replace(source, word, new), _replace(target, word, new)
            is_swapped = new_source != source and new_target != target  # An earlier swap may have taken half of a pair.
            if is_swapped and new not in source and not _has_kin(_replace(target, word, " "), word):
                source, target = new_source, new_target
        return source, target

    def add_decoy(self, source: str, target: str, words: list[str], random: Random) -> str:
        """Swap one of the source's `words` that the target lacks. Else a model learns to copy all that is odd."""
        words = [word for word in words if not _has_kin(target, word) and random.random() < self._chance(word)]
        if not words:
            return source
        word = random.choice(words)
        new = self._spelling(word, random)
        new_source = _replace(source, word, new)
        keeps_shared = shared_words(new_source, target) == shared_words(source, target)  # Pairs of characters overlap.
        return new_source if keeps_shared and new not in source else source

    def _chance(self, word: str) -> float:
        is_ordinary = self.has_capitals and word.islower() and word.isalpha()
        return self.chances.get(word, 1) * (LOWER_CASE_CHANCE if is_ordinary else 1)

    def _spelling(self, word: str, random: Random) -> str:
        """A number or a code keeps its shape. A word gets the language's letters, some accents, or another script."""
        if any(map(str.isdecimal, word)):
            return self._code(word, random)
        kind = random.choice(("plain", "plain", "accents", "script"))  # A plain name is the hardest to notice.
        if (kind == "script" or _PAIR.fullmatch(word)) and random.random() < _HAN_SHARE:
            return "".join(map(chr, random.choices(_HAN, k=random.randint(2, 4))))
        length = random.randint(4, 12)
        new = random.choices(random.choice(_ALPHABETS), k=length) if kind == "script" else self._name(length, random)
        if kind == "accents":
            for at in random.sample(range(len(new)), random.randint(1, 3)):
                new[at] = random.choice(_ACCENTED)
        return _in_case_of(word, "".join(new))

    def _code(self, word: str, random: Random) -> str:
        """One that starts with a digit keeps its unit and its size, on which a target may rest."""
        is_number = word[0].isdecimal()
        new = list(word)
        for at in range(sum(map(str.isdecimal, word)) // 2 if is_number else 0, len(word)):
            if (old := word[at]).isdecimal():
                new[at] = chr(ord(old) - int(old) + random.randrange(10))
            elif not is_number:
                new[at] = _in_case_of(old, random.choice(string.ascii_lowercase if old.isascii() else self.letters))
        return "".join(new)

    def _name(self, length: int, random: Random) -> list[str]:
        """Mostly runs from the data's words: a tokenizer cuts real names into longer pieces than random letters."""
        new: list[str] = []
        while len(new) < length:
            at = random.randrange(len(self.text) - _RUN)
            new += self.text[at : at + _RUN] if random.random() < _RUN_SHARE else random.choices(self.letters, k=_RUN)
        return new[:length]


def _has_kin(text: str, word: str) -> bool:
    """Whether `text` may have a form of `word`, as Berliner is of Berlin. A swap would leave it with no ground."""
    return word.casefold()[:_STEM] in text.casefold()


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
