"""The options of a pipeline call that ask for constraints."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from .names import Names
from .protocol import Rule
from .quotations import Quotations
from .terms import Terms, terms_of
from .text_constraint import TextConstraint
from .text_rule import TextRule
from .verbatim import Sparing, Verbatim

_OF_VERBATIM = ("verbatim", "verbatim_terms", "verbatim_separators")
_TEXT_RULES: dict[str, type[TextRule[Any]]] = {"guard_names": Names, "guard_quotes": Quotations}
OPTIONS = (*_OF_VERBATIM, *_TEXT_RULES)
FAITHFUL = dict.fromkeys(("verbatim", *_TEXT_RULES), True)
"""The options that hold an output to its source in every way."""


def rules_for(options: Mapping[str, Any]) -> tuple[Rule, ...]:
    of_text = (partial(TextConstraint, kind) for name, kind in _TEXT_RULES.items() if options.get(name))
    return *_verbatim(options), *of_text


def unmasked(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    """Rules that forbid nothing, and only keep n-gram blocking from cutting a value."""
    return tuple(partial(Sparing, rule) for rule in rules if isinstance(rule, partial) and rule.func is Verbatim)


def _verbatim(options: Mapping[str, Any]) -> Iterator[Rule]:
    on, terms, separators = (options.get(name) for name in _OF_VERBATIM)
    if (terms is not None or separators) if on is None else on:
        listed = terms_of(() if terms is None else terms)
        yield partial(Verbatim, terms=listed, separators=bool(separators))
        if listed.listed:
            yield partial(TextConstraint, partial(Terms, listed))
