"""Callbacks for stock backbones that `Trainer` would train wrongly, with or without a head."""

from pathlib import Path
from typing import Any

from safetensors import safe_open
from transformers import PreTrainedModel, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..modeling.backbones import backbone_config


class ExpertCapacityCallback(TrainerCallback):
    """NLLB-MoE's routers keep the capacity of the last call in eval mode, which after decoding is a token or so."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.config = backbone_config(model)
        self.routers = [module for module in model.modules() if hasattr(module, "moe_eval_capacity_token_fraction")]

    def on_step_begin(self, *_args: Any, **_kwargs: Any) -> None:
        for router in self.routers:
            router.expert_capacity = self.config.expert_capacity


class LoadableNamesCallback(TrainerCallback):
    """Transformers saves some weights under older names. Trainer skips those when it resumes or loads the best step."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not args.should_save:
            return
        checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
        saved: set[str] = set()
        for path in checkpoint.glob("model*.safetensors"):
            with safe_open(path, "pt") as weights:
                saved.update(weights.keys())
        if not saved.issubset(self.model.state_dict()):
            self.model.save_pretrained(checkpoint, save_original_format=False)
