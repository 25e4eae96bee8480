"""Where a task's result ends in a chat model's reply, which the task has started. What follows is chatter."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import regex
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedTokenizerBase, StoppingCriteria

from ..constraints.token_text import vocabulary_of
from ..text.prompt import Prompt

Listener = Callable[[Prompt, str], object]

_PARAGRAPH_BREAK = regex.compile(r"\n\s*\n")
_MARKS = '"“”„«»「」'
_QUOTED = regex.compile(rf"([{_MARKS}]\s*)[^{_MARKS}]+?(\s*[{_MARKS}])[.!?。]?\s*")
_CLOSING_QUOTE = regex.compile(r'[.,]?"')


def around_result(reply: str, prompt: Prompt) -> list[tuple[int, int]]:
    """The spans of a reply that are no part of the result. One that is never closed ends with its first paragraph."""
    start = len(reply) - len(reply.lstrip())
    if (end := _closed_at(reply, prompt)) is None:
        end = found.start() if (found := _PARAGRAPH_BREAK.search(reply, start)) else len(reply)
    quoted = not any(mark in prompt.source for mark in _MARKS) and _QUOTED.fullmatch(reply, start, end)
    spans = [*([quoted.span(1), quoted.span(2)] if quoted else []), (end, len(reply))]
    return [(first, last) for first, last in spans if first < last]


def _closed_at(reply: str, prompt: Prompt) -> int | None:
    start = len(reply) - len(reply.lstrip())
    return min((at for closing in prompt.closings if (at := reply.find(closing, start)) >= 0), default=None)


def _so_far(tokenizer: PreTrainedTokenizerBase, prompts: Sequence[Prompt], ids: Tensor) -> list[tuple[Prompt, str]]:
    """Each row's prompt and reply. Each prompt has as many rows, in a run."""
    replies = tokenizer.batch_decode(ids, skip_special_tokens=True)
    return [(prompts[row * len(prompts) // len(replies)], reply) for row, reply in enumerate(replies)]


class EndWhenClosed(LogitsProcessor):
    """Ends each reply once it has one of its prompt's `closings`."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, prompts: Sequence[Prompt]) -> None:
        self.tokenizer, self.prompts = tokenizer, prompts

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        rows = _so_far(self.tokenizer, self.prompts, input_ids)
        closed = [row for row, (prompt, reply) in enumerate(rows) if _closed_at(reply, prompt) is not None]
        scores = scores.clone()
        scores[closed] = -math.inf
        scores[closed, self.tokenizer.eos_token_id] = 0
        return scores


class Listening(StoppingCriteria):
    """Tells `listen` each prompt's reply so far, which starts at column `start`. A true result ends that reply."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, prompts: Sequence[Prompt], listen: Listener, start: int
    ) -> None:
        self.tokenizer, self.prompts, self.listen, self.start = tokenizer, prompts, listen, start

    def __call__(self, input_ids: Tensor, scores: object, **_: object) -> Tensor:
        rows = _so_far(self.tokenizer, self.prompts, input_ids[:, self.start :])
        return input_ids.new_tensor([bool(self.listen(prompt, reply)) for prompt, reply in rows]).bool()


class EndAtQuote(LogitsProcessor):
    """Counts a closing quotation mark as the end token, for a reply whose constraint lets it write no such mark."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.end_id, self.ids = tokenizer.eos_token_id, _quote_ids(tokenizer)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores = scores.clone()
        scores[:, self.end_id] = scores[:, [self.end_id, *self.ids]].logsumexp(1)
        return scores


@lru_cache(maxsize=4)
def _quote_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    return [id_ for id_, token in vocabulary_of(tokenizer).tokens().items() if _CLOSING_QUOTE.match(token.after(True))]
