"""Compares the numbers, dates, times and units of a sentence and its translation, by value.

Whatever can be read in several ways keeps them all, and two mentions agree if they share one. So the check errs on
the side of silence.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .numbers import Mention, Reading, read_numbers


class NumberChange(NamedTuple):
    """`old` is in the source, and `new` in the output. What is invented has no `old`, and what is lost no `new`."""

    kind: str
    old: Mention | None
    new: Mention | None

    @property
    def message(self) -> str:
        old, new = (mention and repr(mention.text) for mention in (self.old, self.new))
        if old and new:
            return f"The source has {old}, and the output {new}."
        return f"The output lacks the source's {old}." if old else f"The output has {new}, which the source lacks."

    @property
    def span(self) -> tuple[int, int] | None:
        return (self.new.start, self.new.end) if self.new else None


def supports(source: str, output: str, language: str | None = None) -> list[tuple[Mention, list[Mention]]]:
    """Each number that `output` claims, with the source's mentions of the same value: none, if it is invented."""
    known = read_numbers(source, language)
    claims = (new for new in read_numbers(output, language) if new.certain)
    return [(new, [old for old in known if _agree(old, new)]) for new in claims]


def changes(source: str, output: str, src_lang: str | None, tgt_lang: str | None) -> list[NumberChange]:
    """Each number that `output` has changed, lost or invented, and each unit that it has changed.

    A language is a code such as "de", or None if it is not known.
    """
    before = Reading(source, src_lang)
    if not (before.numbers or before.units or any(map(str.isdigit, output))):
        return []
    after = Reading(output, tgt_lang)

    lost, invented = list(before.numbers), list(after.numbers)
    _pair_off(lost, invented, lambda old, new: before[old] == after[new] and _agree(old, new))
    _pair_off(lost, invented, _agree)
    lost = [old for old in lost if not after.spells_out(old)]
    invented = [new for new in invented if not before.spells_out(new)]
    # What is left is paired only so that a note can name both, but a month for a month counts even if uncertain.
    pairs = _pair_off(lost, invented, lambda old, new: _kinds(old) == _kinds(new) == {"month"})
    pairs += _pair_off(lost, invented, lambda old, new: old.certain and new.certain)
    notes = [NumberChange("number_changed", old, new) for old, new in pairs]
    notes += [NumberChange("number_changed", old, None) for old in lost if old.certain]
    notes += [NumberChange("number_changed", None, new) for new in invented if new.certain]

    # A unit that is only lost may just be in a form that CLDR lacks, so another must stand in its place.
    lost, invented = list(before.units), list(after.units)
    _pair_off(lost, invented, lambda old, new: _agree(old, new) and old.amount & new.amount)
    pairs = _pair_off(lost, invented, lambda old, new: old.amount & new.amount)
    _pair_off(lost, invented, _agree)
    pairs += _pair_off(lost, invented, lambda old, new: _kinds(old) & _kinds(new))
    return notes + [NumberChange("unit_changed", old, new) for old, new in pairs]


def _agree(old: Mention, new: Mention) -> bool:
    return not old.meanings.isdisjoint(new.meanings)


def _kinds(mention: Mention) -> set[str]:
    """Such as `month`, `length` and `currency`."""
    return {each.partition("-")[0] if isinstance(each, str) else "number" for each in mention.meanings}


def _pair_off(
    olds: list[Mention], news: list[Mention], fit: Callable[[Mention, Mention], Any]
) -> list[tuple[Mention, Mention]]:
    """Take the pairs that fit out of both lists."""
    pairs = []
    for old in list(olds):
        if new := next((new for new in news if fit(old, new)), None):
            olds.remove(old)
            news.remove(new)
            pairs.append((old, new))
    return pairs
