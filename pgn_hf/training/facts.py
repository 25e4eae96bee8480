"""What a run records of itself: all that a model card needs, and no local path or token."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, Seq2SeqTrainingArguments

from ..modeling.backbones import backbone_config
from .arguments import LSTM, RunArguments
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


def public_name(name: str) -> str:
    """A name on the Hub as it is, and of a local file or folder only the last part."""
    return Path(name).absolute().name if Path(name).exists() else name


def describe_model(run: RunArguments, lstm: LstmArguments, model: PreTrainedModel) -> dict[str, Any]:
    """What a checkpoint and the run that goes on from it must have in common."""
    is_new = run.model == LSTM
    facts: dict[str, Any] = {
        "base_model": None if is_new else public_name(run.model),
        "base_model_on_hub": not is_new and not Path(run.model).exists(),
        "backbone": backbone_config(model).model_type,
        "copy_head": hasattr(model, "copy_head"),
        "lora_rank": run.lora_rank if run.lora else None,
        "parameters": model.num_parameters(),
    }
    if is_new:
        facts["lstm"] = vars(lstm) | {"embeddings": lstm.embeddings and public_name(lstm.embeddings)}
    return facts


def describe_settings(run: RunArguments, args: Seq2SeqTrainingArguments, model: PreTrainedModel) -> dict[str, Any]:
    of_config = ("prefix", "max_source_length", "max_target_length", "coverage_weight")
    of_trainer = args.to_dict()
    return (
        {name: getattr(model.config, name, None) for name in of_config}
        | {name: getattr(run, name) for name in ("src_lang", "tgt_lang", "split_oovs", "coverage_start", "patience")}
        | {"swap_share": swap_share(run, model) or None}
        | {name: of_trainer[name] for name in _TRAINER_SETTINGS}
        | {"processes": args.world_size}
    )


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("pgn_hf", "transformers", "torch")}
