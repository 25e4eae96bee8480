"""A decoder-only model with a copy head."""

import copy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache, GenerationConfig, GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.masking_utils import create_masks_for_generate
from transformers.modeling_outputs import MoeCausalLMOutputWithPast
from transformers.utils import can_return_tuple

from .causal_head import CausalCopyHead
from .configuration_pointer_generator import PointerGeneratorCausalConfig
from .copy_math import forced_gate, gold_log_probs, gold_routes, log_mixture, taught_log_probs
from .copy_model import CopyModel
from .generation_settings import settings_of
from .self_attention import HeadTap, TokenLayer, set_tapped_attention

_STEPS_AT_ONCE = 128
"""The heads' attention weights are held for so many steps, never for a whole prompt."""
ALIGNING_HEADS = 4
"""The best few of the pointer's heads find a word's origin better than all of them do."""
_NO_UNK = -1


@dataclass
class PointerGeneratorCausalOutput(MoeCausalLMOutputWithPast):
    """`logits` are log-probabilities. `p_gen` is (batch, steps, 1), and `pointer` is (batch, steps, positions)."""

    p_gen: Tensor | None = None
    pointer: Tensor | None = None


@dataclass
class ReplyState:
    """Belongs to one call of `generate`, so that calls on the same model can't disturb each other."""

    attention: Tensor = field(init=False)
    """The mean attention weights of the pointer's best heads in the last pass: (rows, steps, positions)."""


class PointerGeneratorForCausalLM(CopyModel, GenerationMixin):
    """Mixes what a backbone generates with what it can copy from earlier positions. `add_copy_head` builds one."""

    config_class = PointerGeneratorCausalConfig
    head_class = CausalCopyHead
    auto_classes = ("AutoModel", "AutoModelForCausalLM")

    def __init__(self, config: PointerGeneratorCausalConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config, backbone)
        self.loss_type = "ForCausalLM"  # Or Trainer would count each row's first label, which no step predicts.

    def _get_name(self) -> str:
        """Trainer's label smoothing shifts the labels only for names that it knows. Unshifted, they teach an echo."""
        return self.backbone._get_name()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        source_mask: Tensor | None = None,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        force_p_gen: float | None = None,
        return_logits: bool = False,
        num_items_in_batch: Tensor | int | None = None,
        reply_state: ReplyState | None = None,
        **kwargs: Any,
    ) -> PointerGeneratorCausalOutput:
        """`source_mask` (batch, positions) is 1 where the pointer may rest. Positions past its end count as 0.

        In training mode with labels, only the steps that have a label are worked out, and `logits` is None, unless
        `return_logits` is set. `force_p_gen` replaces the gate with a constant from 0 to 1.
        """
        if input_ids is None or inputs_embeds is not None:
            raise ValueError("Copying needs the prompt's ids. Pass input_ids, and no inputs_embeds.")
        cache = kwargs.pop("past_key_values", cache)
        targets = kwargs.pop("shift_labels", None if labels is None else F.pad(labels[:, 1:], (0, 1), value=-100))
        wants_logits = targets is None or return_logits or not self.training
        steps = _kept_steps(input_ids, logits_to_keep) if wants_logits else _labelled_steps(targets)
        tap = HeadTap(self.config.pointer_heads, steps, input_ids.shape[1], cache)
        if use_cache is None and cache is None and (targets is not None or self.training):
            use_cache = False  # With a cache, rows that are packed into one would see each other.
        output = self.backbone(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            cache=cache,
            use_cache=use_cache,
            output_hidden_states=output_hidden_states or [-1],
            logits_to_keep=logits_to_keep if wants_logits else steps,
            head_tap=tap,
            **kwargs | {"return_dict": True},
        )
        ids, starts = input_ids, _starts(input_ids, attention_mask, position_ids, tap.past)
        if output.get("cache") is not None:
            ids, starts = TokenLayer.extended(output.cache, tap.past, ids, starts)
        states = output.hidden_states[-1].to(ids.device)
        # A backbone may have dropped the first positions, which get no logits.
        states = states.take_along_dim(steps[..., None] - (input_ids.shape[1] - states.shape[1]), 1)
        p_gen, pointer, attention = self._point(tap, states, starts, source_mask, reply_state is not None)
        gate = self.fixed_gate(force_p_gen, has_loss=targets is not None)
        p_gen = forced_gate(p_gen, gate).where(pointer.any(-1, keepdim=True), 1)

        logits, loss = output.logits.to(ids.device), None
        if targets is not None:
            targets = targets.to(ids.device).gather(1, steps)
            routes = gold_routes(p_gen, pointer, ids, targets, logits.shape[-1], _NO_UNK)
            scored = targets != -100
            count = scored.sum().clamp(min=1) if num_items_in_batch is None else num_items_in_batch
            log_vocab = logits.log_softmax(-1, dtype=torch.float32)
            if self.training and source_mask is not None and gate is None:
                copyable = (ids[:, None] == targets[..., None]) & (pointer > 0)
                log_probs = taught_log_probs(log_vocab, routes, copyable.sum(-1) == 1)
            else:
                log_probs = gold_log_probs(log_vocab, routes)
            loss = -log_probs.where(scored, 0).sum() / count
            if output.get("aux_loss") is not None:
                loss = (
                    loss + self.backbone.router_aux_loss_coef * output.aux_loss.to(loss.device) * scored.sum() / count
                )
        if reply_state is not None:
            reply_state.attention = attention
        return PointerGeneratorCausalOutput(
            loss=loss,
            aux_loss=output.get("aux_loss"),
            logits=mixed_scores(logits, p_gen, pointer, ids, gate, reply_state is not None) if wants_logits else None,
            cache=output.get("cache"),
            hidden_states=output.hidden_states if output_hidden_states else None,
            attentions=output.get("attentions"),
            router_logits=output.get("router_logits"),
            p_gen=p_gen,
            pointer=pointer,
        )

    def generate(
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """Transformers' `generate`. It also takes `source_mask`, and `force_p_gen`, which may stand in the config."""
        settings = settings_of(self, kwargs | {"generation_config": generation_config})
        for name in "assistant_model", "assistant_early_exit":
            if settings[name] is not None:
                raise ValueError(f"A copy head can't take {name}. To draft, pass prompt_lookup_num_tokens.")
        kwargs["force_p_gen"] = self.fixed_gate(settings["force_p_gen"])
        if generation_config is None:
            kwargs["disable_compile"] = True
        else:  # Transformers warns of settings that stand beside a config.
            generation_config = copy.copy(generation_config)
            generation_config.disable_compile = True
        kwargs.setdefault("reply_state", ReplyState())
        return super().generate(inputs, generation_config, *args, **kwargs)

    def set_attn_implementation(self, *args: Any, **kwargs: Any) -> None:
        super().set_attn_implementation(*args, **kwargs)
        set_tapped_attention(self.backbone)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Module:
        embeddings = self.backbone.resize_token_embeddings(*args, **kwargs)
        self.sizes = self.config.sizes
        self.config.first_oov_id = self.config.vocab_size = self.sizes.vocab
        return embeddings

    def create_masks_for_generate(self, config: PreTrainedConfig, **inputs: Any) -> Any:
        """A static cache's masks, in the form that the backbone's attention takes."""
        return create_masks_for_generate(self.backbone.config, **inputs)

    def _point(
        self, tap: HeadTap, states: Tensor, starts: Tensor, source_mask: Tensor | None, keeps_attention: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`p_gen`, the pointer, and the heads' mean attention weights if they are asked for."""
        (batch, steps, _), positions = states.shape, starts.shape[1]
        in_source = torch.ones_like(starts)
        if source_mask is not None:
            in_source = F.pad(source_mask.to(starts), (0, positions - source_mask.shape[1]))
        p_gen, pointer = (states.new_empty(batch, steps, width, dtype=torch.float32) for width in (1, positions))
        means = []
        for first in range(0, steps, _STEPS_AT_ONCE):
            part = slice(first, first + _STEPS_AT_ONCE)
            weights, seen = tap.weights(part)
            # A text's first position soaks up idle attention.
            weights = weights * (in_source & ~starts)[:, None, None]
            p_gen[:, part], pointer[:, part] = self.copy_head(states[:, part], weights, seen & in_source[:, None])
            means.append(weights[:, :ALIGNING_HEADS].mean(1) if keeps_attention else p_gen[:, part, :0])
        return p_gen, pointer, torch.cat(means, 1)

    def fixed_gate(self, force_p_gen: float | None, has_loss: bool = False) -> float | None:
        """A head copies nothing until it is trained, so a fresh one writes just what its backbone does."""
        if self.config.no_copy:
            return 1.0
        learns = (has_loss or self.training) and torch.is_grad_enabled()
        learns = learns and any(weight.requires_grad for weight in self.copy_head.parameters())
        return 1.0 if force_p_gen is None and not learns and self.head_is_untrained else force_p_gen


def _kept_steps(input_ids: Tensor, logits_to_keep: int | Tensor) -> Tensor:
    """(batch, steps): the positions that get logits."""
    if isinstance(logits_to_keep, int):
        logits_to_keep = torch.arange(input_ids.shape[1], device=input_ids.device)[-logits_to_keep:]
    return logits_to_keep.expand(len(input_ids), -1)


def _labelled_steps(targets: Tensor) -> Tensor:
    """(batch, steps): each row's positions that have a label, and then as many others as it takes to fill the row."""
    skipped = targets == -100
    return skipped.int().argsort(stable=True)[:, : int((~skipped).sum(1).max().clamp(min=1))]


def _starts(input_ids: Tensor, attention_mask: Tensor | None, position_ids: Tensor | None, past: int) -> Tensor:
    """(batch, length): where a text starts, after any padding."""
    if position_ids is None and isinstance(attention_mask, Tensor) and attention_mask.ndim == 2:
        position_ids = attention_mask.cumsum(1)[:, -input_ids.shape[1] :] - 1
    elif position_ids is None:
        position_ids = torch.arange(input_ids.shape[1], device=input_ids.device) + past
    return (position_ids <= 0).expand_as(input_ids)


def mixed_scores(
    logits: Tensor, p_gen: Tensor, pointer: Tensor, ids: Tensor, gate: float | None, keeps_scale: bool
) -> Tensor:
    """With `keeps_scale` they stay as large as the backbone's logits, which is what `repetition_penalty` scales."""
    if gate == 1 and keeps_scale:
        return logits.float()
    mixed = logits.new_empty(logits.shape, dtype=torch.float32) if logits.requires_grad else logits.float()
    for first in range(0, logits.shape[1], _STEPS_AT_ONCE):
        part = slice(first, first + _STEPS_AT_ONCE)
        scores = logits[:, part].log_softmax(-1, dtype=torch.float32)
        if gate != 1:
            scores = log_mixture(
                scores, p_gen[:, part], pointer[:, part], ids, scores.shape[-1], exact=gate is not None
            )
        mixed[:, part] = scores + logits[:, part].float().logsumexp(-1, keepdim=True) if keeps_scale else scores
    return mixed
