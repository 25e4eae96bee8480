"""The LSTM decoder. One pass serves teacher forcing and decoding: any number of steps, from any cache."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from .configuration_lstm import LstmSeq2SeqConfig
from .lstm_encoder import final_states, without_slots
from .lstm_layers import LstmAttention, LstmLayer
from .lstm_matching import Matches, find_matches, match_scores, matched_states


class LstmCache(Cache):
    """All that the decoder carries from one step to the next. A pass returns a new one and leaves the old as it was."""

    is_croppable = False

    def __init__(
        self, keys: Tensor, state: tuple[Tensor, ...], coverage: Tensor | None, matches: Matches | None, steps: int
    ) -> None:
        super().__init__(layers=[])
        self.keys = keys  # (batch, source, width): a source's beams share them, so they are never reordered
        self.state = state  # hidden and cell, each (1, batch * beams, width)
        self.coverage = coverage  # (batch, beams, 1, source), as are the matches
        self.matches = matches
        self.steps = steps

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.steps

    def reorder_cache(self, beam_idx: Tensor) -> None:
        def follow(tensor: Tensor) -> Tensor:
            return tensor.flatten(0, 1).index_select(0, beam_idx.to(tensor.device)).view(-1, *tensor.shape[1:])

        self.state = tuple(tensor.index_select(1, beam_idx.to(tensor.device)) for tensor in self.state)
        if self.coverage is not None:
            self.coverage = follow(self.coverage)
        if self.matches is not None:
            self.matches = Matches(*map(follow, self.matches))

    def batch_select_indices(self, indices: Tensor) -> None:
        """Keep these sources, after `reorder_cache` has kept their rows."""
        self.keys = self.keys[indices.to(self.keys.device)]


class LstmDecoder(nn.Module):
    """The LSTM is not fed its last context, so it runs over the whole target in one fused call, even with coverage."""

    def __init__(self, config: LstmSeq2SeqConfig) -> None:
        super().__init__()
        self.config = config
        width = config.decoder_hidden_size
        self.embed_tokens = nn.Embedding(config.vocab_size, config.embedding_size)
        self.bridge = nn.Linear(config.encoder_width, 2 * width)
        self.lstm = LstmLayer(config.embedding_size + (config.encoder_width if config.match_length else 0), width)
        self.attention = LstmAttention(config)
        if config.match_length:
            self.match_weights = nn.Linear(width, 1 + config.match_length)
        self.combine = nn.Linear(config.encoder_width + width, config.state_width)

    def forward(
        self,
        input_ids: Tensor,
        encoder_hidden_states: Tensor,
        encoder_attention_mask: Tensor | None = None,
        source_ids: Tensor | None = None,
        cache: Cache | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPastAndCrossAttentions:
        """input_ids (batch * beams, target), extended; the source's three tensors have `batch` rows.

        Returns `tanh(W_c [context; s])` as `last_hidden_state` (batch * beams, target, state_width), and the attention
        as the one layer and head of `cross_attentions`.
        """
        config, memory = self.config, encoder_hidden_states
        mask = memory.new_ones(memory.shape[:2]) if encoder_attention_mask is None else encoder_attention_mask
        mask = mask.bool()
        ids = input_ids.unflatten(0, (memory.shape[0], -1))  # (batch, beams, target)
        past = cache if isinstance(cache, LstmCache) else self.new_cache(memory, mask, beams=ids.shape[1])

        inputs = self._dropout(self.embed_tokens(without_slots(ids, config)))
        matches = None
        if config.match_length:
            if source_ids is None:
                raise ValueError("match_length needs the source's ids. Pass input_ids, or the encoder's whole output.")
            matches = find_matches(ids, source_ids, mask, config.match_length, past.matches)
            inputs = torch.cat([inputs, matched_states(matches, memory)], dim=-1)
        states, state = self.lstm(inputs.flatten(0, 1).transpose(0, 1), past.state)
        states = states.transpose(0, 1).contiguous().unflatten(0, ids.shape[:2])

        bias = torch.where(mask, 0.0, -torch.inf)[:, None, None]
        if matches is not None:
            bias = bias + match_scores(matches, self.match_weights(states))
            matches = Matches(*(tensor[:, :, -1:] for tensor in matches))
        attention, coverage = self.attention(states, past.keys, bias, past.coverage)
        context = (attention.flatten(1, 2).to(memory.dtype) @ memory).unflatten(1, ids.shape[1:])
        output = self._dropout(self.combine(torch.cat([context, states], dim=-1)).tanh())
        return BaseModelOutputWithPastAndCrossAttentions(
            last_hidden_state=output.flatten(0, 1),
            cross_attentions=(attention.flatten(0, 1)[:, None],),
            cache=LstmCache(past.keys, state, coverage, matches, past.steps + ids.shape[2]) if use_cache else None,
        )

    def new_cache(self, memory: Tensor, mask: Tensor, beams: int) -> LstmCache:
        start = self.bridge(final_states(memory, mask, self.config)).repeat_interleave(beams, dim=0)
        hidden, cell = start[None].chunk(2, dim=-1)
        return LstmCache(self.attention.keys(memory), (hidden.tanh(), cell.contiguous()), None, None, steps=0)

    def _dropout(self, tensor: Tensor) -> Tensor:
        return functional.dropout(tensor, self.config.dropout, self.training)
