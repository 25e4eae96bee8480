"""The tokens that a call's settings rule out, whatever has been written. They leave the vocabulary before the mix.

Otherwise a banned token would take the generated part's probability with it, and leave each step to the copy side.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .generation_settings import GenerationSettings


@dataclass(frozen=True)
class Bans:
    """A length counts the output's ids so far, with the decoder's start. `ids`, `until` and `at_first` are (bans,)."""

    ids: Tensor
    until: Tensor
    """Each id is banned at all lengths below this."""
    at_first: Tensor
    """Whether it is also banned at `first_length`."""
    first_length: int

    def active(self, lengths: Tensor) -> Tensor:
        """Which of `ids` are banned at each length: (...) -> (..., bans)."""
        lengths, until, at_first = lengths[..., None], self.until.to(lengths.device), self.at_first.to(lengths.device)
        return (lengths < until) | (at_first & (lengths == self.first_length))

    def log_kept(self, log_vocab: Tensor, lengths: Tensor) -> Tensor:
        """The log of what the bans leave: (batch, target, vocab) and (target,) -> (batch, target, 1)."""
        ids, active = self.ids.to(log_vocab.device), self.active(lengths).to(log_vocab.device)
        on_bans = log_vocab[..., ids]
        lost = on_bans.exp().where(active, 0).sum(-1, keepdim=True)
        # Summing what is left takes a pass over the vocabulary, so it waits until the difference is too coarse.
        if log_vocab.is_cpu and not torch.compiler.is_compiling() and lost.max() < 0.9:
            return (-lost).log1p()
        left = log_vocab.index_copy(-1, ids, on_bans.masked_fill(active, -math.inf))
        return left.logsumexp(-1, keepdim=True).nan_to_num(neginf=0.0)


def bans_of(settings: GenerationSettings, vocab: int, unk_id: int, prompt: int | None = None) -> Bans | None:
    """`<unk>` is never among them: it stands for what only copying can write, and sharing needs its probability.

    `prompt` counts the ids that stand before the first one written.
    """
    biases = settings["sequence_bias"] or ()
    biases = biases.items() if isinstance(biases, Mapping) else biases
    # Like `generate`, this lets no bad word be the end token.
    words = [word for word in settings["bad_words_ids"] or () if not set(word) <= set(settings.end_ids)]
    words += [word for word, bias in biases if bias == -math.inf]
    always = [word[0] for word in words if len(word) == 1] + _ids(settings["suppress_tokens"])

    prompt = prompt or _prompt_length(settings)
    shortest = (
        (settings["min_length"] or 0) if settings["min_new_tokens"] is None else prompt + settings["min_new_tokens"]
    )
    until = dict.fromkeys(settings.end_ids if shortest > prompt else (), float(shortest))
    until |= dict.fromkeys(always, math.inf)
    first = set(_ids(settings["begin_suppress_tokens"]))
    if not (ids := sorted(id_ for id_ in {*until, *first} if 0 <= id_ < vocab and id_ != unk_id)):
        return None
    return Bans(
        torch.tensor(ids),
        torch.tensor([until.get(id_, 0.0) for id_ in ids]),
        torch.tensor([id_ in first for id_ in ids]),
        prompt + (prompt == 1 and settings["forced_bos_token_id"] is not None),
    )


def _ids(tokens: Iterable[int] | None) -> list[int]:
    return [] if tokens is None else [int(token) for token in tokens]


def _prompt_length(settings: GenerationSettings) -> int:
    """Of an encoder-decoder's output. `generate` puts the decoder's start before a prompt that lacks it."""
    if (prompt := settings["decoder_input_ids"]) is None:
        return 1
    start = settings["decoder_start_token_id"]
    start = settings["bos_token_id"] if start is None else start
    return prompt.shape[1] + (start is not None and bool((prompt[:, 0].cpu() != torch.as_tensor(start).cpu()).all()))
