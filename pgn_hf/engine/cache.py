"""A decoder's keys and values, and the attention over them.

Attention is two weighted sums of a table's rows: of the keys' rows by the query, where a key is a column, and of the
values' rows by the softmax. For one query at a time, `embedding_bag` does that faster than a matrix multiplication,
reads half precision as it is, and takes its rows from anywhere.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_POSITIONS, _SOURCE_PAGES = 16, 8
"""A page has so many positions, or a multiple of them for a source that would take more pages than this."""
_FIRST_PAGES = 8
"""Set aside for each output. A CPU pays only for what is used."""


class _Bags(NamedTuple):
    """Which rows of a table each sum takes."""

    rows: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> "_Bags":
        offsets = torch.arange(0, rows.numel() + 1, rows.shape[-1], dtype=torch.int32, device=rows.device)
        return cls(rows.flatten(), offsets)

    def sum(self, table: Tensor, weights: Tensor) -> Tensor:
        table, weights = table.flatten(0, 2), weights.to(table.dtype).flatten()
        return F.embedding_bag(
            self.rows, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


class _Pages:
    """Columns come in pages, which stay where they are while outputs grow and sources leave.

    One large block of memory leaves no gaps behind, as many would.
    """

    def __init__(self, room: Tensor) -> None:
        """`room` is (2, layers, pages, heads, width, columns)."""
        self.room, (self.heads, self.width, self.size) = room, room.shape[3:]
        self.keys, self.values = room[0], room[1].view(*room.shape[1:4], self.size, self.width)

    def fill(self, layer: int, first: int, key: Tensor, value: Tensor) -> None:
        """Whole pages, from the `first` on."""
        for table, new in (self.keys[layer].mT, key), (self.values[layer], value):
            pages = new.view(-1, self.size, self.heads, self.width).transpose(1, 2)
            table[first : first + len(pages)] = pages

    def write(self, layer: int, pages: Tensor, columns: Tensor, key: Tensor, value: Tensor) -> None:
        for table, new in (self.keys[layer].mT, key), (self.values[layer], value):
            table[pages, :, columns] = new.to(table.dtype).view(-1, self.heads, self.width)

    def aim(self, pages: Tensor, columns: Tensor, steps: int) -> None:
        """Each row is to score all of its `pages` (rows, pages), and to read its `columns` (rows, columns) of them."""
        heads, numbers = (torch.arange(n, dtype=torch.int32, device=pages.device) for n in (self.heads, self.width))
        keys = (pages[:, None, None] * self.heads + heads[:, None]).expand(-1, steps, -1, -1)
        self.shape = keys.shape  # (rows, steps, heads, pages)
        self.of_keys = _Bags.of(keys[..., None] * self.width + numbers)
        values = (pages.gather(1, columns // self.size) * (self.heads * self.size) + columns % self.size).int()
        self.of_values = _Bags.of((values[:, None, None] + heads[:, None] * self.size).expand(-1, steps, -1, -1))

    def scores(self, layer: int, query: Tensor) -> Tensor:
        query = query.to(self.room.dtype).view(*self.shape[:3], 1, self.width).expand(*self.shape, -1)
        return self.of_keys.sum(self.keys[layer], query).view(*self.shape[:3], -1)

    def read(self, layer: int, weights: Tensor) -> Tensor:
        return self.of_values.sum(self.values[layer], weights).float().view(-1, self.heads * self.width)


class KeyValueCache:
    """A source's beams write their keys side by side, and each attends to its own ancestors among them.

    So a reordering moves only `columns`, which has the column of each of a row's positions.
    Queries are (rows * steps, heads * width). `sizes` are the layers, the heads and their width.
    """

    def __init__(self, mask: Tensor, beams: int, sizes: tuple[int, int, int], scale: float, dtype: torch.dtype) -> None:
        (self.sources, self.source_length), (layers, self.heads, width) = mask.shape, sizes
        self.beams, self.scale, self.length, self.steps = beams, scale, 0, 0
        size = _POSITIONS * -(-self.source_length // (_POSITIONS * _SOURCE_PAGES))
        self.is_used = F.pad(mask, (0, -self.source_length % size)).view(self.sources, -1, size).any(2)
        # Padding that fills a page has none of its own: it gets no weight, so the last page serves again.
        self.source_pages = self.is_used.flatten().cumsum(0, dtype=torch.int32).sub_(1).clamp_(0).view(self.sources, -1)
        self.cross = _Pages(mask.new_empty(2, layers, int(self.is_used.sum()), self.heads, width, size, dtype=dtype))
        self.free = list(range(self.sources * _FIRST_PAGES))[::-1]
        self.own = _Pages(self.cross.room.new_empty(2, layers, len(self.free), self.heads, width, _POSITIONS * beams))
        self.own_pages: list[list[int]] = [[] for _ in range(self.sources)]
        padding = mask.logical_not().float() * torch.finfo(torch.float32).min
        self.padding = padding.repeat_interleave(beams, dim=0)[:, None, None]
        self.columns = mask.new_zeros(self.sources * beams, 0, dtype=torch.long)

    def in_pages(self, memory: Tensor) -> Tensor:
        """The encoder's states (sources, source, width) as (pages, columns, width), for `cross.fill`."""
        size = self.cross.size
        return F.pad(memory, (0, 0, 0, -self.source_length % size)).unflatten(1, (-1, size))[self.is_used]

    def extend(self, steps: int, bias: Tensor | None) -> None:
        """Get ready for a pass of so many steps. `bias` (heads, steps, length) is added to its self-attention."""
        past, length, beams, device = self.length, self.length + steps, self.beams, self.columns.device
        if steps != self.steps:
            positions = torch.arange(self.source_length, device=device).expand(self.sources * beams, -1)
            self.cross.aim(self.source_pages.repeat_interleave(beams, dim=0), positions, steps)
        self.length, self.steps = length, steps

        for pages in self.own_pages:
            while len(pages) * _POSITIONS < length:
                pages.append(self._free_page())
        own = self.source_pages.new_tensor(self.own_pages).repeat_interleave(beams, dim=0)
        new = torch.arange(past * beams, length * beams, device=device).view(steps, beams).T.repeat(self.sources, 1)
        self.columns = torch.cat([self.columns[:, :past], new], dim=1)
        self.new = own.gather(1, new // self.own.size).flatten().long(), new.flatten() % self.own.size
        self.own.aim(own, self.columns, steps)
        later = torch.full((steps, length), -torch.inf, dtype=torch.float32, device=device).triu(past + 1)[:, None]
        self.bias = later if bias is None else (later + bias.transpose(0, 1)).contiguous()

    def _free_page(self) -> int:
        if not self.free:
            old, count = self.own.room, self.own.room.shape[2]
            self.own = _Pages(old.new_empty(*old.shape[:2], 2 * count, *old.shape[3:]))
            self.own.room[:, :, :count] = old
            self.free = list(range(count, 2 * count))[::-1]
        return self.free.pop()

    def attend_to_itself(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.own.write(layer, *self.new, key, value)
        scores = self.own.scores(layer, query)
        if self.beams == 1:
            scores = scores[..., : self.length]
        else:
            scores = scores.gather(3, self.columns[:, None, None].expand(*scores.shape[:3], -1))
        return self.own.read(layer, torch.add(self.bias, scores, alpha=self.scale).softmax(-1))

    def attend_to_source(self, layer: int, query: Tensor) -> tuple[Tensor, Tensor]:
        """What is read, and the weights (rows, steps, heads, source)."""
        scores = self.cross.scores(layer, query)[..., : self.source_length]
        weights = torch.add(self.padding, scores, alpha=self.scale).softmax(-1)
        return self.cross.read(layer, weights), weights

    def keep(self, rows: Tensor, sources: list[int] | None) -> None:
        """Go on with these rows. `sources` are theirs, if some have left."""
        self.columns = self.columns[rows]
        if sources is None:
            return
        self.free += [page for source in set(range(self.sources)) - set(sources) for page in self.own_pages[source]]
        self.own_pages, self.source_pages = [self.own_pages[source] for source in sources], self.source_pages[sources]
        self.sources, self.padding, self.steps = len(sources), self.padding[rows], 0
