"""The two ways in which a Pointer Network scores its inputs.

Axes: `batch`, `source` (the vectors of a set), `target` (decoder steps), `size` (a vector's length) and `hidden`.
`history` is (batch, target): the end mark as a start, then the positions pointed at so far. A scorer returns
(batch, steps, 1 + source) for the last `steps` of it; column 0 is the end mark.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import Cache
from transformers.utils import ModelOutput

from .configuration_pointer_network import END, PointerNetworkConfig
from .lstm_layers import LstmLayer


@dataclass
class EncodedSets(ModelOutput):
    """What a scorer keeps of the sets. Each field has the batch first, so that `generate` can repeat it for beams."""

    vectors: Tensor | None = None
    keys: Tensor | None = None
    hidden: Tensor | None = None
    cell: Tensor | None = None


def pointed_at(vectors: Tensor, positions: Tensor) -> Tensor:
    """The vectors at `positions`, (batch, target, size). The end mark gives zeros."""
    return nn.functional.pad(vectors, (0, 0, 1, 0)).take_along_dim(positions[..., None], dim=1)


class AdditiveScorer(nn.Module):
    """The paper's model: score = v · tanh(W1 · encoder state + W2 · decoder state)."""

    def __init__(self, config: PointerNetworkConfig) -> None:
        super().__init__()
        hidden = config.hidden_size
        self.embedding = nn.Linear(config.input_size, hidden)
        self.encoder = LstmLayer(hidden, hidden, config.num_hidden_layers, batch_first=True)
        self.decoder = LstmLayer(hidden, hidden, config.num_hidden_layers, batch_first=True)
        self.start = nn.Parameter(torch.empty(hidden))
        self.end = nn.Parameter(torch.empty(hidden))
        self.key = nn.Linear(hidden, hidden, bias=False)
        self.query = nn.Linear(hidden, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)

    def encode(self, vectors: Tensor, mask: Tensor) -> EncodedSets:
        vectors = vectors.to(self.start.dtype)
        embedded = self.embedding(vectors)
        if mask.all():  # Unpacked input takes the fused kernel.
            states, (hidden, cell) = self.encoder(embedded)
        else:
            packed = pack_padded_sequence(embedded, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
            states, (hidden, cell) = self.encoder(packed)
            states, _ = pad_packed_sequence(states, batch_first=True, total_length=mask.shape[1])
        keys = torch.cat([self.end.expand(len(states), 1, -1), self.key(states)], dim=1)
        return EncodedSets(vectors=vectors, keys=keys, hidden=hidden.transpose(0, 1), cell=cell.transpose(0, 1))

    def forward(self, sets: EncodedSets, history: Tensor, steps: int, cache: Cache | None) -> Tensor:
        hidden, cell = sets["hidden"], sets["cell"]  # (batch, layer, hidden)
        if cache is not None and cache.get_seq_length():
            # Beam search reorders only the cache, so the state lives there, in the place of keys and values.
            history = history[:, -steps:]
            hidden, cell = cache.layers[0].keys[:, :, -1], cache.layers[0].values[:, :, -1]
        fed = torch.where(history[..., None] == END, self.start, self.embedding(pointed_at(sets["vectors"], history)))
        states, state = self.decoder(fed, (hidden.transpose(0, 1).contiguous(), cell.transpose(0, 1).contiguous()))
        if cache is not None:
            cache.update(*(part.transpose(0, 1)[:, :, None] for part in state), 0)
        queries = self.query(states[:, -steps:])
        return self.score((sets["keys"][:, None] + queries[:, :, None]).tanh_()).squeeze(-1)


class DirectionScorer(nn.Module):
    """An MLP on two unit vectors. They look alike however close the inputs are, so it carries over to larger sets."""

    def __init__(self, config: PointerNetworkConfig) -> None:
        super().__init__()
        self.gain = config.direction_gain
        layers: list[nn.Module] = []
        for width in [2 * config.input_size] + [config.hidden_size] * (config.num_hidden_layers - 1):
            layers += [nn.Linear(width, config.hidden_size), nn.SiLU()]
        self.mlp = nn.Sequential(*layers)
        self.score = nn.Linear(config.hidden_size, 1, bias=False)
        # The first step has no point to look from, so it scores the vectors themselves.
        self.start = nn.Parameter(torch.empty(config.input_size))
        self.end = nn.Parameter(torch.empty(1))

    def encode(self, vectors: Tensor, mask: Tensor) -> EncodedSets:
        return EncodedSets(vectors=vectors)

    def forward(self, sets: EncodedSets, history: Tensor, steps: int, cache: Cache | None) -> Tensor:
        vectors = sets["vectors"]
        last = history[:, -steps:]
        before = nn.functional.pad(history, (1, 0), value=END)[:, -steps - 1 : -1]
        here = pointed_at(vectors, last)
        move = self._unit(here - pointed_at(vectors, before)) * (before != END)[..., None]
        towards = self._unit(vectors[:, None] - here[:, :, None])  # (batch, steps, source, size)
        scores = self.score(self.mlp(torch.cat([towards, move[:, :, None].expand_as(towards)], dim=-1))).squeeze(-1)
        first = vectors.to(self.start.dtype) @ self.start
        scores = torch.where(last[..., None] == END, first[:, None], scores)
        return self.gain * torch.cat([self.end.expand(*last.shape, 1), scores], dim=-1)

    def _unit(self, offsets: Tensor) -> Tensor:
        """Offsets keep the input's precision until they are scaled, or close points would merge. Zero stays zero."""
        return nn.functional.normalize(offsets, dim=-1, eps=torch.finfo(offsets.dtype).tiny).to(self.start.dtype)
