"""Corrections for what the stock `Trainer` gets wrong, with or without a head."""

import copy
import logging
import math
import re
import sys
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn

from safetensors import safe_open
from transformers import PreTrainedModel, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..loading.logs import filtered_log
from ..modeling.backbones import backbone_config
from .output_dir import last_checkpoint


class ModelStateCallback(TrainerCallback):
    """Undo what validating and saving do to a model."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model, self.generation_config = model, copy.deepcopy(model.generation_config)
        self.routers = [module for module in model.modules() if hasattr(module, "moe_eval_capacity_token_fraction")]

    def on_prediction_step(self, *_args: Any, **_kwargs: Any) -> None:
        """Each time that it decodes, Trainer writes its defaults into the generation config. A length of 20 is one."""
        self.model.generation_config = copy.deepcopy(self.generation_config)

    def on_step_begin(self, *_args: Any, **_kwargs: Any) -> None:
        """NLLB-MoE's routers keep the capacity of the last call in eval mode, which after decoding is a token or so."""
        for router in self.routers:
            router.expert_capacity = backbone_config(self.model).expert_capacity

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        """Transformers saves some weights under older names, which Trainer skips when it loads a checkpoint."""
        if not args.should_save:
            return
        checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
        saved: set[str] = set()
        for path in checkpoint.glob("model*.safetensors"):
            with safe_open(path, "pt") as weights:
                saved.update(weights.keys())
        if not saved.issubset(self.model.state_dict()):
            self.model.save_pretrained(checkpoint, save_original_format=False)


class DivergenceCallback(TrainerCallback):
    """Stop a run whose numbers are not finite, before they reach a checkpoint. Needs `logging_nan_inf_filter=False`.

    It checks at each log. Logged losses are means over all processes, so they all stop at the same step.
    """

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if control.should_save or control.should_evaluate or control.should_training_stop:
            control.should_log = True

    on_epoch_end = on_step_end

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        for key, name in (("loss", "training loss"), ("eval_loss", "validation loss")):
            if not math.isfinite(logs.get(key, 0)):
                _stop(args, f"The {name} is {logs[key]} at step {state.global_step}.")
        # The last step's loss was computed before its update, which may be the one that went wrong.
        if "loss" in logs and (control.should_save or control.should_evaluate or control.should_training_stop):
            for name, weight in kwargs["model"].named_parameters():
                if weight.requires_grad and not weight.isfinite().all():
                    _stop(args, f"The weight {name} is not finite at step {state.global_step}.")


def _stop(args: TrainingArguments, reason: str) -> NoReturn:
    print(file=sys.stderr)  # Ends the progress bar's line.
    last = last_checkpoint(Path(args.output_dir))
    kept = "No checkpoint had been saved." if last is None else f"The last good checkpoint is {last}."
    fix = "`bf16` in place of `fp16`" if args.fp16 else "a lower `learning_rate`"
    raise ValueError(f"{reason} {kept} Try {fix}.")


def quiet_about_tied_weights(model: PreTrainedModel) -> AbstractContextManager[None]:
    """A checkpoint stores a tied weight once. Trainer loads it correctly, and then calls its other names missing."""
    weights = list(model.named_parameters(remove_duplicate=False))
    uses = Counter(id(weight) for _, weight in weights)
    tied = {name for name, weight in weights if uses[id(weight)] > 1}

    def is_news(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        return "missing keys" not in message or not tied.issuperset(re.findall(r"'(.+?)'", message))

    return filtered_log("transformers.trainer", is_news)
