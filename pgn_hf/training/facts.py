"""What a run records of itself: all that a model card needs, and no token or name of a user's file or column."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from transformers import PreTrainedModel, Trainer, TrainingArguments

from ..modeling.backbones import backbone_config
from .arguments import LSTM, RunArguments
from .lstm import LstmArguments
from .output_dir import Facts
from .splits import Split

# The settings of Trainer that shape the saved model. Any other may hold a path or a secret.
_TRAINER_SETTINGS = (
    *("num_train_epochs", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps"),
    *("learning_rate", "lr_scheduler_type", "warmup_steps"),
    *("optim", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "max_grad_norm"),
    *("label_smoothing_factor", "train_sampling_strategy", "bf16", "fp16", "seed", "data_seed"),
    *("metric_for_best_model", "load_best_model_at_end", "generation_num_beams", "generation_max_length"),
)
# A panel's title, and its curves by their key in Trainer's log.
_PANELS = {
    "loss": {"loss": "training", "eval_loss": "validation"},
    "p_gen (1 generates, 0 copies)": {"p_gen": "training sample"},
    "coverage loss": {"coverage_loss": "training sample"},
}


def describe_start(
    run: RunArguments, lstm: LstmArguments, args: TrainingArguments, model: PreTrainedModel, decoding: dict[str, Any]
) -> Facts:
    """The facts of a run that has taken no step, other than those of its data."""
    is_new, is_local = run.model == LSTM, Path(run.model).exists()
    of_config = ("prefix", "max_source_length", "max_target_length", "coverage_weight")
    of_run, of_trainer = ("src_lang", "tgt_lang", "split_oovs", "coverage_start", "patience"), args.to_dict()
    return {
        "base_model": None if is_new else Path(run.model).absolute().name if is_local else run.model,
        "base_model_on_hub": not (is_new or is_local),
        "backbone": backbone_config(model).model_type,
        "copy_head": not model.config.no_copy,
        "lora_rank": run.lora_rank,
        "parameters": model.num_parameters(),
        **({"lstm": vars(lstm) | {"embeddings": lstm.embeddings and "from a file"}} if is_new else {}),
        "settings": {
            **{name: getattr(model.config, name, None) for name in of_config},
            **{name: getattr(run, name) for name in of_run},
            "relative_rate": run.relative_rate,
            "freeze_backbone": run.freeze_backbone or None,
            "swap_share": run.share_of_swaps(model) or None,
            **{name: of_trainer[name] for name in _TRAINER_SETTINGS},
            "processes": args.world_size,
            "generation_config": json.dumps(decoding, sort_keys=True) if decoding else None,
        },
        **dict.fromkeys(("steps", "saved_step", "epochs", "train_seconds"), 0),
        "device": args.device.type,
        "versions": {name: version(name) for name in ("pgn_hf", "transformers", "torch")},
        "scores": None,
    }


def describe_data(splits: dict[str, Split], sizes: dict[str, np.ndarray]) -> Facts:
    data = {}
    for name, split in splits.items():
        truncated = {side: int(sizes[name][f"{side}_truncated"].sum()) for side in ("source", "target")}
        data[name] = {"rows": len(split.pairs.rows)} | split.facts | {"truncated": truncated}
    return {"data": data, "digests": {name: split.pairs.digest() for name, split in splits.items()}}


def describe_training(trainer: Trainer, is_resumed: bool) -> Facts:
    state = trainer.state
    has_best = trainer.args.load_best_model_at_end and state.best_model_checkpoint
    return {
        "steps": state.global_step,
        "saved_step": (has_best and state.best_global_step) or state.global_step,
        "epochs": round(state.epoch, 2),
        "train_seconds": None if is_resumed else state.log_history[-1]["train_runtime"],  # It times only the last part.
        "log_history": state.log_history,
    }


def plot_curves(log_history: list[dict[str, float]], path: Path) -> Figure:
    logged = {key for entry in log_history for key in entry}
    panels = {title: curves for title, curves in _PANELS.items() if logged & set(curves)}
    figure = Figure(figsize=(4.2 * len(panels), 3.2), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for key, label in curves.items():
            if key in logged:
                entries = [entry for entry in log_history if key in entry]
                axes.plot([entry["step"] for entry in entries], [entry[key] for entry in entries], ".-", label=label)
        axes.set(title=title, xlabel="step")
        axes.set_ylim(0, 1.02 if "p_gen" in curves else None)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=120)
    return figure
