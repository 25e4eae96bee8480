"""The words between quotation marks are one stretch of the source, whatever their case and punctuation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from ..modeling.spacing import UNSPACED, WORD_CHARACTER
from ..text.folding import fold
from .text_rule import TextRule

# Folding makes ’ an apostrophe.
_CLOSERS = {
    '"': '"”',
    "“": '”"',
    "„": '“”"',
    "«": "»",
    "»": "«",
    "「": "」",
    "『": "』",
    "《": "》",
    "‘": "'",
    "'": "'",
}
_SINGLE = "'"
_LETTER = regex.compile(f"(?V1){WORD_CHARACTER}")
_OWN_WORD = regex.compile(rf"(?V1)[[{UNSPACED}]--\p{{P}}]")
_WORD = regex.compile(f"{_LETTER.pattern}+|{_OWN_WORD.pattern.removeprefix('(?V1)')}")


class Reading(NamedTuple):
    closers: str = ""
    """The marks that end the quotation, if there is one."""
    words: str = " "
    """Its words so far, in lower case and between spaces. Outside, what came last: a space, a letter or a sign."""
    in_doubt: bool = False
    """Whether the last mark may be an apostrophe, or one left over. It is part of a quotation if a letter follows."""


_AFTER_SPACE, _AFTER_LETTER, _AFTER_SIGN = (Reading(words=last) for last in " a.")


class Quotations(TextRule[Reading]):
    what = "quotation"
    marks = regex.compile(f"[{''.join(_CLOSERS)}]")
    extent = regex.compile(
        "|".join(rf"{mark}.*?(?:[{ends}]|$)" for mark, ends in _CLOSERS.items() if ends != _SINGLE)
        + r"|['‘’].*?(?:['’](?!\w)|$)",
        regex.DOTALL,
    )
    start = _AFTER_SPACE

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.alphabet.update("’", *_CLOSERS.values())
        self._source = source
        self._next: dict[str, dict[str, list[int]]] = {}

    def read(self, state: Reading, character: str) -> Reading | None:
        closers, words, in_doubt = state
        if not closers or (in_doubt and not character.isalpha()):
            return _outside(_AFTER_SIGN if closers else state, character)
        if _LETTER.match(character):
            added = character.lower()
        else:
            added = " " * (words[-1] != " ") + f"{character} " * bool(_OWN_WORD.match(character))
        for each in added:
            if each not in self._following(words):
                return None
            words += each
        if character not in closers:
            return Reading(closers, words)
        if words == " ":
            return None
        return Reading(closers, words, in_doubt=True) if closers == _SINGLE else _AFTER_SIGN

    def is_idle(self, state: Reading) -> bool:
        return not state.closers

    is_free = is_idle

    def may_end(self, state: Reading) -> bool:
        if not state.closers or state.in_doubt:
            return True
        return state.words != " " and self.read(state, " ") is not None

    def expected(self, state: Reading) -> Iterable[str]:
        letters = "".join(self._following(state.words))
        return dict.fromkeys(f" {letters}{letters.upper()}")

    @cached_property
    def _text(self) -> str:
        # A character at a time, as an output is read: a final sigma must not depend on what follows.
        return f" {''.join(map(str.lower, ' '.join(_WORD.findall(fold(self._source)))))} "

    def _following(self, words: str) -> dict[str, list[int]]:
        """The characters that follow `words` in the source, and the places after each."""
        if words not in self._next:
            places: Sequence[int] = self._following(words[:-1])[words[-1]] if words else range(len(self._text))
            found = defaultdict(list)
            for place in places:
                if place < len(self._text):
                    found[self._text[place]].append(place + 1)
            self._next[words] = dict(found)
        return self._next[words]


def _outside(state: Reading, character: str) -> Reading:
    closers = _CLOSERS.get(character)
    if closers and (closers != _SINGLE or state != _AFTER_LETTER):
        return Reading(closers, in_doubt=closers == _SINGLE or state != _AFTER_SPACE)
    return _AFTER_SPACE if character.isspace() else _AFTER_LETTER if _LETTER.match(character) else _AFTER_SIGN
