"""A run of tokens as a unit with marks, and a translated unit as tokens again."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from .tokens import MAX_NESTING, MarkupToken
from .units import OBJECT, Mark, SourcePassage, Unit

NOTHING = re.compile("(?!)")
# How many characters before and after are compared, to tell which of the source's `&` an `&` is.
_NEIGHBOURS = ((12, 12), (0, 12), (12, 0), (1, 1), (0, 1), (1, 0))
_CONTROL = re.compile("[\0-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


@dataclass(frozen=True)
class Escapes:
    """What is `unsafe` is always escaped. What is `doubtful` is, unless the source has it bare in a like place."""

    escape: Callable[[str], str]
    unsafe: re.Pattern[str] = NOTHING
    doubtful: re.Pattern[str] = NOTHING


class Run:
    """Tokens that make one unit."""

    def __init__(self, tokens: Sequence[MarkupToken], place: Callable[[int], str]) -> None:
        shown = [index for index, token in enumerate(tokens) if token.kind != "text" or token.text.strip()]
        tokens = tokens[shown[0] : shown[-1] + 1]
        self._spellings: dict[int, str] = {}
        self._parents: dict[MarkupToken, MarkupToken | None] = {}
        texts, length = [], 0
        marks: list[Mark] = []
        opened: list[int] = []
        for token in tokens:
            text = token.text or (OBJECT if token.kind == "fixed" else "")
            text = text.lstrip() if token is tokens[0] else text
            text = text.rstrip() if token is tokens[-1] else text
            if token.kind == "close":
                index = opened.pop()
                marks[index] = replace(marks[index], end=length)
            elif token.kind != "text":
                self._parents[token] = key(marks[opened[-1]]) if opened else None
                opened += [len(marks)] if token.kind == "open" else []
                if len(opened) > MAX_NESTING:
                    raise ValueError(f"{place(token.start)}: tags are nested over the limit of {MAX_NESTING} deep.")
                marks.append(Mark(length, length + len(text), token, token.kind == "fixed"))
            elif token.spelling:
                self._spellings[length] = token.spelling
            texts.append(text)
            length += len(text)
        first, last = tokens[0], tokens[-1]
        self.start = first.start + len(first.text) - len(first.text.lstrip())
        self.end = last.end - len(last.text) + len(last.text.rstrip())
        self.unit = Unit("".join(texts), tuple(marks), place(self.start))

    def passage(self, write: Callable[[Unit], Iterable[str | slice]]) -> SourcePassage:
        return SourcePassage(self.start, self.end, [self.unit], lambda units: write(units[0]))

    def write(self, unit: Unit, escapes: Escapes) -> Iterator[str | slice]:
        """A translation between the source's own tags."""
        for token in self.tokens(unit, escapes):
            yield token.spelling if token.kind == "text" else slice(token.start, token.end)

    def tokens(self, unit: Unit, escapes: Escapes) -> Iterator[MarkupToken]:
        """A translation as the source's tags, and text tokens with their `spelling`."""
        text = _CONTROL.sub(lambda match: match[0] if match[0] in self.unit.text else " ", unit.text)
        children = defaultdict(list)
        for mark in sorted(unit.marks, key=lambda mark: (mark.start, mark.end), reverse=True):
            children[self._parents[key(mark)]].append(mark)
        position, last = len(text) - len(text.lstrip()), len(text.rstrip())
        todo: list[tuple[int, MarkupToken | None, int]] = [(last, None, last)]
        todo += [(mark.start, key(mark), mark.end) for mark in children[None]]
        while todo:
            start, token, end = todo.pop()
            if position < (start := min(start, last)):
                spelling = self._spell(text, position, start, escapes)
                yield MarkupToken("text", position, start, text[position:start], spelling=spelling)
            position = max(position, end if token and token.kind == "fixed" else start)
            if token:
                yield token
            if token and token.kind == "open":
                todo += [(end, token.partner, end), *((mark.start, key(mark), mark.end) for mark in children[token])]

    def _spell(self, text: str, start: int, end: int, escapes: Escapes) -> str:
        part = text[start:end]
        unsafe, doubtful = ({m.end() - 1 for m in rule.finditer(part)} for rule in (escapes.unsafe, escapes.doubtful))
        entities = self._entities
        characters = list(part)
        for index, character in enumerate(part):
            if character in entities or index in unsafe or index in doubtful:
                known = next(filter(None, map(self._known.get, _places(text, start + index))), None)
                spelling = known or entities[character] if character in entities else known or character
                must_escape = index in unsafe or (index in doubtful and not known)
                characters[index] = escapes.escape(character) if spelling == character and must_escape else spelling
        return "".join(characters)

    @cached_property
    def _entities(self) -> dict[str, str]:
        """For each character that the source escapes, how to write it in a new place."""
        spellings = {self.unit.text[index]: spelling for index, spelling in self._spellings.items()}
        return {character: text if text[0] == "&" else character for character, text in spellings.items()}

    @cached_property
    def _known(self) -> dict[tuple[str, str, str], str]:
        text = self.unit.text
        fixed = {index for mark in self.unit.marks if mark.fixed for index in range(mark.start, mark.end)}
        return {
            place: self._spellings.get(index, character)
            for index, character in enumerate(text)
            if index not in fixed and (character in self._entities or not (character.isalnum() or character == " "))
            for place in _places(text, index)
        }


def key(mark: Mark) -> MarkupToken:
    return cast(MarkupToken, mark.key)


def _places(text: str, index: int) -> Iterator[tuple[str, str, str]]:
    for before, after in _NEIGHBOURS:
        left, right = text[max(index - before, 0) : index], text[index + 1 : index + 1 + after]
        if left or right:
            yield left, text[index], right
