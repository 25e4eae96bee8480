"""The rule for numbers and identifiers: which texts a source supports, and the ways to write its values."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property, lru_cache

import regex

from ..text.folding import fold
from ..text.number_changes import COMMA_LIST, SourceNumbers, claims
from ..text.number_words import HAN, NumberWords, languages_of, number_words
from ..text.numbers import AMOUNTS, NUMBER, Mention, NumberReader
from ..text.times import LIKELY_LANGUAGES
from ..text.words import Span
from .spellings import SPACED_CHAIN, identifier_forms, identifiers, leads, number_forms
from .text_rule import ALPHANUMERIC
from .token_index import starting_with

_START = regex.compile(rf"(?<!{ALPHANUMERIC}|(?:\d[.,]|\p{{LC}}[-_/])(?=\d))\S")
"""Where a value can begin."""
_LEFT_OF_A_CUT = regex.compile(r"(?:(?:\d+[.,])+|[-/]+)\Z")
_NEAR, _LONGEST_RUN = 5, 3
"""In characters, and in values."""


@lru_cache(maxsize=1 << 14)
def _numbers_in(text: str, words: NumberWords, either_mark: bool) -> list[Mention]:
    return NumberReader(text, words, either_mark).numbers()


class Values:
    """A number has a value of the source's, with its unit, and an identifier is the source's letter for letter."""

    def __init__(self, source: str, separators: bool = False, uncased: bool = False) -> None:
        self._separators, self._uncased, self._text = separators, uncased, fold(source)
        self.words = number_words(languages_of(source))
        self._reader = NumberReader(source, self.words, separators)
        self.source = SourceNumbers(self._reader)
        # A translation's words are those of the source's language, or of another.
        self._readings = [self.words, number_words(LIKELY_LANGUAGES)] if separators else [self.words]

    def unsupported(self, text: str) -> Iterator[Span]:
        folded = [self.cased(fold(character)) for character in text]
        places = [place for place, part in enumerate(folded) for _ in part]
        chains = [each for each in identifiers("".join(folded)) if each[0] not in self._forms]
        spans = [(places[each.start()], places[each.end() - 1] + 1) for each in chains]
        numbers = [each.extent for each in claims(self.numbers_of(text), text) if not self.supporting(each)]
        spans += [span for span in numbers if not any(start < span[1] and span[0] < end for start, end in spans)]
        return iter(sorted(spans))

    def numbers_of(self, text: str) -> list[Mention]:
        """An output's. With `separators` it may be a translation."""
        words = number_words(languages_of(text, like=self.words.languages)) if self._separators else self.words
        return NumberReader(text, words, self._separators).numbers()

    def supporting(self, number: Mention) -> list[Mention]:
        found = self.source.supporting(number)
        runs = NUMBER.findall(fold(number.text).replace(" ", "")) if found and not self._separators else []
        # Other digits than the source's must have its decimal mark, and not be on the other clock.
        is_plain = all(map(AMOUNTS[self.words.decimal_mark].fullmatch, runs))
        same = [old for old in found if is_plain and set(old.amounts) & set(number.amounts)]
        return same or (found if all(run in self._runs for run in runs) else [])

    def whole_part(self, text: str) -> str:
        """The text without a last value that has been begun and not finished."""
        whole = text.rstrip("\ufffd")
        cuts = [start for start, end in self.unsupported(whole) if not whole[end:].strip("-_/.,:． ")]
        if not cuts:
            return text
        folded, ordered = self.cased(fold(whole.rstrip())), sorted(self._forms)
        is_cut = any(starting_with(ordered, folded[at.start() :]) for at in _START.finditer(folded))
        return _LEFT_OF_A_CUT.sub("", whole[: min(cuts)]).rstrip() if is_cut else text

    def cased(self, text: str) -> str:
        return text.casefold() if self._uncased else text

    def spellings(self) -> set[str]:
        """All that the masks may write as a value. A few are wrong, which `reading` tells."""
        found = {*self._identifiers, *self._counts, *self._stretches()}
        for number, forms in self._number_forms.items():
            found |= forms | {lead + form for lead in leads(number, self.words) for form in forms}
        return found

    def reading(self, text: str) -> list[Mention] | None:
        """The numbers of a spelling, if it is right."""
        if any(chain[0] not in self._forms for chain in identifiers(self.cased(fold(text)))):
            return None
        for words in self._readings:
            numbers = _numbers_in(text, words, self._separators)
            if text in self._counts or all(self.supporting(each) for each in numbers if each.certain):
                return numbers
        return None

    def unit_names(self, numbers: list[Mention]) -> set[str]:
        """For the units that these numbers of the source may have."""
        units = {unit for number in numbers if number.unit for unit in number.unit.meanings} | self.source.loose_units
        return {name for words in self._readings for unit in units for name in words.units.names.get(unit, ())}

    @cached_property
    def time_language(self) -> str | None:
        return None if self._separators else self.words.languages[0]

    def _stretches(self) -> Iterator[str]:
        """The source's values as they stand, also with their neighbours, so that it can always be copied."""
        text = self._reader.text
        chains = (each.span() for each in identifiers(self._reader.plain))
        spans = sorted([*(number.extent for number in self.source.numbers), *chains])
        for first, (start, end) in enumerate(spans):
            for next_start, next_end in spans[first : first + _LONGEST_RUN]:
                if next_start > end + _NEAR:
                    break
                yield text[start : (end := max(end, next_end))]
        yield from (chain for chain in SPACED_CHAIN.findall(text) if NUMBER.search(chain))

    @cached_property
    def _identifiers(self) -> set[str]:
        forms = identifier_forms(self._text, self._separators)
        forms |= {listed.replace("，", ",") for listed in COMMA_LIST.findall(self._text)}
        return forms | {
            form.replace("\n", "") for form in regex.findall(r"\p{LC}+\n\d\n", self._text)
        }  # `km²` as `km2`

    @cached_property
    def _number_forms(self) -> dict[Mention, set[str]]:
        others = LIKELY_LANGUAGES if self._separators else ("zh",) if HAN.search(self._text) else ()
        languages, marks = (self.words.languages[0], *others), ".," if self._separators else self.words.decimal_mark
        found = {}
        for number in {(each.text, each.unit and each.unit.text): each for each in self.source.numbers}.values():
            names = (
                name for unit in (number.unit.meanings if number.unit else ()) for name in self.words.units.names[unit]
            )
            short = {name for name in names if len(name) <= 3 and name.isalpha()}
            forms = number_forms(number, languages, marks, short, self._separators)
            found[number] = {unicodedata.normalize("NFC", form.strip("\n")) for form in forms}
        return found

    @cached_property
    def _forms(self) -> set[str]:
        """Folded, and with no sign in front."""
        forms = self._identifiers.union(*self._number_forms.values())
        forms |= {chain[0] for form in forms if ":" in form for chain in identifiers(form)}  # The `45pm` of `7:45pm`.
        return {self.cased(fold(form)) for form in forms}

    @cached_property
    def _runs(self) -> set[str]:
        return set(NUMBER.findall(" ".join(self._forms)))

    @cached_property
    def _counts(self) -> set[str]:
        """The scale of a translation's `5 milionów` is known only once the whole text tells its language."""
        scaled = (form for form in self._forms if form.endswith("illion") and form[0].isdigit())
        return {form.partition(" ")[0] for form in scaled} if self._separators else set()
