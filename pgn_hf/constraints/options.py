"""The options of a pipeline call that ask for constraints."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from .protocol import Rule
from .verbatim import Verbatim
from .verbatim_terms import terms_of

OPTIONS = ("verbatim", "verbatim_terms", "verbatim_separators")


def rules_for(options: Mapping[str, Any]) -> tuple[Rule, ...]:
    on, terms, separators = (options.get(name) for name in OPTIONS)
    if not (terms is not None or separators if on is None else on):
        return ()
    return (partial(Verbatim, terms=terms_of(() if terms is None else terms), separators=bool(separators)),)
