"""The public home of `missing`."""

from ..constraints.verbatim import VerbatimLogitsProcessor, missing

__all__ = ["VerbatimLogitsProcessor", "missing"]
