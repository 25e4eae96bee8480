"""The masks for values. An output is free text and spellings of the source's values, in turns.

A word may be either until it ends, so a state holds each reading so far. `TextConstraint` can't serve: its rules have
one reading, and here most of a mask must be shared among sources to be quick.
"""

import re
import unicodedata
from collections.abc import Container, Iterator
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ..text.folding import fold
from ..text.numbers import Mention
from ..text.times import time_words
from ..text.words import words
from .free_tokens import HELD, FreeTokens, Glue, Opening, decoded, ends_character, free_tokens
from .protocol import Choices
from .surroundings import Neighbourhood, Node, after_an_hour, surroundings_of
from .text_rule import IN_A_WORD
from .token_index import SourceTokens, TokenIndex, branches, starting_with
from .values import Values

_FARTHEST_LOOK = 64
"""In characters. A longer value is taken to have an end."""
_ONE_OR_TWO_DIGITS = re.compile(r"(?<!\d)\d\d?\Z")
_BEFORE_A_UNIT = ("", " ", "-", ". ", " of ", " de ", " d'")


class Thread(NamedTuple):
    """One reading of an output: in free text, in a spelling that is `begun`, or in the unit of a whole `value`."""

    context: Neighbourhood
    gap: str = ""
    begun: str = ""
    value: str = ""

    @property
    def is_free(self) -> bool:
        return not (self.begun or self.value)


class ValuePlace(NamedTuple):
    """The readings, and the last token's `space_after` and `pending`."""

    threads: frozenset[Thread]
    space: bool
    pending: bytes = b""


class ValueMasks:
    """Allows a token if it keeps a reading, and if tokens can then finish what that has begun."""

    def __init__(self, values: Values, source: str, tokens: SourceTokens, glue: Glue) -> None:
        self.values, self.source, self._tokens, self._glue = values, source, tokens, glue
        self._surroundings = surroundings_of(values.words)
        self.start = ValuePlace(frozenset([Thread(self._surroundings.start)]), space=True)
        # An output passes through few states, so each answer is worked out once.
        self.choices, self.continuing = cache(self._choices), cache(self._continuing)
        self._read, self._expected, self._free = cache(self._after), cache(self._next), cache(self._free_tokens)
        self._ending, self._units = cache(self._ending_of), cache(self._units_of)
        self._opened, self._begun_at = cache(self._opened_by), cache(self._begun_by)
        self._finishable: dict[tuple[Thread, bool, bytes], bool] = {}

    def step(self, place: ValuePlace, id_: int) -> ValuePlace:
        for index in self._tokens.indexes(place.space, place.pending):
            if token := index.tokens.get(id_):
                threads = self._after_text(place.threads, index.texts[id_])
                return ValuePlace(threads or self.start.threads, token.space_after, token.pending)
        return place

    def _choices(self, place: ValuePlace) -> Choices:
        may_end = not place.pending and any(each.is_free and each.context.may_end for each in place.threads)
        allowed, continuing = self._tokens.silent & may_end, self.continuing(place)
        ids = list(continuing)
        for index, thread in product(self._tokens.indexes(place.space, place.pending), place.threads):
            if thread.is_free:
                mask = self._free(index).mask(thread.context, thread.gap)
                allowed[: len(mask)] |= mask
                ids += self._opened(index, "", thread)
            elif not thread.begun:
                ids += self._ways(index, "", thread)
        allowed[np.array(ids, dtype=int)] = True
        return Choices(allowed, continuing)

    def _continuing(self, place: ValuePlace) -> list[int]:
        """The tokens that go on with a spelling, longest first."""
        lengths = {
            id_: len(index.texts[id_])
            for index, thread in product(self._tokens.indexes(place.space, place.pending), place.threads)
            if thread.begun
            for id_ in self._ways(index, "", thread)
        }
        return sorted(lengths, key=lambda id_: (-lengths[id_], id_))

    def _ways(
        self, index: TokenIndex, start: str, thread: Thread, asked: Container[int] | None = None
    ) -> Iterator[int]:
        """The allowed tokens that begin with `start`, which has led to `thread`. Those not `asked` may be left out."""
        if thread.is_free:
            yield from self._free(index).ids(start, thread.context, thread.gap)
            yield from self._opened(index, start, thread)
            return
        ids, longer = index.by_text.node(start)
        for character in self._expected(thread) if longer else ():
            for after in self._read(thread, character) if character in longer else ():
                yield from self._ways(index, start + character, after, asked)
        for id_ in ids:
            token = index.tokens[id_]
            if (asked is None or id_ in asked) and self._can_finish(thread, token.space_after, token.pending):
                yield id_

    def _opened_by(self, index: TokenIndex, start: str, thread: Thread) -> list[int]:
        """The tokens that free text refuses, and in which a value begins."""
        openings = self._free(index).openings(start, thread.context, thread.gap)
        firsts = openings.keys() & self._firsts
        return [id_ for first in firsts for opening in openings[first] for id_ in self._begun_at(index, opening)]

    def _begun_by(self, index: TokenIndex, opening: Opening) -> list[int]:
        threads = self._in_value(Thread(opening.context, opening.gap), opening.start[-1])
        return [id_ for thread in threads for id_ in self._ways(index, opening.start, thread, opening.refused)]

    def _can_finish(self, thread: Thread, space: bool, pending: bytes = b"") -> bool:
        """A vocabulary of words may have `19` and no way on to `1987`."""
        if thread.is_free:
            return (
                ends_character(thread.context, self._glue, thread.gap, pending) if pending else thread.context.may_end
            )
        if (key := (thread, space, pending)) not in self._finishable:
            self._finishable[key] = False  # A way that comes back here is no way on.
            if pending:
                characters = self._spelled_in_bytes.get(pending, ())
                afters = (after for each in characters for after in self._after_text(frozenset([thread]), each))
                self._finishable[key] = any(self._can_finish(after, space) for after in afters)
            else:
                ways = (True for index in self._tokens.indexes(space, b"") for _ in self._ways(index, "", thread))
                self._finishable[key] = len(thread.begun) > _FARTHEST_LOOK or any(ways)
        return self._finishable[key]

    def _after_text(self, threads: frozenset[Thread], folded: str) -> frozenset[Thread]:
        for character in folded:
            threads = frozenset([after for thread in threads for after in self._read(thread, character)])
        return threads

    def _after(self, thread: Thread, character: str) -> list[Thread]:
        added, gap = decoded(self._glue, thread.gap, character)
        threads = [thread if gap == thread.gap else thread._replace(gap=gap)]
        for each in added:
            free = [Thread(after, gap) for old in threads if old.is_free and (after := old.context.after(each))]
            going_on = (old for old in threads if not old.is_free or old.context.may_begin(each))
            threads = free + [after for old in going_on for after in self._in_value(old, each)]
        return threads

    def _in_value(self, thread: Thread, character: str) -> Iterator[Thread]:
        context, gap, begun, value = thread
        begun += character.lower() if value else self.values.cased(character)
        ordered = self._units(value) if value else self._ordered
        if not (within := starting_with(ordered, begun)) or not (inside := context.after(character, in_value=True)):
            return
        if ordered[within[0]] == begun and (ending := self._ending(value or begun, begun if value else "")):
            yield Thread(inside.joined(ending[0]), gap)
            if not value and self._units(begun):
                yield Thread(inside, gap, "", begun)
        if ordered[within[-1]] != begun:
            yield Thread(inside, gap, begun, value)

    def _next(self, thread: Thread) -> list[str]:
        """The characters that may lead on with a spelling."""
        ordered = self._units(thread.value) if thread.value else self._ordered
        found = [
            *branches(ordered, thread.begun),
            *(branches(ordered, f"{thread.begun} ") if thread.gap == HELD else ()),
        ]
        if thread.value or self._tokens.vocabulary.uncased:
            found += [each.upper() for each in found]
        return list(dict.fromkeys([*found, " "] if self._glue else found))

    def _ending_of(self, value: str, unit: str) -> tuple[list[Node], list[Mention]] | None:
        """If the reader finds a spelling right: what must not follow it, and the source's mentions of its number."""
        for spelling in self._spellings[value]:
            text = spelling + unicodedata.normalize("NFC", unit)
            if (numbers := self.values.reading(text)) is not None:
                last = numbers[-1] if numbers else None
                olds = self.values.supporting(last) if last else []
                is_measure = all(old.unit and old.unit.certain for old in olds)
                nodes = self._surroundings.after_value(text, last, is_measure and bool(olds or not text[0].isdigit()))
                return nodes + ([after_an_hour(self.values.time_language)] if self._may_be_an_hour(text) else []), olds
        return None

    def _units_of(self, value: str) -> list[str]:
        """What may follow a value though free text may not have it there, in lower case."""
        ending = self._ending(value, "")
        names = self.values.unit_names(ending[1] if ending else [])
        names |= time_words(self.values.time_language) if self._may_be_an_hour(value) else set()
        return _with_gaps(frozenset(names), self._glue)

    def _may_be_an_hour(self, text: str) -> bool:
        """A time is right if the source has each of its numbers, unless they are parts of another time."""
        return self._has_times and bool(_ONE_OR_TWO_DIGITS.search(text))

    def _free_tokens(self, index: TokenIndex) -> FreeTokens:
        return free_tokens(index, self._tokens.vocabulary, self._surroundings, self._glue)

    @cached_property
    def _has_times(self) -> bool:
        return any(number.parts and not number.amounts for number in self.values.source.numbers)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """By the text that the masks read. With them are words that only begin like a number's, such as `tenant`."""
        sure, found = self._surroundings.sure_words, dict[str, list[str]]()
        longer = {word for word in words(self.source.lower()) if any(word[:end] in sure for end in range(3, len(word)))}
        for text in sorted({*self.values.spellings(), *longer, *map(str.capitalize, longer)}):
            found.setdefault(self.values.cased(_glued(text, self._glue)).strip("\n"), []).append(text)
        return found

    @cached_property
    def _ordered(self) -> list[str]:
        return sorted(self._spellings)

    @cached_property
    def _firsts(self) -> set[str]:
        return {first for text in self._ordered for first in (text[:1], text[:1].upper())}

    @cached_property
    def _spelled_in_bytes(self) -> dict[bytes, list[str]]:
        """The characters that values may have, folded, by their first bytes."""
        names = self.values.unit_names(self.values.source.numbers) | time_words(self.values.time_language)
        found: dict[bytes, list[str]] = {}
        for character in set(self.source).union(
            "０１２３４５６７８９", *names, *map("".join, self._spellings.values())
        ):
            for end in range(1, len(raw := character.encode(errors="ignore"))):
                found.setdefault(raw[:end], []).append(fold(character))
        return found


@lru_cache(maxsize=1024)
def _with_gaps(units: frozenset[str], glue: Glue) -> list[str]:
    # A unit that is joined to digits makes an identifier, and those are among the spellings.
    pairs = ((gap, unit) for gap, unit in product(_BEFORE_A_UNIT, units) if gap or not IN_A_WORD.match(unit))
    return sorted({_glued(gap + unit, glue).lower() for gap, unit in pairs})


def _glued(text: str, glue: Glue) -> str:
    return glue.sub("", fold(text)) if glue else fold(text)
