"""A decoder-only model's keys and values, and one pass over the new tokens of several prompts, with no padding.

Each prompt has a cache of its own, so rows come and go without moving any other. Its beams write their keys side by
side, after the prompt's, and each attends to its own ancestors among them.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

BLOCK = 16
"""A prompt is cut, shared and attended only in whole blocks. Then even half precision rounds its keys in one way,
whichever call has read them."""
_GROWTH, _SPARE_COLUMNS = 1.25, 64


class PromptCache:
    """`ids` has the token of each column that is filled."""

    def __init__(self, prompt: list[int], beams: int = 1) -> None:
        self.prompt, self.beams = prompt, beams
        self.ids: list[int] = []
        self.table: Tensor | None = None  # (layers, 2, heads, columns, width)
        self.ancestors = np.zeros((beams, 0), dtype=bool)
        """Which of the columns after the prompt each beam attends to."""
        self.attentions: Sequence[Tensor] = ()

    def shared_with(self, prompt: list[int]) -> int:
        """How many columns another prompt could take over. Its last token must be read, to predict the next."""
        length = min(len(self.ids), len(self.prompt) - 1, len(prompt) - 1)
        differing = np.not_equal(self.ids[:length], prompt[:length]).nonzero()[0]
        return (int(differing[0]) if len(differing) else length) // BLOCK * BLOCK

    def start_from(self, other: "PromptCache", length: int, takes_over: bool) -> None:
        """With a copy of the other's first columns, or with its very table, which leaves it empty."""
        if length and (table := other.table) is not None:
            self.ids, self.table = other.ids[:length], table if takes_over else table[:, :, :, :length]
            if takes_over:
                other.ids, other.table = [], None
            self.reserve(len(self.prompt), table)

    def reserve(self, columns: int, like: Tensor) -> Tensor:
        if self.table is None or self.table.shape[3] < columns:
            room = int(max(columns, len(self.prompt)) * _GROWTH) + _SPARE_COLUMNS
            table = like.new_empty(*like.shape[:3], room, like.shape[4])
            if self.table is not None:
                table[:, :, :, : len(self.ids)] = self.table[:, :, :, : len(self.ids)]
            self.table = table
        return self.table

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        # The first step reads the prompt alone, for all beams.
        steps = (len(self.ids) - len(self.prompt)) // self.beams
        own = np.eye(self.beams, dtype=bool)[:, : self.beams if steps else 0]
        self.ancestors = np.hstack([self.ancestors, own])[rows.tolist()]

    def forget(self, steps: int) -> None:
        del self.ids[len(self.ids) - steps :]

    def layout(self, new: int) -> tuple[np.ndarray, np.ndarray]:
        """With so many new columns: the position of every column, and (new, columns), which of them each sees."""
        past, prompt = len(self.ids), len(self.prompt)
        positions = np.arange(past + new)
        seen = positions <= positions[past:, None]
        if self.beams > 1 and past >= prompt:
            positions[prompt:] = prompt + (positions[prompt:] - prompt) // self.beams
            seen[:, prompt:] = np.hstack([self.ancestors, np.eye(self.beams, dtype=bool)])
        return positions, seen


class Feed(NamedTuple):
    """The new tokens of one prompt. The last `reads` of them get logits."""

    cache: PromptCache
    ids: list[int]
    reads: int


class PackedPass:
    """`windows` has each layer's sliding window, or None. `heads` are the pointer's: pairs of a layer and a head."""

    def __init__(
        self, feeds: Sequence[Feed], windows: Sequence[int | None], heads: Sequence[Sequence[int]], device: torch.device
    ) -> None:
        self.feeds, self.windows, self.heads, self.device = feeds, windows, heads, device
        self.sizes = [len(feed.ids) for feed in feeds]
        self.seen: list[dict[Any, np.ndarray]] = []
        positions = []
        for cache, ids, _ in feeds:
            of_all, seen = cache.layout(len(ids))
            positions.append(of_new := of_all[-len(ids) :])
            near: dict[Any, np.ndarray] = {
                size: seen & (of_all > of_new[:, None] - size) for size in filter(None, set(windows))
            }
            self.seen.append({None: seen, **near})
        self.ids = torch.tensor([id_ for feed in feeds for id_ in feed.ids], device=device)
        self.positions = torch.from_numpy(np.concatenate(positions)).to(device)
        ends = zip(accumulate(self.sizes), feeds, strict=True)
        self.read = self.ids.new_tensor([at for end, feed in ends for at in range(end - feed.reads, end)])
        self.queries: dict[int, Tensor | None] = dict.fromkeys(layer for layer, _ in heads)
        self.views: list[tuple[Any, ...]] = []

    def attend(self, layer: int, queries: Tensor, keys_and_values: Tensor, scale: float) -> Tensor:
        """From (tokens, heads, width) and (tokens, 2, shared heads, width) to (tokens, heads * width)."""
        tokens, _, shared, width = keys_and_values.shape
        new = keys_and_values.permute(1, 2, 0, 3)
        if not self.views:
            self._lay_out(new.expand(len(self.windows), -1, -1, -1, -1), queries.shape[1] // shared)
        if layer in self.queries:
            self.queries[layer] = queries[self.read].float() * scale
        # The queries that share keys are folded into the query length, so no key is repeated.
        folded = queries.unflatten(1, (shared, -1)).transpose(0, 1).reshape(1, shared, -1, width)
        parts = zip(folded.split(self.folded_parts, 2), new.split(self.parts, 2), self.views, strict=True)
        reads = []
        for query, key_and_value, (room, keys, values, masks) in parts:
            room[layer].copy_(key_and_value)
            reads.append(F.scaled_dot_product_attention(query, keys[layer], values[layer], masks[layer], scale=scale))
        return torch.cat(reads, 2).view(shared, tokens, -1).transpose(0, 1).reshape(tokens, -1)

    def _lay_out(self, like: Tensor, sharing: int) -> None:
        self.sharing, self.parts = sharing, []
        for (cache, ids, _), by_window in zip(self.feeds, self.seen, strict=True):
            past, length = len(cache.ids), len(cache.ids) + len(ids)
            whole = cache.reserve(length, like)
            # An accelerator would spend longer launching so many blocks than computing them.
            edges = range(past - past % BLOCK + BLOCK, min(len(cache.prompt), length), BLOCK) if like.is_cpu else ()
            for start, end in pairwise([past, *edges, length]):
                table, rows = whole[:, :, :, :end], slice(start - past, end - past)
                masks = {size: _mask(by_window[size][rows, :end], sharing, like) for size in set(self.windows)}
                layers = table[:, :, :, start:].unbind(), table[:, :1].unbind(), table[:, 1:].unbind()
                self.views.append((*layers, [masks[size] for size in self.windows]))
                self.parts.append(end - start)
        self.folded_parts = [size * sharing for size in self.parts]

    def pointer_weights(self) -> list[tuple[Tensor, Tensor]]:
        """For each feed's steps that are read, over its prompt: the heads' attention weights, and what any head sees.

        They are (heads, steps, prompt) and (steps, prompt).
        """
        queries = torch.stack([self.queries[layer][:, head] for layer, head in self.heads])  # type: ignore[index]
        layers, shared = zip(*((layer, head // self.sharing) for layer, head in self.heads), strict=True)
        parts, found = queries.split([feed.reads for feed in self.feeds], 1), []
        for (cache, _, reads), query, by_window in zip(self.feeds, parts, self.seen, strict=True):
            if reads and cache.table is not None:
                seen = torch.from_numpy(np.stack([by_window[self.windows[at]][-reads:] for at in layers]))
                seen, prompt = seen.to(self.device), len(cache.prompt)
                keys = cache.table[:, 0, :, : seen.shape[2]][layers, shared].float()
                weights = (query @ keys.mT).where(seen, -torch.inf).softmax(-1)
                found.append((weights[..., :prompt], seen[..., :prompt].any(0)))
        return found

    def finish(self) -> None:
        """Only now do the caches count the new tokens, so a pass that is interrupted leaves them as they were."""
        for cache, ids, _ in self.feeds:
            cache.ids += ids


def _mask(seen: np.ndarray, sharing: int, like: Tensor) -> Tensor | None:
    if seen.all():
        return None
    return torch.from_numpy(np.where(seen, np.float32(0), -np.inf)).to(like).repeat_interleave(sharing, 0)
