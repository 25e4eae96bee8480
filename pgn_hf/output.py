"""What the model wrote for one source. Each stage after the search reads it and adds to it."""

from dataclasses import dataclass, field
from typing import Any

from .notes import Note


@dataclass
class Output:
    """One sequence. An empty source is not sent to the model, so its output has no ids."""

    source: str
    text: str = ""
    ids: list[int] = field(default_factory=list)
    """From the decoder's start to the end token."""
    source_ids: list[int] = field(default_factory=list)
    offsets: list[list[int]] = field(default_factory=list)
    """The span of each of `source_ids`, in the prefix and the source together."""
    oov_map: str = "[]"
    notes: list[Note] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    """What its constraints add to the result."""
    trace: list[Any] = field(default_factory=list)
