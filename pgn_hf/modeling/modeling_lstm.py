"""An LSTM encoder-decoder with attention: a model of its own, and the classic backbone of a pointer-generator."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Cache, GenerationMixin
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from .configuration_lstm import LstmSeq2SeqConfig
from .lstm_decoder import LstmDecoder
from .lstm_encoder import LstmEncoder, without_slots
from .lstm_layers import LstmAttention
from .shipping import SelfContainedModel

EMBEDDING_STD = 0.1


class LstmSeq2SeqForConditionalGeneration(SelfContainedModel, GenerationMixin):
    """Sequence to sequence with attention: `softmax(W_s · tanh(W_c [context; s]))`. `add_copy_head` lets it copy."""

    config: LstmSeq2SeqConfig
    _no_split_modules = ["LstmEncoder", "LstmDecoder"]
    _tied_weights_keys = {
        "decoder.embed_tokens.weight": "encoder.embed_tokens.weight",
        "lm_head.weight": "encoder.embed_tokens.weight",
    }

    def __init__(self, config: LstmSeq2SeqConfig) -> None:
        super().__init__(config)
        self.encoder = LstmEncoder(config)
        self.decoder = LstmDecoder(config)
        self.lm_head = nn.Linear(config.state_width, config.vocab_size)
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding) or module is getattr(self.encoder, "embed_repeats", None):
            init.normal_(module.weight, std=EMBEDDING_STD)
        elif isinstance(module, nn.Linear):
            init.uniform_(module.weight, -(module.in_features**-0.5), module.in_features**-0.5)
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, nn.LSTM):
            init.xavier_uniform_(module.weight_ih_l0)
            init.uniform_(module.weight_hh_l0, -(module.hidden_size**-0.5), module.hidden_size**-0.5)
            init.zeros_(module.bias_hh_l0)
            # The second of the four gates is the forget gate, which starts open.
            init.copy_(module.bias_ih_l0, torch.tensor([0.0, 1.0, 0.0, 0.0]).repeat_interleave(module.hidden_size))
        elif isinstance(module, LstmAttention):
            init.zeros_(module.coverage_vector)
            if module.has_tanh:
                init.normal_(module.v, std=len(module.v) ** -0.5)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.embed_tokens

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.encoder.embed_tokens = value
        if not self.config.tie_word_embeddings:
            # `resize_token_embeddings` knows of only one input embedding, and the decoder must keep its own vectors.
            value = self._get_resized_embeddings(self.decoder.embed_tokens, len(value.weight), mean_resizing=False)
        self.decoder.embed_tokens = value

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        shifted = functional.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == -100, self.config.pad_token_id)

    def _expand_inputs_for_generation(
        self, input_ids: Tensor, expand_size: int = 1, is_encoder_decoder: bool = True, **model_kwargs: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """Repeat only the decoder's ids for beams. It reads one row per source, so the source's tensors are shared."""
        return input_ids.repeat_interleave(expand_size, dim=0), model_kwargs

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: BaseModelOutput | None = None,
        cache: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> Seq2SeqLMOutput:
        """Score the next token at each target position. Targets are padded on the right, so they need no mask."""
        if decoder_input_ids is None:
            if labels is None:
                raise ValueError("The decoder has no input. Pass labels or decoder_input_ids, or call generate.")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        if encoder_outputs is None:
            encoder_outputs = self.encoder(input_ids, attention_mask)
        decoded = self.decoder(
            decoder_input_ids,
            encoder_hidden_states=encoder_outputs[0],
            encoder_attention_mask=attention_mask,
            source_ids=getattr(encoder_outputs, "source_ids", input_ids),
            cache=cache,
            use_cache=self.config.use_cache and labels is None if use_cache is None else use_cache,
        )
        logits = self.lm_head(decoded.last_hidden_state)
        loss = None
        if labels is not None:
            gold = without_slots(labels, self.config).flatten()
            loss = functional.cross_entropy(logits.flatten(0, 1).float(), gold, reduction="sum")
            loss = loss / ((gold != -100).sum().clamp(min=1) if num_items_in_batch is None else num_items_in_batch)
        return Seq2SeqLMOutput(
            loss=loss,
            logits=logits,
            cache=decoded.cache,
            cross_attentions=decoded.cross_attentions,
            encoder_last_hidden_state=encoder_outputs[0],
        )
