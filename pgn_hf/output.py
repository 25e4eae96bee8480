"""What the model wrote for one prompt. Each stage after the search reads it and adds to it."""

from dataclasses import dataclass, field
from typing import Any

from .notes import Note
from .text.edits import Edit, edited, edits_between, moved
from .text.prompt import Prompt
from .text.words import Span, extent


@dataclass
class Output:
    """One sequence. An empty source is not sent to the model, so its output has no ids."""

    prompt: Prompt
    text: str = ""
    ids: list[int] = field(default_factory=list)
    """From the decoder's start to the end token."""
    source_ids: list[int] = field(default_factory=list)
    """Of the whole prompt, without padding."""
    offsets: list[Span] = field(default_factory=list)
    """The span in the source of each of `source_ids`."""
    oov_map: str = "[]"
    is_cut: bool = False
    """Whether the model read only a part of the source."""
    stop: tuple[str, str] | None = None
    """If a stream's stop string ended it: the white space that followed `text`, and that string."""
    notes: list[Note] = field(default_factory=list)
    report: dict[str, Any] = field(default_factory=dict)
    """What its constraints add to the result."""
    trace: list[Any] = field(default_factory=list)
    alignment: Any = None
    """The `Alignment` of the final text, if the settings ask for it."""
    edits: list[list[Edit]] = field(default_factory=list)
    """The changes to `text` so far."""
    encoder_states: Any = None
    prefill: Any = None
    attention: Any = None
    log_probs: list[float] = field(default_factory=list)
    """These spare a pass. The states, and what holds a decoder-only model's prompt, go once the batch is done."""

    @property
    def source(self) -> str:
        return self.prompt.source

    @property
    def in_source(self) -> list[bool]:
        """For each of `source_ids`, whether it is of the source, and not of a template or an instruction."""
        return [start < end for start, end in self.offsets]

    @property
    def read(self) -> Span:
        """The part of the source that the model read. A tokenizer may cut it at either end."""
        start, end = extent(self.offsets)
        return (start, len(self.source)) if self.source[:start].strip() else (0, end)

    def written(self, text: str, ids: list[int]) -> "Output":
        """Another output for the same prompt."""
        read = self.source_ids, self.offsets, self.oov_map, self.is_cut
        return Output(self.prompt, text, ids, *read, prefill=self.prefill)

    def has_note(self, kind: str) -> bool:
        return any(note["kind"] == kind for note in self.notes)

    def edit(self, edits: list[Edit]) -> None:
        """Change the text, and move the spans of its notes and tokens with it."""
        if edits:
            self.text = edited(self.text, edits)
            self.edits.append(edits)
            for note in self.notes:
                note["span"] = note["span"] and list(moved(note["span"], edits))

    def rewrite(self, text: str) -> None:
        self.edit(edits_between(self.text, text))
