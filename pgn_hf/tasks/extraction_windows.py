"""A context as prompts, and their outputs: one, or one for each window of a long context."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from ..inference.generator import Generator, OnBatch
from ..inference.settings import Settings
from ..output import Output
from ..text.prompt import Prompt
from ..text.sentences import parts_that_fit, sentence_spans
from ..text.words import Span, stripped

_OVERLAP = 1 / 5
"""The least share of a window that the next one reads again."""
_LEAST_ROOM = 1 / 4
"""The share of a prompt's tokens that its frame must leave to the windows."""


class Window(NamedTuple):
    """A prompt, whose source stands at `span` in the context."""

    prompt: Prompt
    span: Span


def windows(
    prompt: Callable[[str], Prompt], context: str, length: Callable[[Prompt], int], limit: int, asked: str
) -> Iterator[Window]:
    """Each has at most `limit` tokens, by `length`. Windows end with a sentence where they can.

    `asked` is what an error calls the user's part of the prompt.
    """

    def window_at(start: int, end: int) -> Window:
        return Window(prompt(context[start:end]), (start, end))

    whole = window_at(*stripped(context, (0, len(context))))
    if length(whole.prompt) <= limit:
        yield whole
        return
    room, frame = limit - length(prompt("")), length(Prompt(""))
    if room < limit * _LEAST_ROOM:
        raise ValueError(
            f"The prompt takes {limit - room:,} of {limit:,} tokens, which leaves too few for the context. "
            f"Shorten {asked}, or raise `max_source_length`."
        )
    overlap = max(room * _OVERLAP, 1)
    parts = [
        part
        for sentence in sentence_spans(context)
        for part in parts_that_fit(context, sentence, lambda text: length(Prompt(text)) - frame <= overlap)
    ]
    before = [0, *accumulate(length(Prompt(context[start:end])) - frame for start, end in parts)]
    first = 0
    while True:
        # Parts can take more tokens together than apart, so their sum is only a first guess.
        for last in range(max(bisect_right(before, before[first] + room) - 1, first + 1), first, -1):
            window = window_at(parts[first][0], parts[last - 1][1])
            if length(window.prompt) <= limit:
                break
        yield window
        if last == len(parts):
            return
        first = max(bisect_right(before, before[last] - overlap) - 1, first + 1)


def write_windows(
    generator: Generator,
    rows: Sequence[Sequence[Window]],
    settings: Settings,
    on_batch: OnBatch,
    inspect: Callable[[list[Output]], object],
) -> Iterator[list[Output]]:
    """The outputs of each context's windows. A context counts as done with its last."""
    last = {id(row[-1].prompt) for row in rows if row}

    def finish(outputs: list[Output]) -> None:
        inspect(outputs)
        if on_batch:
            on_batch(sum(id(output.prompt) in last for output in outputs))

    if on_batch:
        on_batch(len(rows) - len(last))
    written = generator.write([window.prompt for row in rows for window in row], settings, inspect=finish)
    return ([output for (output,) in islice(written, len(row))] for row in rows)
