"""The settings of a backbone with a copy head."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .architecture import Architecture, Sizes
from .backbones import REGISTERED, architecture_of, read_backbone_config
from .copy_math import P_GEN_MARGIN
from .format_version import FORMAT_VERSION, check_format_version

BARE_SETTINGS = ("no_copy", "prefix", "max_source_length", "max_target_length", "record_schema", "record_threshold")
"""What a checkpoint without a head keeps in its backbone's config."""
_UNSET: Any = None


class PointerGeneratorConfig(PreTrainedConfig):
    """`add_copy_head` builds this from a backbone and its tokenizer.

    Args:
        backbone_config: The wrapped model's config.
        first_oov_id: The extended id of slot 0. By default, the backbone's output width.
        max_oovs: How many slots a source may use.
        unk_token_id: What the backbone reads in place of a slot.
        unpointable_ids: Start tokens and language tags, which the pointer skips.
        vocabulary_hash: Tells this model's tokenizer from any other.
        share_unk: Hand the backbone's `<unk>` to the slots. On by default, except in the LSTM.
        share_threshold: The pointer's weight on the slots above which `<unk>` is handed over.
        coverage_weight: The weight of the coverage loss.
        pointer_layers: The decoder layers whose cross-attention makes the pointer. By default, the upper half.
        alignment_heads: The [layer, head] pairs that `align` reads. It chooses them when it first needs them.
        alignment_weights_hash: Tells the weights that they were chosen for. With None, they are never chosen again.
        gate_start: `p_gen` of a fresh head.
        gate_gain, mix_gain: Constant factors on the gate's and the heads' logits.
        prefix: What the pipeline and the command put before each source.
        max_source_length, max_target_length: Where the pipeline and the command cut text, in tokens.
        record_schema: The JSON Schema that the model was trained to fill. It is text, since saving sorts a dict's keys.
        record_threshold: The score below which a value of such a record is dropped.
        no_copy: Fix the gate at 1, so that the model is its bare backbone, and is saved as that.
    """

    model_type = "pointer-generator"
    sub_configs_defaults = {"backbone_config": SubConfigSpec(AutoConfig, model_type="t5", optional=True)}
    has_no_defaults_at_init = True
    keys_to_ignore_at_inference = [
        "cache",
        "p_gen",
        "pointer",
        "coverage_loss",
        "encoder_last_hidden_state",
    ]

    backbone_config: Any = None
    first_oov_id: int = _UNSET
    max_oovs: int = 512
    unk_token_id: int = _UNSET
    unpointable_ids: list[int] = _UNSET
    vocabulary_hash: str | None = None
    share_unk: bool = _UNSET
    share_threshold: float = 0.12
    coverage_weight: float = 0.0
    pointer_layers: list[int] = _UNSET
    alignment_heads: list[list[int]] | None = None
    alignment_weights_hash: str | None = None
    gate_start: float = _UNSET
    gate_gain: float = _UNSET
    mix_gain: float = 300.0
    prefix: str = ""
    max_source_length: int | None = None
    max_target_length: int | None = None
    record_schema: str | None = None
    record_threshold: float | None = None
    no_copy: bool = False
    format_version: int = FORMAT_VERSION
    is_encoder_decoder: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, "model")
        if self.backbone_config is None:
            raise ValueError(
                "This config has no backbone_config. To put a head on a stock model, call pgn_hf.add_copy_head(name)."
            )
        if isinstance(self.backbone_config, dict):
            self.backbone_config = read_backbone_config(self.backbone_config)
        backbone = self.backbone_config
        if backbone.model_type in REGISTERED:
            kwargs["backbone_is_registered"] = True
        elif kwargs.get("backbone_is_registered"):
            raise ValueError(
                f"This checkpoint was made after pgn_hf.register_backbone({backbone.model_type!r}, ...). "
                "Make the same call before loading it, and leave out trust_remote_code."
            )
        sizes = self.sizes
        defaults = dict(
            self.architecture.head_defaults,
            first_oov_id=sizes.vocab,
            unk_token_id=getattr(backbone, "unk_token_id", None),
            unpointable_ids=[],
            pointer_layers=list(range(sizes.layers // 2, sizes.layers)),
        )
        for key, value in defaults.items():
            if getattr(self, key) is None:
                setattr(self, key, value)
        for key in ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"):
            kwargs.setdefault(key, getattr(backbone, key, None))
        kwargs["vocab_size"] = self.first_oov_id + self.max_oovs
        super().__post_init__(**kwargs)
        self.check()

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.backbone_config)

    @property
    def sizes(self) -> Sizes:
        return self.architecture.sizes(self.backbone_config)

    def check(self) -> None:
        """Refuse settings that can't work. `from_pretrained` can change them, so the model asks again."""
        for key, (holds, rule) in self._rules().items():
            if not holds:
                raise ValueError(f"{key} is {getattr(self, key)!r}, but must be {rule}.")
        self.vocab_size = self.first_oov_id + self.max_oovs

    def _rules(self) -> dict[str, tuple[bool, str]]:
        sizes = self.sizes
        layers = self.pointer_layers if isinstance(self.pointer_layers, list | tuple) else []
        heads = [[layer, head] for layer in range(sizes.layers) for head in range(sizes.heads)]
        rules = {
            "first_oov_id": (self.first_oov_id >= sizes.vocab, f"at least the backbone's {sizes.vocab} tokens"),
            "prefix": (isinstance(self.prefix, str), "a string"),
            "max_oovs": (self.max_oovs >= 0, "0 or more"),
            "no_copy": (not (self.no_copy and self.max_oovs), "False, unless max_oovs is 0"),
            "unk_token_id": (self.unk_token_id in range(sizes.vocab), "the id of the tokenizer's unknown token"),
            "share_threshold": (0 <= self.share_threshold <= 1, "from 0 to 1"),
            "coverage_weight": (self.coverage_weight >= 0, "0 or more"),
            "gate_start": (P_GEN_MARGIN < self.gate_start < 1 - P_GEN_MARGIN, "between 0.001 and 0.999"),
            "gate_gain": (self.gate_gain > 0, "above 0"),
            "pointer_layers": (
                0 < len(layers) == len(set(layers) & set(range(sizes.layers))),
                f"a list of different decoder layers, from 0 to {sizes.layers - 1}",
            ),
            "alignment_heads": (
                all(pair in heads for pair in self.alignment_heads or ()),
                f"a list of [layer, head] pairs, up to {heads[-1]}",
            ),
        }
        for key, limit in ("max_source_length", sizes.source_positions), ("max_target_length", sizes.target_positions):
            length = getattr(self, key)
            fits = length is None or 1 < length <= (limit or length)
            rules[key] = fits, "2 or more" + (f", and at most the backbone's {limit} positions" if limit else "")
        return rules

    def get_text_config(self, decoder: bool | None = None, encoder: bool | None = None) -> PreTrainedConfig:
        """The cache wants the backbone's decoder; everyone else wants the extended width."""
        if decoder and not encoder:
            return self.backbone_config.get_text_config(decoder=True)
        return self

    def to_dict(self) -> dict[str, Any]:
        settings = super().to_dict()
        _drop_paths(settings["backbone_config"])
        return settings


class PointerGeneratorCausalConfig(PointerGeneratorConfig):
    """Of a decoder-only backbone. Its tokenizer spells any text, so there are no slots.

    Args:
        pointer_heads: The [layer, head] pairs whose self-attention makes the pointer. `add_copy_head` chooses them.
    """

    model_type = "pointer-generator-causal"
    keys_to_ignore_at_inference = ["cache", "p_gen", "pointer", "aux_loss", "router_logits"]

    pointer_heads: list[list[int]] = _UNSET
    max_oovs: int = 0
    is_encoder_decoder: bool = False

    def _rules(self) -> dict[str, tuple[bool, str]]:
        sizes, rules = self.sizes, super()._rules()
        heads = [[layer, head] for layer in range(sizes.layers) for head in range(sizes.heads)]
        are_heads = bool(self.pointer_heads) and all(pair in heads for pair in self.pointer_heads)
        rules["pointer_heads"] = are_heads, f"a list of [layer, head] pairs, up to {heads[-1]}"
        rules["unk_token_id"] = True, ""
        unused = ("max_oovs", "share_unk", "coverage_weight", "alignment_heads")
        return rules | {key: (not getattr(self, key), "left out with a decoder-only model") for key in unused}


def _drop_paths(settings: dict[str, Any]) -> None:
    """A nested config remembers the folder that it came from, which must not travel with a checkpoint."""
    settings.pop("_name_or_path", None)
    for value in settings.values():
        if isinstance(value, dict):
            _drop_paths(value)
