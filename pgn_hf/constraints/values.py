"""The rule for numbers and identifiers. The number reader judges a finished text, and the end of an unfinished one."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import regex

from ..text.folding import fold
from ..text.number_changes import COMMA_LIST, SourceNumbers
from ..text.number_words import COUNTERS, HAN, PERCENT, NumberWords, languages_of, number_words
from ..text.numbers import AMOUNTS, NUMBER, SIGN_OF_A_UNIT, Mention, NumberReader
from ..text.times import LIKELY_LANGUAGES
from ..text.words import Span
from .spellings import NUMBER_AND_ENDING, identifier_forms, identifiers, number_forms
from .terms import OTHER_WORD, Phrases, PhraseWatch, key_of
from .text_rule import ALPHANUMERIC, TextRule
from .token_index import Watch, branches, starting_with

_LONGEST_TAIL, _LONGEST_MARK = 64, 12
_START = regex.compile(rf"(?<!{ALPHANUMERIC}|(?:\d[.,]|\p{{LC}}[-_/])(?=\d))\S")
"""Where a value can begin."""
_LEAD = regex.compile(r"(?r)(?:[-−–.]|[A-Z]{0,2}\p{Sc}\s?|\b[A-Z]{1,3}\s?){0,3}")
_LEAD_WORDS = ("minus", "negative", "минус", "负", "零下", "百分之", "上午", "下午", "晚上")
"""These and `_LEAD` are a part of a number that follows."""
_SIGN_IN_FRONT = regex.compile(rf"(?r)[-−–]|(?<!\w)\.|(?:\p{{Sc}}|\b[A-Z]{{3}}|(?i:{'|'.join(_LEAD_WORDS)}))\s?")
_TIE, _TIE_OF_WORDS = regex.compile(r"[^\s\p{Han}]?"), regex.compile(r"零|[\s-]?")
"""Between two numbers, what may make one of them."""
_CONTEXT = regex.compile(rf"(?r)(?:(?P<word>{ALPHANUMERIC}|\p{{L}})[-_/]?|\S)?")
_NEAR = regex.compile(r"(?:\s{0,2}|\p{Han}{1,2})[-–.,:/_]?")
"""After a value, what lets it go on or begin a range."""
_AFTER_AN_HOUR, _AFTER_TENS = Phrases(("am", "pm", "a.m", "p.m")), Phrases(("one", "first", "second", "third"))
_ENDINGS = (*_AFTER_AN_HOUR.listed.values(), *_AFTER_TENS.listed.values())
"""Ordinary words that change a few numbers."""
_LEFT_OF_A_CUT = regex.compile(r"(?:(?:\d+[.,])+|[-/]+)\Z")
_DIGITS = regex.compile("[0-9]+")
_JOINED = {
    (is_number, has_sign): regex.compile(f"^{pattern}()")
    for is_number, has_sign, pattern in [
        (True, False, rf"(?:_?{ALPHANUMERIC}| ?[-/]\p{{Lu}})"),
        (True, True, r" ?\p{Lu}"),
        (False, False, rf"(?: ?[-_/])?{ALPHANUMERIC}"),
        (False, True, f" ?{ALPHANUMERIC}"),
    ]
}
"""The tokens that would join a number or an identifier, by whether it ends in a hyphen. No source owns their mark."""


class _Cues:
    """The phrases that a language's tokens are watched for."""

    def __init__(self, words: NumberWords) -> None:
        units, scales, numerals = words.units.meanings, words.scales.meanings, words.numerals.meanings
        han = [name for name in numerals if HAN.match(name)]
        counts = [name for name in han if name not in scales and min(numerals[name]) > 1]
        tens = [name for name in han if numerals[name] == {10}]
        pairs = [
            *product(counts + tens, COUNTERS),
            *product(tens, counts),
            *product([*counts, "一"], set(han) & {*scales}),
        ]
        signs = [name for name in units if len(name) == 1 and SIGN_OF_A_UNIT.match(name) and name != "%"]
        percent = [name for name in units if PERCENT in units[name]]
        self.openers = Phrases([*words.sure_numerals, *map("".join, pairs), *signs, *(f"百分之{each}" for each in han)])
        """Each is a claim wherever it stands."""
        strict = [*(name for name in scales if name not in units), *percent, *han]
        self.after_a_count, self.after_one = Phrases(strict), Phrases([*strict, *words.plain_units])
        self.after_a_measure = Phrases([*strict, *units])
        self.followers = Phrases([*strict, *scales, *units, *_ENDINGS])
        self.starts = Phrases([*numerals, *self.openers.listed, *_LEAD_WORDS])


_cues = cache(_Cues)


@lru_cache(maxsize=64)
def _signs_but(signs: str, minus: bool) -> regex.Pattern[str]:
    dash = "" if minus else r"|^[\s(]?-"
    return regex.compile(rf"(?V1r)(?:[\p{{Sc}}--[%{signs}]]{dash})\d")


class _Tail(NamedTuple):
    """What the end of an output holds, whatever the source."""

    numbers: list[Mention]
    identifiers: list[regex.Match[str]]
    end: int
    """Of its last value, if it has one."""
    follower: str | None
    """The key of what is begun after its last number, while that may be a unit or a scale."""
    open_from: int
    """From where on it still matters."""


@lru_cache(maxsize=1 << 15)
def _tail(text: str, words: NumberWords, either_mark: bool) -> _Tail:
    numbers, chains, cues = NumberReader(text, words, either_mark).numbers(), identifiers(text), _cues(words)
    end = max([0, *(number.extent[1] for number in numbers), *(chain.end() for chain in chains)])
    follower = cues.followers.begun(rest := text[numbers[-1].end :].lstrip("-").lstrip()) if numbers else {}
    follows = follower.get(0) if len(text) - len(rest if numbers else "") <= end + 2 else None
    is_open = end and len(text) < _LONGEST_TAIL and (follows is not None or _NEAR.fullmatch(text, end))
    start = 0 if is_open else min(cues.starts.begun(text), default=len(text))
    return _Tail(numbers, chains, end, follows, _LEAD.match(text, endpos=start).start())


class Values(TextRule[str]):
    """A number has a value of the source's, with its unit, and an identifier is the source's letter for letter.

    The state is the end of the output: a value, or what may begin one, and a character that stands for the rest.
    `glue` matches the spaces that decoding takes out.
    """

    what, start, expects_all = "value", "", True

    def __init__(
        self, source: str, separators: bool = False, uncased: bool = False, glue: regex.Pattern[str] | None = None
    ) -> None:
        super().__init__(source)
        self._separators, self._uncased, self._glue = separators, uncased, glue
        self._words = number_words(languages_of(source))
        self._text, self._is_closed = self._cased(fold(source)), cache(self._closes)
        self.source = SourceNumbers(NumberReader(source, self._words, separators))

    def unsupported(self, text: str) -> Iterator[Span]:
        folded = [self._cased(fold(character)) for character in text]
        places = [place for place, part in enumerate(folded) for _ in part]
        chains = [each for each in identifiers("".join(folded)) if each[0] not in self._forms]
        spans = [(places[each.start()], places[each.end() - 1] + 1) for each in chains]
        numbers = [each.extent for each in self.numbers_of(text) if each.certain and not self.supporting(each)]
        spans += [span for span in numbers if not any(start < span[1] and span[0] < end for start, end in spans)]
        return iter(sorted(spans))

    def numbers_of(self, text: str) -> list[Mention]:
        """An output's. With `separators` it may be a translation."""
        words = number_words(languages_of(text, like=self._words.languages)) if self._separators else self._words
        return NumberReader(text, words, self._separators).numbers()

    def supporting(self, number: Mention) -> list[Mention]:
        found = self.source.supporting(number)
        runs = NUMBER.findall(fold(number.text).replace(" ", "")) if found and not self._separators else []
        # Other digits than the source's must have its decimal mark, and not be on the other clock.
        is_plain = all(map(AMOUNTS[self._words.decimal_mark].fullmatch, runs))
        same = [old for old in found if is_plain and set(old.amounts) & set(number.amounts)]
        return same or (found if all(run in self._runs for run in runs) else [])

    def read(self, state: str, character: str) -> str | None:
        text = state + self._cased(character)
        text = self._glue.sub("", text) if self._glue else text
        if self._other_signs.match(text):
            return None
        begun = next(self._begun(text, self._ordered), None)
        if begun is not None:  # The reader is slow, so it waits until the form ends.
            return self.alone(text) if "0" <= character <= "9" else text
        if "0" <= character <= "9" or self._has_other_digits(text):
            return None
        tail = _tail(text, self._words, self._separators)
        start = tail.open_from
        if start < tail.end:
            return text
        if tail.end and not self.may_end(text):
            return None
        context = _CONTEXT.match(text, endpos=start)
        stand_in = (
            context[0] if not context["word"] else ("中" if HAN.match(context[0]) else OTHER_WORD) + context[0][1:]
        )
        return stand_in + text[start:]

    def alone(self, state: str) -> str:
        begun = next(self._begun(state, self._ordered), 0)
        is_apart = (
            begun
            and f"{state[begun:].lower()} " not in _cues(self._words).followers.listed
            and self._is_closed(state[:begun])
        )
        return state[begun:] if is_apart else state

    def _closes(self, before: str) -> bool:
        """Whether a text is right, and changes no value that follows it."""
        for last in _tail(before, self._words, self._separators).numbers[-1:]:
            if (_TIE if last.text[-1].isdigit() else _TIE_OF_WORDS).fullmatch(before, last.end):
                return False
        return not _SIGN_IN_FRONT.match(before) and self.may_end(before)

    def is_idle(self, state: str) -> bool:
        return not _tail(state, self._words, self._separators).end

    def may_end(self, state: str) -> bool:
        if self._has_other_digits(state):
            return False
        # A translation's words are those of the source's language, or of another.
        readings = [self._words, number_words(LIKELY_LANGUAGES)] if self._separators else [self._words]
        return any(self._is_right(_tail(state, words, self._separators)) for words in readings)

    is_free = may_end

    def expected(self, state: str) -> Iterable[str]:
        lists = [self._ordered] if self.may_end(state) else [self._ordered, self._names]

        def after(text: str) -> set[str]:
            # Only what was begun first. A later beginning inside it could lead to another, without end.
            first = min((at for ordered in lists for at in self._begun(text, ordered)), default=None)
            return set() if first is None else {each for ordered in lists for each in branches(ordered, text[first:])}

        if not self._glue:
            return after(state)
        # A space that decoding will take out may stand inside a value.
        bare = state.removesuffix(" ")
        glued = {each for each in after(bare) if self._glue.search(f"{bare[-1:]} {each}")}
        return after(state) | (glued if bare != state else {" "} if glued else set())

    def watches(self, state: str) -> list[Watch]:
        if not self.may_end(state):
            return []
        tail, cues = _tail(state, self._words, self._separators), _cues(self._words)
        watches = [_DIGITS, *cues.openers.watches(state)]
        chain = state.rstrip("-_/")
        last = next((each[0] for each in tail.identifiers if each.end() == len(chain)), None)
        if last or chain[-1:].isdigit():
            is_number = not last or bool(NUMBER_AND_ENDING.fullmatch(last))
            watches.append(_JOINED[is_number and not state.endswith("_"), chain != state])
        if tail.follower is not None:
            number = tail.numbers[-1]
            has_unit = all(old.unit and old.unit.certain for old in self.source.supporting(number))
            # A translation's ordinary words may begin with a unit's abbreviation.
            is_measure = has_unit and not self._separators and number.extent[0] == number.start
            phrases = cues.after_a_measure if is_measure else cues.after_a_count
            watches.append(PhraseWatch(phrases if number.certain else cues.after_one, tail.follower))
            if not number.text[-1].isdigit():
                watches.append(PhraseWatch(_AFTER_TENS, tail.follower))
            elif min(number.amounts, default=0) <= 12:
                watches.append(PhraseWatch(_AFTER_AN_HOUR, tail.follower))
        return watches

    def whole_part(self, text: str) -> str:
        whole = text.rstrip("\ufffd")
        cuts = [start for start, end in self.unsupported(whole) if not whole[end:].strip("-_/.,:． ")]
        is_cut = cuts and next(self._begun(self._cased(fold(whole.rstrip())), self._ordered), None) is not None
        return _LEFT_OF_A_CUT.sub("", whole[: min(cuts)]).rstrip() if is_cut else text

    @cached_property
    def own_marks(self) -> set[str]:
        marks = {key_of(name).partition(" ")[0] for name in (*self._names, *_ENDINGS)}
        marks |= {key_of(form[:_LONGEST_TAIL]).partition(" ")[0] for form in self._forms if form[0].isalpha()}
        marks |= {mark[:end] for mark in marks for end in range(1, len(mark))}
        runs = {run for form in self._runs for run in _DIGITS.findall(form)}
        marks |= {run[:end] for run in runs for end in range(1, min(len(run), _LONGEST_MARK) + 1)}
        return marks | set(SIGN_OF_A_UNIT.findall(self._text))

    def _has_other_digits(self, text: str) -> bool:
        """Most wrong texts are known by this, without the reader."""
        return not self._runs.issuperset(NUMBER.findall(text))

    def _is_right(self, tail: _Tail) -> bool:
        numbers = (each for each in tail.numbers if each.certain and not self.supporting(each))
        # The scale of a translation's `5 milionów` is known only once the whole text tells its language.
        wrong = any(not (self._separators and not each.unit and each.text in self._counts) for each in numbers)
        return not wrong and all(chain[0] in self._forms for chain in tail.identifiers)

    def _begun(self, text: str, ordered: list[str]) -> Iterator[int]:
        return (at.start() for at in _START.finditer(text) if starting_with(ordered, text[at.start() :]))

    def _cased(self, text: str) -> str:
        return text.casefold() if self._uncased else text

    def _units(self, number: Mention) -> set[str]:
        units = self._words.units
        return {name for unit in (number.unit.meanings if number.unit else ()) for name in units.names[unit]}

    @cached_property
    def _forms(self) -> set[str]:
        """The ways to write the source's values."""
        own, has_han = self._words.languages, bool(HAN.search(self._text))
        languages = LIKELY_LANGUAGES if self._separators else ("zh",) if has_han else ()
        marks = ".," if self._separators else self._words.decimal_mark
        forms = identifier_forms(self._text, self._separators)
        forms |= {listed.replace("，", ",") for listed in COMMA_LIST.findall(self._text)}
        forms |= {form.replace("\n", "") for form in regex.findall(r"\p{LC}+\n\d\n", self._text)}  # `km²` as `km2`
        for number in {each.text + str(each.unit and each.unit.text): each for each in self.source.numbers}.values():
            short = {name for name in self._units(number) if len(name) <= 3 and name.isalpha()}
            forms |= number_forms(number, (*own[:1], *languages), marks, short, self._separators)
        forms |= {chain[0] for form in forms if ":" in form for chain in identifiers(form)}  # The `45pm` of `7:45pm`.
        self.alphabet.update("０１２３４５６７８９", *forms)
        return {self._cased(form.strip("\n")) for form in forms}

    @cached_property
    def _other_signs(self) -> regex.Pattern[str]:
        """Matches a text's end at a first digit, if no number of the source has the sign in front of it."""
        has_minus = any(amount < 0 for number in self.source.numbers for amount in number.amounts)
        return _signs_but("".join(sorted(set(SIGN_OF_A_UNIT.findall(self._text + "".join(self._names))))), has_minus)

    @cached_property
    def _ordered(self) -> list[str]:
        return sorted(self._forms)

    @cached_property
    def _runs(self) -> set[str]:
        return {run for form in self._forms for run in NUMBER.findall(form)}

    @cached_property
    def _counts(self) -> set[str]:
        return {form.partition(" ")[0] for form in self._forms if form.endswith("illion")}

    @cached_property
    def _names(self) -> list[str]:
        """The source's units, and its words that only begin like a number's: `tenant`, `percentage`."""
        names = set().union(*map(self._units, self.source.numbers))
        names |= {"百分之"} if "%" in names else set()
        cues = _cues(self._words)
        starts = tuple(
            name for each in (cues.openers, cues.after_a_count) for name in each.listed.values() if len(name) > 2
        )
        names |= {word for word in set(key_of(self._text).split()) if word.startswith(starts)}
        return sorted({form for name in names for form in (name, name.capitalize(), name.upper())})
