"""A decoder's keys and values, and the attention over them.

Attention is two weighted sums of a table's rows: of the keys' rows by the query, where a key is a column, and of the
values' rows by the softmax. For one query at a time, `embedding_bag` does that faster than a matrix multiplication,
reads half precision as it is, and takes its rows from anywhere.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_SPARE_POSITIONS = 16
_ROOM = 4
"""The first block of memory holds this many times what the first pass needs. A CPU pays only for what is used."""


class _Bags(NamedTuple):
    """Which rows of a table each sum takes."""

    rows: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "_Bags":
        offsets = torch.arange(0, rows.numel() + 1, rows.shape[-1], dtype=torch.int32, device=rows.device)
        return cls(rows.int().flatten(), offsets)

    def sum(self, table: Tensor, weights: Tensor) -> Tensor:
        table, weights = table.flatten(0, 2), weights.to(table.dtype).flatten()
        return F.embedding_bag(
            self.rows, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


class Tables(NamedTuple):
    keys: Tensor  # (layers, sources, heads, width, columns)
    values: Tensor  # (layers, sources, heads, columns, width)

    @classmethod
    def within(cls, room: Tensor, sources: int, heads: int, width: int, columns: int) -> "Tables":
        """At the start of `room` (2, layers, size). One large block of memory leaves no gaps behind, as many would."""
        keys, values = room[..., : sources * heads * width * columns]
        return cls(
            keys.view(len(keys), sources, heads, width, columns), values.view(len(keys), sources, heads, columns, width)
        )


class KeyValueCache:
    """A source's beams write their keys side by side, and each attends to its own ancestors among them.

    So a reordering moves only `columns`, which has the column of each of a row's positions.
    The live sources are the first `sources` of each table. Queries are (rows * steps, heads * width).
    """

    def __init__(self, cross: Tables, mask: Tensor, beams: int, scale: float) -> None:
        layers, self.sources, self.heads, self.width, self.source_length = cross.keys.shape
        self.room = cross.keys.new_empty(2, layers, 0)
        self.cross, self.own = cross, Tables.within(self.room, self.sources, self.heads, self.width, 0)
        self.beams, self.scale, self.length, self.steps = beams, scale, 0, 0
        padding = mask.logical_not().float() * torch.finfo(torch.float32).min
        self.padding = padding.repeat_interleave(beams, dim=0)[:, None, None]
        self.columns = mask.new_zeros(self.sources * beams, 0, dtype=torch.long)

    def extend(self, steps: int, bias: Tensor | None) -> None:
        """Get ready for a pass of so many steps. `bias` (heads, steps, length) is added to its self-attention."""
        past, length, beams, device = self.length, self.length + steps, self.beams, self.columns.device
        if length * beams > self.own.keys.shape[4]:
            # A sum reads all of the keys' columns, so few are spare.
            self._widen(beams * (length + -length % _SPARE_POSITIONS))
        if steps != self.steps:
            tables = torch.arange(self.sources * self.heads, device=device).view(-1, 1, 1, self.heads, 1)
            self.tables = tables.expand(-1, beams, steps, -1, -1).flatten(0, 1)  # (rows, steps, heads, 1)
            self.of_keys, self.of_source = (
                _Bags.of(self.tables * count + torch.arange(count, device=device))
                for count in (self.width, self.source_length)
            )
        self.length, self.steps = length, steps

        new = torch.arange(past * beams, length * beams, device=device).view(steps, beams).T
        self.columns = torch.cat([self.columns[:, :past], new.repeat(self.sources, 1)], dim=1)
        self.of_ancestors = _Bags.of(self.tables * self.own.keys.shape[4] + self.columns[:, None, None])
        later = torch.full((steps, length), -torch.inf, dtype=torch.float32, device=device).triu(past + 1)[:, None]
        self.bias = later if bias is None else (later + bias.transpose(0, 1)).contiguous()

    def _widen(self, columns: int) -> None:
        """In the same memory while that lasts, since sources leave as the rest grow."""
        shape, more = (self.sources, self.heads, self.width, columns), columns - self.own.keys.shape[4]
        if math.prod(shape) > self.room.shape[2]:
            self.room = self.room.new_empty(*self.room.shape[:2], math.prod(shape) * (2 if self.length else _ROOM))
        old, self.own = self.own, Tables.within(self.room, *shape)
        for layer, (keys, values) in enumerate(zip(*old, strict=True)):
            self.own.keys[layer] = F.pad(keys[: self.sources], (0, more))
            self.own.values[layer] = F.pad(values[: self.sources], (0, 0, 0, more))

    def attend_to_itself(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = self.own.keys[layer], self.own.values[layer]
        new = slice((self.length - self.steps) * self.beams, self.length * self.beams)
        shape = (self.sources, self.beams, self.steps, self.heads, self.width)
        keys[: self.sources, :, :, new] = key.view(shape).permute(0, 3, 4, 2, 1).flatten(3)
        values[: self.sources, :, new] = value.view(shape).permute(0, 3, 2, 1, 4).flatten(2, 3)
        scores = self._scores(keys, query)
        if self.beams == 1:
            scores = scores[..., : self.length]
        else:
            scores = scores.gather(3, self.columns[:, None, None].expand(*scores.shape[:3], -1))
        weights = torch.add(self.bias, scores, alpha=self.scale).softmax(-1)
        return self.of_ancestors.sum(values, weights).float().view(len(query), -1)

    def attend_to_source(self, layer: int, query: Tensor) -> tuple[Tensor, Tensor]:
        """What is read, and the weights (rows, steps, heads, source)."""
        keys, values = self.cross.keys[layer], self.cross.values[layer]
        weights = torch.add(self.padding, self._scores(keys, query), alpha=self.scale).softmax(-1)
        return self.of_source.sum(values, weights).float().view(len(query), -1), weights

    def _scores(self, keys: Tensor, query: Tensor) -> Tensor:
        return self.of_keys.sum(keys, query).view(*self.tables.shape[:3], -1)

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        """Go on with these rows. `sources` are theirs, if some have left: each stays, or moves to a place left free."""
        self.columns = self.columns[rows]
        if sources is None:
            return
        for place, source in enumerate(sources):
            if place != source:
                for table in *self.own, *self.cross:
                    table[:, place] = table[:, source]
        self.sources, self.padding, self.steps = len(sources), self.padding[rows], 0
