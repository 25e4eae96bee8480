"""What a run records of itself: all that a model card needs, and no token or name of a user's file or column."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, Seq2SeqTrainingArguments, Trainer

from ..data.pairs import Pairs
from ..modeling.backbones import backbone_config
from .arguments import LSTM, RunArguments
from .encoding import Encoded
from .lstm import LstmArguments
from .models import swap_share

# The settings of Trainer that shape the saved model. Any other may hold a path or a secret.
_TRAINER_SETTINGS = (
    "num_train_epochs",
    "max_steps",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "learning_rate",
    "lr_scheduler_type",
    "warmup_steps",
    "optim",
    "weight_decay",
    "adam_beta1",
    "adam_beta2",
    "adam_epsilon",
    "max_grad_norm",
    "label_smoothing_factor",
    "train_sampling_strategy",
    "bf16",
    "fp16",
    "seed",
    "data_seed",
    "metric_for_best_model",
    "load_best_model_at_end",
    "generation_num_beams",
    "generation_max_length",
)


def describe_origin(
    run: RunArguments,
    lstm: LstmArguments,
    args: Seq2SeqTrainingArguments,
    model: PreTrainedModel,
    pairs: dict[str, Pairs],
    decoding: dict[str, Any],
) -> dict[str, Any]:
    """What a checkpoint and the run that goes on from it must have in common."""
    is_new, is_local = run.model == LSTM, Path(run.model).exists()
    of_model: dict[str, Any] = {
        "base_model": None if is_new else Path(run.model).absolute().name if is_local else run.model,
        "base_model_on_hub": not (is_new or is_local),
        "backbone": backbone_config(model).model_type,
        "copy_head": not model.config.no_copy,
        "lora_rank": run.lora_rank if run.lora else None,
        "parameters": model.num_parameters(),
    }
    if is_new:
        of_model["lstm"] = vars(lstm) | {"embeddings": lstm.embeddings and "from a file"}
    of_config = ("prefix", "max_source_length", "max_target_length", "coverage_weight")
    of_trainer = args.to_dict()
    settings = (
        {name: getattr(model.config, name, None) for name in of_config}
        | {name: getattr(run, name) for name in ("src_lang", "tgt_lang", "split_oovs", "coverage_start", "patience")}
        | {"swap_share": swap_share(run, model) or None}
        | {name: of_trainer[name] for name in _TRAINER_SETTINGS}
        | {"processes": args.world_size}
        | {"generation_config": json.dumps(decoding, sort_keys=True) if decoding else None}
    )
    return {"model": of_model, "data": {split: part.digest() for split, part in pairs.items()}, "settings": settings}


def describe_start(
    origin: dict[str, Any], data: dict[str, Any], encoded: dict[str, Encoded], args: Seq2SeqTrainingArguments
) -> dict[str, Any]:
    """The facts of a run that has taken no step. `data` has those of `read_splits`."""
    return origin["model"] | {
        "data": {
            name: data[name] | {"rows": len(part.rows), "truncated": part.truncated} for name, part in encoded.items()
        },
        "digests": origin["data"],
        "settings": origin["settings"],
        **dict.fromkeys(("steps", "saved_step", "epochs", "train_seconds"), 0),
        "device": args.device.type,
        "versions": {name: version(name) for name in ("pgn_hf", "transformers", "torch")},
        "scores": None,
    }


def describe_training(trainer: Trainer, is_resumed: bool) -> dict[str, Any]:
    state = trainer.state
    has_best = trainer.args.load_best_model_at_end and state.best_model_checkpoint
    return {
        "steps": state.global_step,
        "saved_step": (has_best and state.best_global_step) or state.global_step,
        "epochs": round(state.epoch, 2),
        "train_seconds": None if is_resumed else state.log_history[-1]["train_runtime"],  # It times only the last part.
        "log_history": state.log_history,
    }
