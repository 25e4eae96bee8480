"""The LSTM encoder, and the embedding that both sides use."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_lstm import LstmSeq2SeqConfig
from .lstm_layers import LstmLayer
from .lstm_matching import count_repeats
from .source_encoder import SourceEncoding


def without_slots(ids: Tensor, config: LstmSeq2SeqConfig) -> Tensor:
    return ids.masked_fill(ids >= config.vocab_size, config.unk_token_id)


class LstmEncoder(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, config: LstmSeq2SeqConfig) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.embedding_size)
        if config.match_length:
            self.embed_repeats = nn.Linear(2 * config.match_length, config.embedding_size, bias=False)
        # One LSTM per direction: a bidirectional one needs packed rows, which rule out the CPU's fused kernel.
        self.directions = nn.ModuleList(
            LstmLayer(config.embedding_size, config.encoder_hidden_size) for _ in range(1 + config.bidirectional)
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any) -> SourceEncoding:
        """input_ids (batch, source), extended -> states (batch, source, encoder_width). Padding may be on any side."""
        config = self.config
        batch, source = input_ids.shape
        if source == 0:
            raise ValueError("input_ids has no tokens. Even an empty text needs the end token that the tokenizer adds.")
        ids = without_slots(input_ids, config)
        if self.training and config.word_dropout:
            ids = ids.masked_fill(torch.rand(ids.shape, device=ids.device) < config.word_dropout, config.unk_token_id)
        embedded = functional.dropout(self.embed_tokens(ids), config.dropout, self.training)
        mask = (torch.ones_like(ids) if attention_mask is None else attention_mask).bool()
        if config.match_length:
            repeats = count_repeats(input_ids, mask, config.match_length)
            embedded = embedded + self.embed_repeats(repeats.log1p().to(embedded.dtype))

        positions, rows = torch.arange(source, device=ids.device), torch.arange(batch, device=ids.device)[:, None]
        halves = []
        for lstm, rank in zip(self.directions, (positions, -positions), strict=False):
            # Each direction reads a row's tokens first and its padding last, so padding never reaches a token's state.
            order = torch.where(mask, rank, source).argsort(dim=1)
            read = embedded.flatten(0, 1).index_select(0, (rows * source + order).T.flatten()).view(source, batch, -1)
            states = lstm(read)[0].flatten(0, 1)
            halves.append(states.index_select(0, (order.argsort(dim=1) * batch + rows).flatten()))
        states = torch.cat(halves, dim=-1).view(batch, source, -1)
        if self.training and config.dropout:
            # One mask for all of a row's positions: drawing one for each would cost a good part of the LSTM's time.
            states = states * functional.dropout(torch.ones_like(states[:, :1]), config.dropout)
        # The ids travel with the states because `generate` hands the decoder nothing else of the source.
        return SourceEncoding(last_hidden_state=states, source_ids=input_ids)


def final_states(states: Tensor, mask: Tensor, config: LstmSeq2SeqConfig) -> Tensor:
    """Each direction's state after it has read the whole row: (batch, encoder_width)."""
    last = mask.cumsum(1).argmax(1, keepdim=True)
    ends = torch.cat([last, mask.int().argmax(1, keepdim=True)], dim=1) if config.bidirectional else last
    return states.gather(1, ends.repeat_interleave(config.encoder_hidden_size, dim=1)[:, None])[:, 0]
