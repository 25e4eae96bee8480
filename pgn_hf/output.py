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
    alignment: Any = None
    """The `Alignment` of the final text, if the settings ask for it."""
    edits: list[Any] = field(default_factory=list)
    """The changes to `text` so far. A stage makes them through alignment/outputs.py, which moves the spans."""
    encoder_states: Any = None
    attention: Any = None
    """These two are tensors that spare a pass. They are dropped after the last stage."""
