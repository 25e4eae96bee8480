"""An encoder-decoder with a copy head."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, PreTrainedModel
from transformers.modeling_outputs import Seq2SeqLMOutput
from transformers.utils import can_return_tuple

from .architecture import Architecture, Decoded, TappedArchitecture
from .backbones import architecture_of, build_backbone, embeddable
from .chunked_loss import can_chunk, chunked_loss
from .configuration_pointer_generator import BARE_SETTINGS, PointerGeneratorConfig
from .copy_head import CopyHead
from .copy_math import Sharing, coverage_loss, forced_gate, gold_log_probs, gold_routes, log_mixture
from .decoding import DecodingState, check_target_length
from .generation_pointer_generator import PointerGenerationMixin, adopt_generation_config
from .placement import adopt_placement, finish_placement, input_device
from .shipping import SelfContainedModel
from .source_encoder import SourceEncoder, SourceEncoding


@dataclass
class PointerGeneratorOutput(Seq2SeqLMOutput):
    """`logits` are log-probabilities over the extended vocabulary.

    `p_gen` is (batch, target, 1) and `pointer` is (batch, target, source). `coverage_loss` is not yet weighted.
    """

    p_gen: Tensor | None = None
    pointer: Tensor | None = None
    coverage_loss: Tensor | None = None


class PointerGeneratorForConditionalGeneration(SelfContainedModel, PointerGenerationMixin):
    """Mixes what a backbone generates with what it can copy from the source. `add_copy_head` builds one."""

    config_class = PointerGeneratorConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["CopyHead"]

    def __init__(self, config: PointerGeneratorConfig, backbone: PreTrainedModel | None = None) -> None:
        config.check()
        super().__init__(config)
        self.sizes = self.architecture.sizes(config.backbone_config)
        self.backbone = backbone or build_backbone(config.backbone_config)
        self.architecture.set_attention(self.backbone)
        self.copy_head = CopyHead(config)
        if backbone is not None:
            adopt_placement(self)
        self.generation_config = adopt_generation_config(self.backbone.generation_config)
        self.post_init()
        # Marian leaves its positions out as fixed, but once loaded they train, and offloading reads them from the file.
        self._keys_to_ignore_on_save: set[str] = set()
        # When it splits a model's child, `device_map="auto"` gives that child's own buffers no place.
        self._no_placement_params = [name for name, _ in self.backbone.named_buffers("backbone", recurse=False)] or None

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.config.backbone_config)

    @property
    def device(self) -> torch.device:
        return input_device(self)

    @property
    def sharing(self) -> Sharing | None:
        config = self.config
        return Sharing(config.unk_token_id, config.first_oov_id, config.share_threshold) if config.share_unk else None

    def init_weights(self) -> None:
        """Only the head is new: the backbone arrives initialised and tied."""
        self.copy_head.reset_parameters()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, CopyHead):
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

    def get_encoder(self, modality: str | None = None) -> SourceEncoder:
        return SourceEncoder(self)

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

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        return self.architecture.shift_labels(self.backbone, labels)

    def backbone_ids(self, ids: Tensor) -> Tensor:
        if self.architecture.is_recurrent:
            return ids
        return embeddable(ids, self.sizes.vocab, self.config.unk_token_id)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: SourceEncoding | None = None,
        cache: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        force_p_gen: float | None = None,
        return_logits: bool = False,
        num_items_in_batch: Tensor | int | None = None,
        decoding_state: DecodingState | None = None,
        global_attention_mask: Tensor | None = None,
        output_router_logits: bool | None = None,
        **kwargs: Any,
    ) -> PointerGeneratorOutput:
        """All ids are extended ids. In training mode with labels, `logits` is None unless `return_logits` is set.

        `force_p_gen` replaces the gate with a constant from 0 to 1. `source_oovs` and `token_type_ids` pass unread.
        LED's `global_attention_mask` and a mixture of experts' `output_router_logits` go to the backbone.
        """
        config = self.config
        cache = kwargs.get("past_key_values", cache)
        extras: dict[str, Any] = {"output_attentions": output_attentions, "output_hidden_states": output_hidden_states}
        if encoder_outputs is None and input_ids is not None:
            of_encoder = {"global_attention_mask": global_attention_mask, "output_router_logits": output_router_logits}
            encoder_outputs = self.get_encoder()(input_ids, attention_mask, **extras, **of_encoder)
        if encoder_outputs is None or encoder_outputs.get("source_ids") is None:
            raise ValueError("Copying needs the source's ids. Pass input_ids, or the output of model.get_encoder().")
        if decoder_input_ids is None:
            if labels is None:
                raise ValueError("Pass labels or decoder_input_ids. To write an output, call model.generate.")
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        self._check_target(decoder_input_ids, cache, labels)

        source_ids, encoder_states = encoder_outputs["source_ids"], encoder_outputs["last_hidden_state"]
        lengths = torch.arange(decoder_input_ids.shape[1], device=decoder_input_ids.device) + 1
        lengths = lengths if cache is None else lengths + cache.get_seq_length()
        if labels is not None and (router_logits := encoder_outputs.get("router_logits")) is not None:
            extras |= {
                "router_logits": router_logits,
                "output_router_logits": True,
                "labels": self.backbone_ids(labels),
            }
        state = decoding_state or DecodingState(len(source_ids), force_p_gen)
        shares_source = self.architecture.beams_share_source and (cache is None or not cache.is_compileable)
        beams = len(source_ids) // state.sources if shares_source and decoding_state else 1
        decoded = self.architecture.decode(
            self.backbone,
            config.pointer_layers,
            input_ids=self.backbone_ids(decoder_input_ids),
            attention_mask=decoder_attention_mask,
            source_ids=source_ids[::beams],
            encoder_hidden_states=encoder_states[::beams],
            encoder_attention_mask=None if attention_mask is None else attention_mask[::beams],
            cache=cache,
            use_cache=labels is None and not self.training if use_cache is None else use_cache,
            **extras,
        )
        p_gen, pointer = self.copy_head(
            decoded.states, decoded.attentions, encoder_states[::beams], encoder_outputs["pointer_mask"], state.memo
        )
        # Under a device map, each part leaves its result where it ran.
        p_gen, pointer = forced_gate(p_gen.to(source_ids.device), self._gate(state)), pointer.to(source_ids.device)
        state.source_ids, state.pointer = source_ids, pointer

        wants_logits = labels is None or return_logits or not self.training
        log_vocab = None
        if wants_logits or decoded.logits is not None or not can_chunk(self.get_output_embeddings()):
            log_vocab = self._log_vocab(decoded, state).to(source_ids.device)
        loss = coverage = mixture = None
        if labels is not None:
            labels = labels.to(source_ids.device)
            scored = labels != -100
            share = scored / (scored.sum().clamp(min=1) if num_items_in_batch is None else num_items_in_batch)
            routes = gold_routes(
                p_gen, pointer, source_ids, labels, self.sizes.vocab, config.unk_token_id, self.sharing
            )
            if log_vocab is None:
                assert isinstance(self.architecture, TappedArchitecture)  # Any other has given its logits.
                loss = chunked_loss(*self.architecture.output_terms(self.backbone, decoded.states), routes, share)
            else:
                loss = -(gold_log_probs(log_vocab, routes).where(scored, 0) * share).sum()
            coverage = (coverage_loss(pointer) * share).sum()
            if config.coverage_weight:
                loss = loss + config.coverage_weight * coverage
            if decoded.router_loss is not None:
                loss = loss + decoded.router_loss.to(loss.device) * share.sum()
        if wants_logits and log_vocab is not None:
            mixture = self.mix(log_vocab, p_gen, pointer, source_ids, lengths, state)

        return PointerGeneratorOutput(
            loss=loss,
            logits=mixture,
            cache=decoded.output.get("cache"),
            decoder_hidden_states=decoded.output.get("hidden_states") if output_hidden_states else None,
            decoder_attentions=decoded.output.get("attentions") if output_attentions else None,
            cross_attentions=decoded.output.get("cross_attentions") if output_attentions else None,
            encoder_last_hidden_state=encoder_states,
            encoder_hidden_states=encoder_outputs.get("hidden_states"),
            encoder_attentions=encoder_outputs.get("attentions"),
            p_gen=p_gen,
            pointer=pointer,
            coverage_loss=coverage,
        )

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

    def _check_target(self, decoder_input_ids: Tensor, cache: Cache | None, labels: Tensor | None) -> None:
        if (limit := self.sizes.target_positions) is not None:
            check_target_length(decoder_input_ids.shape[1] + (0 if cache is None else cache.get_seq_length()), limit)
        if labels is None and self.training and torch.is_grad_enabled() and self.config.coverage_weight:
            raise ValueError(
                f"coverage_weight is {self.config.coverage_weight}, but a training step without labels skips the "
                "coverage loss. Trainer removes them for label smoothing: "
                "set label_smoothing_factor or coverage_weight to 0."
            )
