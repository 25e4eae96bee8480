"""What a model may write for a value of each kind, and which spans of the source that means."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from operator import itemgetter

import regex

from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..text.numbers import NUMBER
from ..text.values import Value
from ..text.words import Span, word_spans
from .stretches import Extents, LetterText

_NO_START = regex.compile(r"[,;:!?)\]}|，。；：、）]|(?<=\S)\.|\.(?!\w)")
"""`.NET` is a word."""


class ValueExtents(Extents):
    def spans(self, places: Sequence[Span]) -> tuple[Span, ...]:
        """Those of the source that a value at any of these places may mean, in order."""
        raise NotImplementedError


class _WordExtents(ValueExtents):
    def __init__(self, text: LetterText, words: Sequence[Span]) -> None:
        super().__init__(text, words)
        self._words = words

    def spans(self, places: Sequence[Span]) -> tuple[Span, ...]:
        """With the letters that a model skipped."""
        found, words = set(), self._words
        for start, end in (self.text.span(*place) for place in places):
            first, last = bisect_right(words, start, key=itemgetter(1)), bisect_left(words, end, key=itemgetter(0))
            found.add((words[first][0], words[last - 1][1]))
        return tuple(sorted(found))


class _TypedExtents(ValueExtents):
    """`ways` has a span of `text`, whether that is all of a number or a date, and its span in the source."""

    def __init__(self, text: LetterText, ways: Sequence[tuple[Span, bool, Span]]) -> None:
        super().__init__(text, (way for way, _, _ in ways), are_whole=True)
        self._meant = defaultdict(list)
        for (start, end), is_exact, span in ways:
            self._meant[text.before[start], text.before[end]].append((is_exact, span))

    def spans(self, places: Sequence[Span]) -> tuple[Span, ...]:
        """`5` is `5 million` only where the source has no plain 5."""
        meant = [each for place in places for each in self._meant[place]]
        return tuple(sorted({span for is_exact, span in meant if is_exact} or {span for _, span in meant}))


def spellings_of(
    tokenizer: PointerGeneratorTokenizer,
    source: str,
    oovs: list[str],
    values: Mapping[str, Sequence[Value]],
    is_stock: bool,
) -> dict[str, list[ValueExtents]]:
    """By kind. A stock model may write `1250.0` for `1.250,00`, and makes no string of `, and` or of `250`."""
    text, words = LetterText(tokenizer, source, oovs), word_spans(source)
    strings = _WordExtents(text, _with_whole_numbers(source, words) if is_stock else words)
    for start, _ in words if is_stock else ():
        if _NO_START.match(source, start):
            strings.ends.pop(text.before[start], None)
    found: dict[str, list[ValueExtents]] = {"string": [strings]}
    for kind, of_kind in values.items():
        found[kind] = [
            _TypedExtents(text, [(way, way == each.span, each.span) for each in of_kind for way in each.writings])
        ]
        found[kind] += _normalized(tokenizer, of_kind) if is_stock else ()
    return found


def _with_whole_numbers(source: str, words: Sequence[Span]) -> list[Span]:
    inside = {at for number in NUMBER.finditer(source) for at in range(number.start() + 1, number.end())}
    starts, ends = ([word[side] for word in words if word[side] not in inside] for side in (0, 1))
    return list(zip(starts, ends, strict=True))


def _normalized(tokenizer: PointerGeneratorTokenizer, values: Iterable[Value]) -> Iterator[_TypedExtents]:
    text, ways = "", []
    for value in (value for value in values if value.readings and value.writings):
        if isinstance(reading := value.readings[0], str):
            forms = [reading]
        else:
            whole, _, decimals = f"{Decimal(str(reading)).normalize():f}".partition(".")
            forms = [f"{whole}.{decimals.ljust(length, '0')}".rstrip(".") for length in range(3)]
        # Each form is the start of the last.
        ways += [((len(text), len(text) + len(form)), True, value.span) for form in forms]
        text += forms[-1] + " "
    if ways:
        yield _TypedExtents(LetterText(tokenizer, text), ways)
