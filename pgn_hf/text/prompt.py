"""What a model reads, and where the user's source stands in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from .words import Span


@dataclass(frozen=True)
class Prompt:
    """A source between a model's instructions. Spans that leave the Generator count characters of the source."""

    source: str
    before: str = ""
    after: str = ""
    original: str | None = None
    """Where the source is itself a model's output: the user's text that it stands for."""
    history: tuple[tuple[str, str], ...] = ()
    """For a chat model, whose user says `text`: the role and the content of each message before that."""
    reply: str = ""
    """For a chat model: words that its reply is made to begin with. They are no part of the output."""
    closings: tuple[str, ...] = ()
    """The output ends before the first of these that the reply has."""

    @classmethod
    def of(cls, template: str, context: str, question: str | None = None) -> Self:
        """What the template has no place for follows it, in the order in which `pgn-hf train` joins columns."""
        fields = ["{context}"] if question is None else ["{question}", "{context}"]
        template += " ".join(field for field in fields if field not in template)
        sides = template.split("{context}", 1)
        before, after = sides if question is None else (side.replace("{question}", question) for side in sides)
        return cls(context, before, after)

    @property
    def text(self) -> str:
        return self.before + self.source + self.after

    @property
    def evidence(self) -> str:
        """What constraints hold an output to."""
        return self.source if self.original is None else self.original

    def offsets(self, tokens: Iterable[Sequence[int]]) -> list[Span]:
        """From the tokens' spans in `text` to their spans in `source`. A token outside it gets (0, 0)."""
        shift, length = len(self.before), len(self.source)
        spans = ((max(start - shift, 0), min(end - shift, length)) for start, end in tokens)
        return [span if span[0] < span[1] else (0, 0) for span in spans]
