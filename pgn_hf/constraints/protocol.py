"""What a search needs of any rule about what an output may say."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..notes import Note, note

State = TypeVar("State", bound=Hashable)


class Choices(NamedTuple):
    """What may follow a state."""

    allowed: np.ndarray
    """A boolean for each id. An output layer can be wider, and the ids beyond are like the last one."""
    continuing: Sequence[int] = ()
    """The allowed ids that go on with something begun, best first. N-gram blocking spares them."""


class Report(NamedTuple):
    notes: Sequence[Note] = ()
    fields: dict[str, Any] = {}
    """More keys for the row's result."""


class Constraint(Protocol[State]):
    """A rule for the outputs of one source. A state never changes, so beams can share it."""

    start: State

    def step(self, state: State, id_: int) -> State:
        """The state after a token, even a forbidden one: forced tokens and dead beams take no notice of the mask."""

    def choices(self, state: State) -> Choices: ...

    def finish(self, text: str) -> tuple[str, Sequence[Note]]:
        """A decoded output without what a mask can't prevent, such as a number that the length limit cut short."""

    def report(self, text: str) -> Report:
        """What there is to say of the final text."""


Rule = Callable[[PreTrainedTokenizerBase, str, list[str]], Constraint[Any]]
"""Makes one source's constraint from the tokenizer, the source without its prefix, and its OOVs."""


def cut_to(whole: str, text: str) -> tuple[str, list[Note]]:
    rest = text[len(whole) :].strip()
    return whole, [note("value_removed", f"Removed {rest!r}, which was cut short.")] if whole != text else []


def unsupported_notes(what: str, text: str, spans: Iterable[tuple[int, int]]) -> list[Note]:
    return [note("unsupported", f"The source lacks the {what} {text[slice(*span)]!r}.", span) for span in spans]
