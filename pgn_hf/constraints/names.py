"""Names come from the source. A name is a run of words with capitals. docs/summarization.md states the rule."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import regex

from .name_words import LINKS, OPENERS, TITLES
from .text_rule import IN_A_WORD, TextRule, branches
from .verbatim_values import ALPHANUMERIC, fold, starting_with

_CAPITAL = r"[\p{Lu}\p{Lt}]"
# `U.S` and `O'Flynn` are one word each, and `iPhone` has a capital too.
_WORD = (
    rf"(?<!{ALPHANUMERIC})(?=(?:\p{{Ll}}['’])?[\p{{Ll}}\p{{M}}0-9]*{_CAPITAL})"
    rf"(?:\p{{L}}['’.](?={_CAPITAL})){{0,8}}{ALPHANUMERIC}+"
)
_GAP = regex.compile(r"-\s*|\s+")
_LINK = "|".join(LINKS).replace(" ", r"\s+")
_NAME = regex.compile(rf"{_WORD}(?:(?:{_GAP.pattern})(?:(?:{_LINK})\s+)?{_WORD}){{0,31}}")
# A part of a name starts at a word, or at `Flynn` in `O'Flynn` and `MB` in `5MB`, but not inside `U.S`.
_PART = regex.compile(rf"(?={_WORD})(?<![.])|(?<=^.{{,99}}['0-9]){_CAPITAL}|(?<=[.]){_CAPITAL}\p{{Ll}}")
_TITLE = regex.compile(rf"\b(?:{'|'.join(TITLES)})\b", regex.IGNORECASE)
_ENDS_IN_A_TITLE = regex.compile(rf"\b(?:{'|'.join(TITLES)})$")
_LOWER_CASE_WORD = regex.compile(r"\b\p{Ll}[\p{Ll}\p{M}]+\b")
_BEFORE_A_SENTENCE = ".!?:\n。•(\"'‘“„«»"
_OTHER_WORD = "\0"


class Reading(NamedTuple):
    tail: str = ""
    """The end of the text, as far as it may begin a name of the source, with a space after each finished word."""
    has_capital: bool = False
    """Of the word that is being written."""
    is_first: bool = True
    """Whether that word, or the next, starts a sentence."""


class Names(TextRule[Reading]):
    what = "name"
    marks = regex.compile(_CAPITAL)
    extent = _NAME
    start = Reading()

    def __init__(self, source: str) -> None:
        super().__init__(source)
        text = fold(source)
        self._ordinary = {*OPENERS, *(word.capitalize() for word in _LOWER_CASE_WORD.findall(text))}
        # In a source with no capitals, any word may be a name.
        text = (_LOWER_CASE_WORD if text.islower() else _TITLE).sub(lambda found: _capitalized(found[0]), text)
        found = {_GAP.sub(" ", name) for name in _NAME.findall(text)}
        names = {spelling for name in found for spelling in _spellings(name)}
        parts = {f"{name[part.start() :]} " for name in names for part in _PART.finditer(name)}
        # What may be written inside a sentence, and at its start.
        self._known = sorted(parts), sorted(parts | {f"{word} " for word in self._ordinary})

    def read(self, state: Reading, character: str) -> Reading | None:
        tail, has_capital, is_first = state
        is_letter, is_capital = _kind(character)
        in_word = tail[-1:] not in ("", " ")
        if (is_letter or (in_word and character in ".'")) and self._begins(tail + character, is_first):
            return Reading(tail + character, has_capital or is_capital, is_first)
        if tail.endswith((".", "'")):  # That sign was not inside a word after all.
            before = self._after_word(state._replace(tail=tail[:-1]), tail[-1])
            return before and self.read(before, character)
        if not is_letter:
            if in_word:
                return self._after_word(state, character)
            is_first = character in _BEFORE_A_SENTENCE or (is_first and not character.isalpha())
            return Reading(tail if character == " " else "", False, is_first)
        if has_capital or (is_capital and tail[-1:] in ("", " ")):
            return None
        # The name is over, and a word that starts in lower case may yet become another.
        word = tail.rpartition(" ")[2] + character
        if self._begins(word, is_first):
            return Reading(word, is_capital, is_first)
        return None if is_capital else Reading(_OTHER_WORD, False, False)

    def is_idle(self, state: Reading) -> bool:
        return not state.tail

    def is_free(self, state: Reading) -> bool:
        return not state.has_capital

    def may_end(self, state: Reading) -> bool:
        return self.read(state, "\n") is not None

    def expected(self, state: Reading) -> Iterable[str]:
        return branches(self._known[state.is_first], state.tail)

    def _after_word(self, state: Reading, sign: str) -> Reading | None:
        tail, has_capital, is_first = state
        is_known = self._begins(f"{tail} ", is_first)
        if has_capital and not is_known:
            return None
        leads = (is_first and tail in self._ordinary) or _ENDS_IN_A_TITLE.search(tail)
        goes_on = is_known and sign in " -" and not leads
        return Reading(f"{tail} " if goes_on else "", False, sign in _BEFORE_A_SENTENCE)

    def _begins(self, text: str, is_first: bool) -> bool:
        return bool(starting_with(self._known[is_first], text))


def unsupported_names(text: str, source: str) -> list[str]:
    """The names of `text` that `source` lacks."""
    return [text[start:end] for start, end in Names(source).unsupported(text)]


@cache
def _kind(character: str) -> tuple[bool, bool]:
    """Whether it belongs to a word, and whether it is a capital."""
    return bool(IN_A_WORD.match(character)), bool(Names.marks.match(character))


def _capitalized(words: str) -> str:
    return " ".join(word[0].upper() + word[1:] for word in words.split())


def _spellings(name: str) -> Iterator[str]:
    """Initials may lose their dots, `US`, `UK` and `UN` may gain them, and `NEW YORK` is also `New York`."""
    yield from (name, name.replace(".", ""), regex.sub(r"\b(U)([SKN])\b", r"\1.\2", name))
    if regex.search(r"\p{Lu}{4}", name):
        yield regex.sub(r"(?<=\p{Lu}\p{M}*)\p{Lu}", lambda letter: letter[0].lower(), name)
