"""An automaton for the text around values: what would make a number there, or change the one next to it.

It is the number reader's grammar, turned into phrases that must not be completed. It knows no source, so its states
and their masks are worked out once for a language. Where it is coarser than the reader, it is stricter.
"""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cache, cached_property
from itertools import product

import regex

from ..text.folding import fold
from ..text.number_words import COUNTERS, HAN, HAN_DIGITS, PERCENT, NumberWords, number_words
from ..text.numbers import DASHES, MINUS_WORDS, NUMBER, SHORT_SCALE, SIGN_OF_A_UNIT, Mention, is_money, lowest_place
from ..text.times import time_words
from ..text.words import WORD_CHARACTER
from .spellings import CHAIN, NUMBER_AND_ENDING

# Folding leaves no wide character in a text, so in a phrase these stand for a whole class, and for a word's end.
_CLASSES = {"０": "[0-9]", "Ａ": r"[\p{Lu}\p{Lt}]", "ａ": r"\p{Ll}", "＾": "[\u0300-\u036f]", "＄": r"\p{Sc}"}
_CLASSES |= {"＿": r"\s", "Ｈ": r"\p{Han}", "ｗ": f"(?V1){WORD_CHARACTER}", "（": r"[(\[:=\p{Sm}]", "＂": '["“，]'}
_EDGE, _LETTERS, _IN_A_WORD = "｜", "Ａａ＾", "Ａａ＾ｗ"
_BEFORE_A_MINUS, _BEFORE_A_POINT = "＿＄（Ｈ＂", "＿＄（-"
_ENDS_IN_A_WORD = regex.compile(rf"(?V1r)[{WORD_CHARACTER}--\p{{Hangul}}]|\p{{Sc}}")
_TAKES_ENDINGS = regex.compile(r"(?r)(?:\p{Ll}\p{M}?){4}")
_BEFORE_A_RANGE = regex.compile(r"(?r)\d([%\p{Han}]{0,2})")


class Node:
    """A place in a tree of phrases. Where one ends, the nodes that it leads to are entered."""

    def __init__(self, rests: Iterable[tuple[str, tuple["Node", ...]]] = ()) -> None:
        rests = list(rests)
        self.then = [node for rest, nodes in rests if not rest for node in nodes]
        self.rests = [pair for pair in rests if pair[0]]

    @cached_property
    def next(self) -> dict[str, "Node"]:
        by_first = defaultdict(list)
        for rest, nodes in self.rests:
            by_first[rest[0]].append((rest[1:], nodes))
        return {first: Node(rests) for first, rests in by_first.items()}


def _before(phrases: Iterable[str | tuple[str, ...]], *nodes: Node) -> Node:
    return Node(("".join(phrase), nodes) for phrase in phrases)


def _entered(nodes: Iterable[Node]) -> frozenset[Node]:
    """With those that they lead to, and without those that nothing can follow, so that like states are equal."""
    found, stack = set(), list(nodes)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += node.then
    return frozenset(node for node in found if node.rests)


_WRONG = Node([("\0", ())])
_ENDS_WRONG = _before(_EDGE, _WRONG)
_NO_DIGIT, _NO_LETTER = _before("０", _WRONG), _before(_IN_A_WORD, _WRONG)
_NO_DECIMALS = _before(".,", _NO_DIGIT)
_NO_JOIN = _before(f"{_LETTERS}０", _WRONG)
_CHAIN_ENDS = _before(["", *"-_/"], _NO_JOIN)
_WORD = Node()
"""A digit that is joined to a word would make an identifier of it."""
_WORD.then = [_NO_DIGIT, _before(product(["", *"-_/"], _LETTERS), _WORD), _before("-_/＄", _NO_DIGIT)]
_RANGE = Node()
"""Its second end is a plain number. Three numbers would make an identifier."""
_RANGE.then = [_before(["０", ".０", ",０"], _RANGE), _before(_LETTERS, _WRONG), _before("-_/", _NO_JOIN)]
_OPENS_A_RANGE = _before(["-０"], _RANGE)
_NO_FRACTION = _before(["/０", "＿０/０"], _WRONG)
_ENDING_ENDS = _before(["", "_"], _NO_JOIN), _before(product("-/", "Ａ＾"), _WRONG)
_NO_MINUS = Node()
"""Here a dash or `minus` may be no sign: `5 -10`, `plus or minus 5`."""
_NO_MINUS.rests = [("＿", (_NO_MINUS,))]
_ANY_ENDING = ["".join(each) for size in (1, 2) for each in product(["Ａ", "ａ", "ａ＾"], repeat=size)]
_INFLECTED = _before(["", *_ANY_ENDING], _ENDS_WRONG)
_LONGER_THAN_AN_ENDING = _before(product("Ａａ", repeat=3), _WRONG)
_POINT = _before(".", _NO_DIGIT)
_HAN_YEAR = _before(product(f"零{HAN_DIGITS}", repeat=3), _WRONG)


@cache
def _class_of(character: str) -> str:
    found = (name for name, pattern in _CLASSES.items() if regex.match(pattern, character))
    return next(found, "-" if character == "-" else "＃")


def _whole(name: str) -> str:
    """Chinese has no word's end, and a currency's sign belongs to a digit that follows it."""
    return fold(name) + _EDGE * bool(_ENDS_IN_A_WORD.match(name))


class Neighbourhood:
    """A state: the class of the last character, and the phrases that are begun."""

    def __init__(self, surroundings: "Surroundings", last: str, nodes: frozenset[Node]) -> None:
        self._surroundings, self._last, self._nodes = surroundings, last, nodes
        self._at_edge = nodes | _entered(node.next[_EDGE] for node in nodes if _EDGE in node.next)
        self.may_end = _WRONG not in self._at_edge
        self._keys = {key for node in self._at_edge for key in node.next} | surroundings.first_keys
        self._ways: dict[tuple[str, bool], Neighbourhood | None] = {}

    def after(self, character: str, in_value: bool = False) -> "Neighbourhood | None":
        """None where the text has gone wrong. Inside a value, only what was begun before it goes on."""
        is_watched = character in self._keys or character.lower() in self._keys
        key = character if is_watched else _class_of(character), in_value
        if key not in self._ways:
            self._ways[key] = self._after(character, in_value)
        return self._ways[key]

    def may_begin(self, character: str) -> bool:
        """Whether a value that begins so would be read as it is on its own."""
        if character in f"{DASHES}.":
            return self._last in (_BEFORE_A_POINT if character == "." else _BEFORE_A_MINUS)
        return self._last not in _IN_A_WORD or _class_of(character) not in _IN_A_WORD

    def joined(self, nodes: Iterable[Node]) -> "Neighbourhood":
        return self._surroundings.context(self._last, self._nodes | _entered(nodes))

    def _after(self, character: str, in_value: bool) -> "Neighbourhood | None":
        kind, around = _class_of(character), self._surroundings
        in_word = kind == "０" or (kind in _IN_A_WORD and self._last in _IN_A_WORD)
        nodes = set(self._nodes if in_word else self._at_edge)
        if _WRONG in nodes or (kind == "０" and not in_value):
            return None
        if not in_value:
            starts = [around.anywhere] if in_word else [around.anywhere, around.numerals, around.units_in_front]
            starts += [around.minus, _POINT] if self.may_begin(character) else []
            nodes |= set(starts) - ({around.minus} if _NO_MINUS in nodes else set())
        keys = {character, character.lower(), kind}
        found = _entered(node.next[key] for node in nodes for key in keys if key in node.next)
        return None if _WRONG in found else around.context(kind, found)


class Surroundings:
    """The automaton for some languages' words."""

    def __init__(self, words: NumberWords) -> None:
        self._words, self.context = words, cache(lambda last, nodes: Neighbourhood(self, last, nodes))
        self._more, self._units = cache(self._more_of), cache(self._units_of)
        scales, units = words.scales.meanings, words.units.meanings
        short = {name for name in scales if SHORT_SCALE.fullmatch(name)}
        self._values = {name: min(values) for name, values in words.numerals.meanings.items() if name not in short}
        self._claim = Node()
        """After a numeral that makes a claim. `zweihundertdrei` is three numerals."""
        self._claim.then = [_ENDS_WRONG, _before(product(["", "und"], map(fold, self._values)), self._claim)]

        self._short_scales = _before(product(["", " "], map(_whole, short)), _WRONG)
        self._scales = _before(["", *"＿-零〇"], self._claims(scales.keys() - short))
        self._scales.then += [
            _before((f" {name}{_EDGE}" for name in short if len(name) > 1), _WRONG),
            _before((f" {name}{_EDGE}" for name in short), _after_a_gap(self._units("money"), True)),
        ]
        self._group = _before(["＿０００"], _NO_DECIMALS, self._scales)
        self.numerals = Node((fold(name), self._after_numeral(name)) for name in self._values)

        lead = Node()
        lead.then = [_NO_DIGIT, self.numerals, _before(f"{DASHES}.＄", lead)]
        codes = [name.upper() for name in units if regex.fullmatch("[a-z]{3}", name) and self._is("money", name)]
        self.minus = _before([*DASHES, *MINUS_WORDS], lead)
        self.anywhere = Node(
            [*((each, (_WORD,)) for each in _LETTERS), ("＄", (lead,)), ("＄＿", (lead,)), ("\n", (_NO_MINUS,))]
        )
        percent = lead, self._claims(self._values)
        self.units_in_front = Node(
            [
                *((f"{code}＿", (lead,)) for code in codes),
                ("百分之", percent),
                ("百分之＿", percent),
                ("or＿", (_NO_MINUS,)),
            ]
        )
        starts = self.numerals, self.minus, self.anywhere, self.units_in_front, _POINT
        self.first_keys = {key for node in starts for key in node.next}
        self.start = self.context("＿", frozenset())

    @cached_property
    def sure_words(self) -> frozenset[str]:
        """The first language's words for numbers and units that seldom begin another: not `m`, `min` or `gram`."""
        words = number_words(self._words.languages[:1])
        numerals = (name for name in (*words.sure_numerals, *words.scales.meanings) if len(name) > 2)
        names = (*numerals, *(name for name in words.units.meanings if len(name) > 4))
        return frozenset(fold(name) for name in names if name.isalpha())

    def after_value(self, text: str, number: Mention | None, is_measure: bool) -> list[Node]:
        """What must not follow a value, given its last number. After a measure, that is any unit."""
        folded = fold(text)
        nodes = _after_chain(folded)
        if near := _BEFORE_A_RANGE.match(folded):
            nodes.append(_before_a_range(2 - len(near[1])))
        if number and number.unit and number.unit.end == len(text):
            name = number.unit.text.lower()
            if _TAKES_ENDINGS.match(name) and _NO_LETTER in nodes:  # `Metern`
                nodes = [_WORD, _LONGER_THAN_AN_ENDING]
            nodes += [self._units("any", name)]
            nodes += [_NO_DIGIT] if _class_of(name[-1]) == "＄" else []
            nodes += [_after_a_gap(self._units("any"), True)] if name in self._words.scales.meanings else []
        elif number and number.amounts and number.end == len(text):
            in_digits = bool(NUMBER.search(folded, number.start))
            kind = "any" if is_measure else "sign"
            has_stop = in_digits and text[-1].isalpha()  # `5 Mio. Euro`
            nodes += [self._scales, self._short_scales if number.unit else _after_a_gap(self._units(kind), has_stop)]
            nodes += [self._group] if regex.search(r"(?<![\d.,])\d{1,3}\Z", folded) else []
            nodes += [_NO_DIGIT] if HAN.match(text[-1]) else []
            if not in_digits or HAN.match(text[-1]):
                nodes.append(self._more(_room(max(map(abs, number.amounts)))))
        return nodes

    def _claims(self, names: Iterable[str]) -> Node:
        return Node((fold(name), (self._claim if _ENDS_IN_A_WORD.match(name) else _WRONG,)) for name in names)

    def _after_numeral(self, name: str) -> tuple[Node, ...]:
        """One that claims nothing alone, such as `one` or `三`, does so with what follows."""
        value, is_han = self._values[name], HAN.match(name)
        if regex.match(r"\p{Hangul}", name) or (is_han and value > 10 and name in self._words.scales.meanings):
            return ()
        if name in self._words.sure_numerals:
            return (self._claim,)
        nodes = [self._scales, self._more(_room(value))] if value else []
        nodes += [_after_a_gap(self._units("plain"), False)] if value == 1 else []
        if is_han:
            nodes += [_before(f"{COUNTERS}０" if value > 1 else "", _WRONG)]
            nodes += [_HAN_YEAR] if name in HAN_DIGITS else []
        return tuple(nodes)

    def _more_of(self, room: Decimal) -> Node:
        """The numerals that would be added to a number: `five` to `twenty`."""
        gaps = product(["", "＿", "-"], ["", "and＿", "et＿", "y＿", "e＿", "und"])
        names = (name for name, value in self._values.items() if 0 < value < room and not name.startswith("half"))
        return _before([*gaps, "零", "〇"], self._claims(names))

    def _units_of(self, kind: str, start: str = "") -> Node:
        """The units of a kind, or the rest of those that are longer than `start`."""
        names = [name for name in self._words.units.meanings if name.startswith(start) and self._is(kind, name)]
        rests = (
            (fold(name), _INFLECTED) if _TAKES_ENDINGS.match(name) else (_whole(name), _WRONG)
            for name in names
            if name != start
        )
        return Node((rest[len(fold(start)) :], (end,)) for rest, end in rests)

    def _is(self, kind: str, name: str) -> bool:
        meanings = self._words.units.meanings[name]
        if kind == "money":
            return is_money(meanings)
        if kind == "sign":
            return PERCENT in meanings or bool(SIGN_OF_A_UNIT.search(name))
        return kind != "plain" or PERCENT in meanings or name in self._words.plain_units


surroundings_of = cache(Surroundings)


@cache
def after_an_hour(language: str | None) -> Node:
    """What would make a time of a number, or another time of a time."""
    return _before([":００", *product(["", "＿"], map(_whole, time_words(language)))], _WRONG)


@cache
def _after_a_gap(units: Node, may_stop: bool) -> Node:
    gaps = ("".join(each) for size in range(3) for each in product("-.＿", repeat=size))
    words = _before(["de ", "d'", "of "], units)
    return _before((gap for gap in gaps if may_stop or not gap.startswith(".")), units, words)


def _room(value: Decimal) -> Decimal:
    """A smaller numeral is added to it. `nineteen eighty` is a year."""
    return Decimal(100) if value in (18, 19, 20) else min(lowest_place(value), Decimal(1000))


@cache
def _before_a_range(characters: int) -> Node:
    return _before((each for size in range(characters + 1) for each in product("%Ｈ", repeat=size)), _NO_MINUS)


def _after_chain(folded: str) -> list[Node]:
    """What would join a value's last letters and digits to more."""
    last = next((chain[0] for chain in CHAIN.finditer(folded) if chain.end() == len(folded)), "")
    if NUMBER.fullmatch(last):
        return [*_ENDING_ENDS, _NO_DECIMALS, _NO_FRACTION, _OPENS_A_RANGE]
    if NUMBER_AND_ENDING.fullmatch(last):
        return [*_ENDING_ENDS, _WORD]
    if NUMBER.search(last):
        return [_CHAIN_ENDS, *([_NO_DECIMALS] if last[-1].isdigit() else [])]
    return [_WORD, _NO_LETTER] if last else []
