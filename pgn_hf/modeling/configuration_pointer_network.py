"""The settings of a Pointer Network."""

from typing import Any

from transformers import PreTrainedConfig

from .format_version import FORMAT_VERSION, check_format_version

END = 0
"""The end mark's position. Inputs count from 1. It also starts the decoder and pads its output."""


class PointerNetworkConfig(PreTrainedConfig):
    """Settings of `PointerNetworkModel`. The defaults are the model of Vinyals, Fortunato and Jaitly (2015).

    Args:
        input_size: The length of an input vector.
        hidden_size: The width of the LSTMs and the attention, or of the MLP that scores directions.
        num_hidden_layers: The depth of each LSTM, or of that MLP.
        pointer: "additive" is an LSTM encoder, an LSTM decoder and additive attention. "directions" scores a candidate
            by two unit vectors: from the last input pointed at to the candidate, and along the last move.
        constraint: "none" allows any sequence of positions. "unique" masks those that are used. "ring" does too,
            but offers the first again after three, and ends exactly on returning to it.
        normalize: Centre and scale each axis of each set to [-1, 1], in the precision of the input.
        direction_gain: The factor on the scores of "directions", which must grow large to tell close directions apart.
        max_set_size: The most vectors in a set. No weight depends on it.
    """

    model_type = "pointer-network"
    keys_to_ignore_at_inference = ["cache"]

    input_size: int = 2
    hidden_size: int = 256
    num_hidden_layers: int = 1
    pointer: str = "additive"
    constraint: str = "none"
    normalize: bool = False
    direction_gain: float = 100.0
    max_set_size: int = 1000
    format_version: int = FORMAT_VERSION
    is_encoder_decoder: bool = True
    decoder_start_token_id: int = END
    eos_token_id: int = END
    pad_token_id: int = END

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, "Pointer Network")
        for name, choices in {"pointer": ("additive", "directions"), "constraint": ("none", "unique", "ring")}.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is {getattr(self, name)!r}. Choose one of: {', '.join(choices)}.")
        for name in ("input_size", "hidden_size", "num_hidden_layers", "max_set_size"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} is {getattr(self, name)}. It must be at least 1.")
        super().__post_init__(**kwargs)

    @property
    def vocab_size(self) -> int:
        """The width of the scores inside `generate`, whose beam search needs a fixed one."""
        return 1 + self.max_set_size
