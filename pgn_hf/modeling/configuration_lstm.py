"""The settings of the LSTM encoder-decoder."""

from typing import Any, ClassVar

from transformers import PreTrainedConfig

from .format_version import FORMAT_VERSION, check_format_version

ATTENTIONS = ("dot", "general", "additive", "concat")


class LstmSeq2SeqConfig(PreTrainedConfig):
    """Settings of `LstmSeq2SeqForConditionalGeneration`. The defaults are the textbook model.

    Args:
        vocab_size: The number of tokens. A larger id is a slot: it is embedded as `<unk>`, and matched as itself.
        embedding_size: The width of a token's vector.
        encoder_hidden_size: The width of the encoder, per direction.
        decoder_hidden_size: The width of the decoder.
        bidirectional: Read the source in both directions.
        attention: The score of encoder state h for decoder state s. "dot" is `h·s`, "general" is `(W h)·s`,
            "concat" is `v·tanh(W [h; s])`, and "additive" is `v·tanh(W_h h + W_s s + b)`.
        match_length: Tell the attention and the decoder where the last 1 to `match_length` tokens written stand in
            the source, so that a long copy keeps its place, and tell the encoder which runs of that length the
            source repeats. 0 is off.
        coverage: Tell the attention how much of it each position has had. The weight of that input starts at zero,
            so it can be switched on for a model that was trained without it.
        dropout: The rate on embeddings, on encoder states and before the output layer.
        word_dropout: The share of source tokens that are embedded as `<unk>` in training.
        tie_word_embeddings: Use one matrix for the encoder's and decoder's embeddings and the output layer.
    """

    model_type = "lstm-seq2seq"
    keys_to_ignore_at_inference = ["cache", "cross_attentions", "encoder_last_hidden_state"]
    # `generate` sizes its default cache by this, before the decoder swaps in its own.
    num_hidden_layers: ClassVar[int] = 1

    vocab_size: int = 50_000
    embedding_size: int = 128
    encoder_hidden_size: int = 256
    decoder_hidden_size: int = 512
    bidirectional: bool = True
    attention: str = "additive"
    match_length: int = 0
    coverage: bool = False
    dropout: float | int = 0.0
    word_dropout: float | int = 0.0
    tie_word_embeddings: bool = False
    pad_token_id: int = 0
    unk_token_id: int = 1
    bos_token_id: int | None = None
    decoder_start_token_id: int = 2
    eos_token_id: int = 3
    use_cache: bool = True
    format_version: int = FORMAT_VERSION
    is_encoder_decoder: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, "LSTM")
        if self.attention not in ATTENTIONS:
            raise ValueError(f"attention is {self.attention!r}. Choose one of: {', '.join(ATTENTIONS)}.")
        for name in ("vocab_size", "embedding_size", "encoder_hidden_size", "decoder_hidden_size"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} is {getattr(self, name)}. It must be at least 1.")
        if self.match_length < 0:
            raise ValueError(f"match_length is {self.match_length}. It must be 0 (off) or more.")
        for name in ("dropout", "word_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} is {getattr(self, name)}. It must be at least 0 and below 1.")
        if self.attention == "dot" and self.encoder_width != self.decoder_hidden_size:
            raise ValueError(
                f"Dot attention needs states of one width, but the encoder's are {self.encoder_width} wide and the "
                f"decoder's {self.decoder_hidden_size}. Set decoder_hidden_size to {self.encoder_width}, "
                "or choose general attention."
            )
        super().__post_init__(**kwargs)

    @property
    def encoder_width(self) -> int:
        """The width of an encoder state, with both directions."""
        return self.encoder_hidden_size * (2 if self.bidirectional else 1)

    @property
    def state_width(self) -> int:
        """The width of `tanh(W_c [context; s])`, which the output layer reads."""
        return self.embedding_size if self.tie_word_embeddings else self.decoder_hidden_size
