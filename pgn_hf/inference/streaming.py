"""Follows one reply as it is written, ends it at a stop string, and passes on what nothing can change any more.

What counts as settled depends on the text alone, not on the steps in which it came. So a reply is the same whether or
not anybody listens.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import regex
from transformers import PreTrainedTokenizerBase

from ..constraints.protocol import Choices, Constraint, Report
from ..loading.chat import THINK, THINKING
from ..notes import Note
from ..output import Output
from ..text.loops import loop_start
from ..text.prompt import Prompt
from ..text.sentences import citable_spans
from .generator import Generator
from .settings import Settings

_NEXT_SENTENCE = regex.compile(r"[\p{Sentence_Terminal}\n]\W*\w")
_NONSENSE = " zqxj"
"""No source has it, so a quotation that is still open fails with it."""


class Stream:
    """The `reply_stream` of a call with one prompt and one sequence. `send` gets the settled text in pieces."""

    output: Output
    """The finished reply."""

    def __init__(self, stops: Sequence[str] = (), send: Callable[[str], object] | None = None) -> None:
        self.stops, self.send = stops, send
        self.settled = self._heard = ""
        self._guards: list[Constraint[Any]] | None = None
        self._checked = 0

    def draft(self, generator: Generator, prompt: Prompt, free: Settings, guarded: Settings) -> Output:
        """Write with the `free` settings, and settle only what the `guarded` ones allow."""
        # Restoration changes a text anywhere, and beams replace each other.
        is_live = generator.is_chat and not free.restore and (free.generation["num_beams"] or 1) == 1
        if guarded.rules or guarded.align:  # An answer that is cited also loses its loops.
            self._guards = generator.constraints(prompt, guarded)
        listen = self._listen if is_live and (self.send or self.stops) else None
        ((draft,),) = generator.write([prompt], replace(free, listen=listen))
        if is_live and self._first_stop(self._heard) is None:
            self._settle(prompt, draft.text)
        if self.cut(draft, self._heard):
            generator.annotate([draft], free)
        return draft

    def cut(self, output: Output, unstripped: str = "") -> bool:
        """End the output before its first stop string, if it has one."""
        for text in unstripped, output.text:
            if found := self._first_stop(text):
                start, stop = found
                output.notes = [each for each in output.notes if each["kind"] not in ("output_cut", "no_output")]
                output.rewrite(text[:start].rstrip())
                output.stop = text[len(output.text) : start], stop
                return True
        return False

    def keeping(self, settings: Settings) -> Settings:
        """For a search whose outputs begin with the settled text."""
        return (
            replace(settings, rules=(*settings.rules, partial(_Beginning, self.settled))) if self.settled else settings
        )

    def _listen(self, prompt: Prompt, text: str) -> bool:
        thinking = THINKING.match(text)
        self._heard = text[thinking.end() if thinking else 0 :].lstrip()
        if not THINK.startswith(self._heard):
            self._settle(prompt, self._heard)
        return self._first_stop(self._heard) is not None

    def _first_stop(self, text: str) -> tuple[int, str] | None:
        """The one that was complete first, and where it starts."""
        found = [(text.find(stop), stop) for stop in self.stops if stop in text]
        return min(found, key=lambda each: (each[0] + len(each[1]), each[0]), default=None)

    def _settle(self, prompt: Prompt, text: str) -> None:
        """A text's end may be half a character, the start of a stop string, or space that will be stripped."""
        text = text.rstrip("\N{REPLACEMENT CHARACTER}")
        begun = [size for stop in self.stops for size in range(1, len(stop)) if text.endswith(stop[:size])]
        found = self._first_stop(text)
        text = text[: found[0] if found else len(text) - max(begun, default=0)].rstrip()
        if self._guards is not None:
            text = self._sound_sentences(text, prompt, self._guards)
        if len(text) > len(self.settled) and text.startswith(self.settled):
            if self.send:
                self.send(text[len(self.settled) :])
            self.settled = text

    def _sound_sentences(self, text: str, prompt: Prompt, guards: list[Constraint[Any]]) -> str:
        """The first sentences, as far as they break no rule and repeat nothing. One ends when the next has begun."""
        sound = self.settled
        for found in _NEXT_SENTENCE.finditer(text, self._checked):
            self._checked, spans = found.end(), citable_spans(text[: found.end()])
            if len(spans) < 2 or spans[-1][0] <= found.start():
                continue
            start, sentences = text[: spans[-2][1]], [text[slice(*span)] for span in spans[:-1]]
            repeats = len(set(sentences)) < len(sentences) or loop_start(start, prompt.source) is not None
            if not (repeats or any(guard.report(start + _NONSENSE).notes for guard in guards)):
                sound = start
        return sound


class _Beginning:
    """The constraint that an output begins with a text. Its state is how many of that text's tokens are written."""

    start = 0

    def __init__(self, text: str, tokenizer: PreTrainedTokenizerBase, source: str, oovs: list[str]) -> None:
        self._ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def step(self, written: int, id_: int) -> int:
        return written + (self._ids[written : written + 1] == [id_])

    def choices(self, written: int) -> Choices:
        due = self._ids[written : written + 1]
        return Choices(np.arange(due[0] + 2) == due[0], due) if due else Choices(np.ones(1, dtype=bool))

    def finish(self, text: str) -> tuple[str, list[Note]]:
        return text, []

    def report(self, text: str) -> Report:
        return Report()
