"""Trainer's settings: our defaults, fitted to what the user gave, to the model and to the data."""

import math
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from transformers import PreTrainedModel, Seq2SeqTrainingArguments, TrainingArguments
from transformers.integrations import get_available_reporting_integrations
from transformers.utils import is_torch_xla_available

from ..engine.onednn import has_bfloat16
from ..modeling.backbones import architecture_of, backbone_config
from ..modeling.configuration_pointer_generator import PointerGeneratorCausalConfig
from .arguments import LSTM, RunArguments, check_ranges

_DEFAULTS: dict[str, Any] = {
    "per_device_train_batch_size": 16,
    "per_device_eval_batch_size": 32,
    "logging_steps": 0.02,
    "save_total_limit": 2,
    "train_sampling_strategy": "group_by_length",
    "restore_callback_states_from_checkpoint": True,
}
# A loss that isn't finite must stop the run, and the collator needs the rows' text.
_FIXED = {"logging_nan_inf_filter": False, "remove_unused_columns": False}
# Ways to split a model over processes, by Trainer's flag and by the variable that `accelerate launch` sets.
_SHARDING_FLAGS = ("fsdp", "fsdp_config", "deepspeed", "parallelism_config")
_SHARDING_VARIABLES = [f"ACCELERATE_USE_{way}" for way in ("FSDP", "DEEPSPEED", "MEGATRON_LM", "PARALLELISM_CONFIG")]
_LORA_LEARNING_RATE, _HEAD_LEARNING_RATE = 5e-4, 1e-3
_DECODER_BATCH = 8
"""A decoder-only model has logits for its prompt too, and a large vocabulary."""
_WARMUP_SHARE = 0.05
# Steps between validations when they aren't given: an epoch, kept within this range.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 100, 1000
# A new LSTM's run is 10 epochs, but more on a handful of rows and fewer (at least 2) on very many.
_EPOCHS, _FEWEST_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 10, 2, 300, 50_000
# Each of its validations decodes, and ROUGE is noisy: more of them would cost time and stop a run by chance.
_VALIDATIONS, _LONGEST_LSTM_INTERVAL = 5, 5_000
# A run on records reads so many tokens, of sources and targets together, in steps of so many.
_RECORD_TOKENS, _STEP_TOKENS, _MOST_STEP_ROWS = 500_000, 1024, 32
# For a model of this width. A wider one takes smaller steps.
_RELATIVE_RATE, _RELATIVE_WIDTH = 0.01, 512
_LIKE_T5 = ("t5", "mt5", "umt5", "longt5")


def _refuse_sharding(given: dict[str, Any]) -> None:
    asked = [f"`{name}`" for name in _SHARDING_FLAGS if given.get(name)]
    asked += [f"accelerate's {name}" for name in _SHARDING_VARIABLES if parse_flag_from_env(name)]
    if asked:
        raise ValueError(
            f"Cannot train with {asked[0]}: one process saves and scores the model, so it must hold all of it. "
            "Leave it out. To save memory, use `lora`, `activation_checkpointing` or a smaller batch."
        )


def training_arguments(given: dict[str, Any]) -> Seq2SeqTrainingArguments:
    """Fill in what the user left unsaid so that it agrees with what they said."""
    check_ranges(given)
    _refuse_sharding(given)
    if given.get("max_steps") == 0:
        raise ValueError("`max_steps` must be at least 1, not 0.")
    if given.get("max_steps", -1) <= 0 and not 0 < given.get("num_train_epochs", 1) < math.inf:
        raise ValueError(f"`num_train_epochs` must be above 0, not {given['num_train_epochs']}.")

    values: dict[str, Any] = _DEFAULTS | given | _FIXED
    values.setdefault("use_cpu", not _has_accelerator())
    values |= _strategies(given)
    metric = values.pop("metric_for_best_model", "loss").removeprefix("eval_")
    if metric not in ("loss", "rougeL", "exact_match"):
        raise ValueError(f"`metric_for_best_model` must be loss, rougeL or exact_match, not {metric}.")
    if values["eval_strategy"] != "no":
        values["metric_for_best_model"] = metric
        if metric != "loss":
            values["predict_with_generate"] = True
    args = Seq2SeqTrainingArguments(**values)
    if absent := set(args.report_to) - set(get_available_reporting_integrations()):
        raise ValueError(f"`report_to` {min(absent)} is not installed. Install its package, or drop the flag.")
    return args


def _has_accelerator() -> bool:
    return torch.accelerator.is_available() or is_torch_xla_available()


def _strategies(given: dict[str, Any]) -> dict[str, Any]:
    """When to validate and when to save. Each follows the other, so that the best step has a checkpoint."""
    strategy = "epoch" if "epoch" in (given.get("eval_strategy"), given.get("save_strategy")) else "steps"
    steps = given.get("eval_steps") or given.get("save_steps") or _LONGEST_INTERVAL
    values = {}
    for action in ("eval", "save"):
        own = "steps" if f"{action}_steps" in given else strategy
        values[f"{action}_strategy"] = given.get(f"{action}_strategy", own)
        values[f"{action}_steps"] = given.get(f"{action}_steps", steps)
    together = values["eval_strategy"] == values["save_strategy"] and values["eval_steps"] == values["save_steps"]
    keeps_best = values["eval_strategy"] != "no" and (together or values["save_strategy"] == "best")
    return values | {"load_best_model_at_end": given.get("load_best_model_at_end", keeps_best)}


def fit_to_model(args: TrainingArguments, given: dict[str, Any], run: RunArguments, model: PreTrainedModel) -> None:
    architecture = architecture_of(backbone_config(model))
    if args.label_smoothing_factor and getattr(model.config, "coverage_weight", 0):
        raise ValueError("`label_smoothing_factor` would skip the coverage loss. Drop it, or give `coverage_weight` 0.")
    check_smoothing(args, model)
    if architecture.is_decoder_only:
        for name in {"per_device_train_batch_size", "per_device_eval_batch_size"} - given.keys():
            setattr(args, name, _DECODER_BATCH)
    if args.activation_checkpointing and architecture.is_recurrent:
        raise ValueError(
            "The LSTM has no layers to recompute, so drop `activation_checkpointing`. "
            "To save memory, use a smaller batch and `gradient_accumulation_steps`."
        )
    is_plain_adam = not (given.keys() & {"learning_rate", "optim"} or run.lora or run.freeze_backbone)
    if model.config.record_schema and is_plain_adam and (backbone := backbone_config(model)).model_type in _LIKE_T5:
        # T5's matrices differ tenfold in size, so in a short run one rate leaves the large ones as they were.
        run.relative_rate = _RELATIVE_RATE * min(_RELATIVE_WIDTH / backbone.d_model, 1)
    if "learning_rate" not in given:
        usual = _HEAD_LEARNING_RATE if run.freeze_backbone else architecture.learning_rate
        args.learning_rate = _LORA_LEARNING_RATE if run.lora else usual


def check_smoothing(args: TrainingArguments, model: PreTrainedModel) -> None:
    """Trainer shifts the labels that it smooths only for Transformers' own decoder-only classes."""
    if args.label_smoothing_factor and isinstance(model.config, PointerGeneratorCausalConfig):
        raise ValueError("`label_smoothing_factor` would teach this model each token one step late. Drop it.")


def fit_to_data(
    args: TrainingArguments, given: dict[str, Any], rows: int, *, is_new: bool = False, has_records: bool = False
) -> None:
    """Set what `given` doesn't. `is_new` is for an LSTM that starts from nothing."""
    epoch = _steps_per_epoch(args, rows)
    if is_new and not given.keys() & {"num_train_epochs", "max_steps"}:
        args.num_train_epochs = max(
            min(_EPOCHS, _MOST_STEPS // epoch), _FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / epoch)
        )
    steps = total_steps(args, rows)
    if not given.keys() & {"eval_steps", "save_steps"}:
        longest = _LONGEST_LSTM_INTERVAL if is_new else _LONGEST_INTERVAL
        interval = min(math.ceil(steps / _VALIDATIONS) if is_new or has_records else epoch, longest)
        args.eval_steps = args.save_steps = max(interval, _SHORTEST_INTERVAL)
    if 0 < args.logging_steps < 1:  # On resuming, Trainer would compare the share with its stored count, and warn.
        args.logging_steps = math.ceil(args.logging_steps * steps)
    if "warmup_steps" not in given:
        # Rounded down: a warm-up starts at a learning rate of 0, which a run of a few steps can't afford.
        args.warmup_steps = int(_WARMUP_SHARE * steps)


def record_defaults(given: dict[str, Any], is_new: bool) -> dict[str, Any]:
    """The last step is kept: a validation loss rises while the values still get better."""
    defaults: dict[str, Any] = {"logging_steps": 0.05}
    if "metric_for_best_model" not in given:
        defaults |= {"metric_for_best_model": "loss", "load_best_model_at_end": False}
    is_on_cpu = given.get("use_cpu") or not _has_accelerator()
    return defaults | {"bf16": is_on_cpu and has_bfloat16() and not (is_new or given.get("fp16"))}


def fit_to_records(args: TrainingArguments, given: dict[str, Any], run: RunArguments, rows: int, tokens: int) -> None:
    """Set what the user's flags, `given`, don't. So 300 long rows take about as long as 13,000 short ones."""
    is_new = run.model == LSTM
    if not (is_new or given.keys() & {"num_train_epochs", "max_steps"}):
        args.num_train_epochs = min(max(round(_RECORD_TOKENS / tokens, 1), 1), _EPOCHS)
    if "per_device_train_batch_size" not in given:
        fitting = min(round(_STEP_TOKENS * rows / tokens), _EPOCHS * rows // _FEWEST_STEPS, _MOST_STEP_ROWS)
        args.per_device_train_batch_size = max(fitting, 1)


def rows_per_step(args: TrainingArguments) -> int:
    return args.train_batch_size * args.gradient_accumulation_steps * args.world_size


def total_steps(args: TrainingArguments, rows: int) -> int:
    return args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * _steps_per_epoch(args, rows))


def _steps_per_epoch(args: TrainingArguments, rows: int) -> int:
    return max(1, (math.floor if args.dataloader_drop_last else math.ceil)(rows / rows_per_step(args)))
