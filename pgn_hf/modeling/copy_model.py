"""A backbone and its copy head: all that doesn't depend on how the backbone reads the source."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel

from .architecture import Architecture, Decoded, TappedArchitecture
from .backbones import build_backbone, embeddable
from .chunked_loss import can_chunk, chunked_loss
from .configuration_pointer_generator import BARE_SETTINGS, PointerGeneratorConfig
from .copy_head import CopyHead
from .copy_math import Routes, Sharing, coverage_loss, forced_gate, gold_log_probs, gold_routes, log_mixture
from .decoding import DecodingState
from .generation_settings import keep_savable
from .placement import adopt_placement, finish_placement, input_device, values_of
from .shipping import SelfContainedModel


class PointerSource(NamedTuple):
    """What the pointer ranges over. `states` and `mask` are as `CopyHead` takes them."""

    ids: Tensor
    states: Tensor
    mask: Tensor


class CopyModel(SelfContainedModel):
    """A subclass's `forward` runs the backbone, and hands its states and attention weights to `run_head`."""

    config_class = PointerGeneratorConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["CopyHead", "CausalCopyHead"]
    head_class: ClassVar[Any] = CopyHead

    def __init__(self, config: PointerGeneratorConfig, backbone: PreTrainedModel | None = None) -> None:
        config.check()
        super().__init__(config)
        self.sizes = config.sizes
        self.backbone = backbone or build_backbone(config.backbone_config)
        self.architecture.set_attention(self.backbone)
        self.copy_head = self.head_class(config)
        if backbone is not None:
            adopt_placement(self)
        self.generation_config = _adopt_generation_config(self.backbone.generation_config)
        self.post_init()
        # Marian leaves its positions out as fixed, but once loaded they train, and offloading reads them from the file.
        self._keys_to_ignore_on_save: set[str] = set()
        # When it splits a model's child, `device_map="auto"` gives that child's own buffers no place.
        self._no_placement_params = [name for name, _ in self.backbone.named_buffers("backbone", recurse=False)] or None

    @property
    def architecture(self) -> Architecture:
        return self.config.architecture

    @property
    def device(self) -> torch.device:
        return input_device(self)

    @property
    def sharing(self) -> Sharing | None:
        config = self.config
        return Sharing(config.unk_token_id, config.first_oov_id, config.share_threshold) if config.share_unk else None

    @property
    def head_is_untrained(self) -> bool:
        # Only the weights tell whichever way a head arrives. peft keeps its trained copy beside the original.
        gates = (each for each in self.copy_head.named_parameters() if each[0].endswith("gate_weight"))
        return not any(values_of(self.copy_head, *gate).any() for gate in gates)

    def init_weights(self) -> None:
        """Only the head is new: the backbone arrives initialised and tied."""
        self.copy_head.reset_parameters()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, self.head_class):
            module.reset_parameters()

    def tie_weights(self, missing_keys: set[str] | None = None, recompute_mapping: bool = False) -> None:
        """Tie what the backbone had tied when it was loaded. flan-t5's config claims a tie that would ruin it."""
        super().tie_weights(missing_keys, recompute_mapping=False)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(*args, **kwargs)
        if hasattr(model := loaded[0] if kwargs.get("output_loading_info") else loaded, "hf_device_map"):
            finish_placement(model)
        return loaded

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        if not self.config.no_copy:
            return super().save_pretrained(*args, **kwargs)
        return self.bare_backbone().save_pretrained(*args, **kwargs | {"state_dict": None})

    def bare_backbone(self) -> PreTrainedModel:
        """The backbone of a `no_copy` model, with the settings that its checkpoint keeps."""
        backbone = self.backbone
        backbone.config.update({name: getattr(self.config, name) for name in BARE_SETTINGS})
        backbone.generation_config, backbone._keys_to_ignore_on_save = self.generation_config, set()
        return backbone

    def get_decoder(self) -> nn.Module:
        return self.backbone.get_decoder()

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    def get_output_embeddings(self) -> nn.Module:
        return self.backbone.get_output_embeddings()

    def resize_token_embeddings(self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any) -> nn.Module:
        """Scripts call this with `len(tokenizer)` whether or not they added tokens, so that much is let through."""
        if new_num_tokens is not None and new_num_tokens > self.config.first_oov_id:
            raise ValueError(
                f"{new_num_tokens} tokens would move first_oov_id ({self.config.first_oov_id}). "
                "Add tokens and resize the backbone's embeddings before add_copy_head."
            )
        return self.get_input_embeddings()

    def backbone_ids(self, ids: Tensor) -> Tensor:
        if self.architecture.is_recurrent:
            return ids
        return embeddable(ids, self.sizes.vocab, self.config.unk_token_id)

    def run_head(
        self,
        decoded: Decoded,
        source: PointerSource,
        lengths: Tensor,
        state: DecodingState,
        labels: Tensor | None = None,
        return_logits: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> dict[str, Any]:
        """The fields that the head adds to a pass of the decoder. `labels` has what each step is to write."""
        device = source.ids.device
        p_gen, pointer = self.copy_head(decoded.states, decoded.attentions, source.states, source.mask, state.memo)
        # Under a device map, each part leaves its result where it ran.
        p_gen, pointer = forced_gate(p_gen.to(device), self._gate(state)), pointer.to(device)
        state.source_ids, state.pointer = source.ids, pointer
        fields = {"p_gen": p_gen, "pointer": pointer}

        wants_logits = labels is None or return_logits or not self.training
        log_vocab = None
        if wants_logits or decoded.logits is not None or not can_chunk(self.get_output_embeddings()):
            log_vocab = self._log_vocab(decoded, state).to(device)
        if labels is not None:
            labels = labels.to(device)
            scored = labels != -100
            share = scored / (scored.sum().clamp(min=1) if num_items_in_batch is None else num_items_in_batch)
            unk_id = self.config.unk_token_id
            routes = gold_routes(p_gen, pointer, source.ids, labels, self.sizes.vocab, unk_id, self.sharing)
            fields["coverage_loss"] = (coverage_loss(pointer) * share).sum()
            fields["loss"] = self._loss(decoded, log_vocab, routes, share, fields["coverage_loss"])
        elif self.training and torch.is_grad_enabled() and self.config.coverage_weight:
            raise ValueError(
                f"coverage_weight is {self.config.coverage_weight}, but a training step without labels skips the "
                "coverage loss. Trainer removes them for label smoothing: "
                "set label_smoothing_factor or coverage_weight to 0."
            )
        if wants_logits and log_vocab is not None:
            fields["logits"] = self.mix(log_vocab, p_gen, pointer, source.ids, lengths, state)
        return fields

    def mix(
        self,
        log_vocab: Tensor,
        p_gen: Tensor,
        pointer: Tensor,
        source_ids: Tensor,
        lengths: Tensor,
        state: DecodingState,
        out: Tensor | None = None,
    ) -> Tensor:
        """`log_mixture`, under the model's and the call's settings. `lengths` (target,) counts each step's ids."""
        gate, width = self._gate(state), self.config.vocab_size
        log_kept = None if state.bans is None else state.bans.log_kept(log_vocab, lengths)
        p_gen, exact = forced_gate(p_gen, gate), gate is not None
        return log_mixture(log_vocab, p_gen, pointer, source_ids, width, self.sharing, exact, log_kept, out)

    def _gate(self, state: DecodingState) -> float | None:
        return 1.0 if self.config.no_copy else state.force_p_gen

    def _log_vocab(self, decoded: Decoded, state: DecodingState) -> Tensor:
        logits = self.architecture.logits(self.backbone, decoded)
        if state.keeps_logits:
            return logits.float()
        is_shared = decoded.logits is not None or self.get_output_embeddings()._forward_hooks
        if torch.is_grad_enabled() or torch.compiler.is_compiling() or is_shared:
            return logits.log_softmax(-1, dtype=torch.float32)
        # Nobody else holds the logits, and the fresh pages of a second tensor this wide cost more than the softmax.
        logits = logits.float()
        return torch.log_softmax(logits, -1, out=logits)

    def _loss(
        self, decoded: Decoded, log_vocab: Tensor | None, routes: Routes, share: Tensor, coverage: Tensor
    ) -> Tensor:
        """`share` (batch, target) is each label's weight in the mean."""
        if log_vocab is None:
            assert isinstance(self.architecture, TappedArchitecture)  # Any other has given its logits.
            loss = chunked_loss(*self.architecture.output_terms(self.backbone, decoded.states), routes, share)
        else:
            loss = -(gold_log_probs(log_vocab, routes).where(share != 0, 0) * share).sum()
        if self.config.coverage_weight:
            loss = loss + self.config.coverage_weight * coverage
        if decoded.router_loss is not None:
            loss = loss + decoded.router_loss.to(loss.device) * share.sum()
        return loss


def _adopt_generation_config(backbone_config: GenerationConfig) -> GenerationConfig:
    """The backbone's decoding defaults, without the mark that would make loading drop ours."""
    settings = backbone_config.to_dict()
    settings.pop("_from_model_config", None)
    return keep_savable(GenerationConfig(**settings))
