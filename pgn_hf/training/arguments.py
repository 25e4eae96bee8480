"""A run's settings: ours, and our defaults for Trainer's."""

import importlib.util
import math
from dataclasses import dataclass, field
from typing import Any

import torch
from accelerate.utils import parse_flag_from_env
from transformers import Seq2SeqTrainingArguments
from transformers.integrations import get_available_reporting_integrations
from transformers.utils import is_torch_xla_available

from .schedule import strategies

LSTM = "lstm"
LSTM_COVERAGE_START = 0.75
SWAP_SHARE = 0.75
TRAINING_DEFAULTS: dict[str, Any] = {
    "per_device_train_batch_size": 16,
    "per_device_eval_batch_size": 32,
    "logging_steps": 0.02,
    "save_total_limit": 2,
    "train_sampling_strategy": "group_by_length",
    "restore_callback_states_from_checkpoint": True,
}
_MINIMUMS = {
    **dict.fromkeys(("coverage_weight", "patience", "learning_rate", "dataloader_num_workers"), 0),
    **dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps"), 1),
    **dict.fromkeys(("generation_num_beams", "generation_max_length", "lora_rank"), 1),
    **dict.fromkeys(("max_train_samples", "max_eval_samples"), 1),
    **dict.fromkeys(("max_source_length", "max_target_length"), 2),
}
# Ways to split a model over processes, by Trainer's flag and by the variable that `accelerate launch` sets.
_SHARDING_FLAGS = ("fsdp", "fsdp_config", "deepspeed", "parallelism_config")
_SHARDING_VARIABLES = [f"ACCELERATE_USE_{way}" for way in ("FSDP", "DEEPSPEED", "MEGATRON_LM", "PARALLELISM_CONFIG")]


def flag(help: str, default: Any = None, **options: Any) -> Any:
    shown = "" if default is None or isinstance(default, bool) else " (default: %(default)s)"
    return field(default=default, metadata={"help": help + shown, **options})


@dataclass
class RunArguments:
    _argument_group_name = "model and run"

    model: str = field(metadata={"help": f"a stock encoder-decoder, a checkpoint of ours, or `{LSTM}` for a new LSTM"})
    prefix: str | None = flag("put before each source, such as 'summarize: ' (default: the checkpoint's)")
    max_source_length: int | None = flag("in tokens; longer sources are truncated (default: the checkpoint's)")
    max_target_length: int | None = flag("in tokens; also limits the output (default: the checkpoint's, or fitted)")
    max_train_samples: int | None = flag("use only the first N training rows", metavar="N")
    max_eval_samples: int | None = flag("use only the first N validation rows", metavar="N")
    src_lang: str | None = flag("the sources' language code, for a multilingual backbone, such as zh_CN")
    tgt_lang: str | None = flag("the targets' language code")
    no_copy: bool = flag("train the same backbone without the copy head", False)
    split_oovs: bool = flag("give each unknown character its own slot, to learn to copy part of a run", False)
    swap_share: float | None = flag(
        f"of the rows in which shared words get strange spellings, to teach copying; 0 is off (default: {SWAP_SHARE})"
    )
    coverage_weight: float | None = flag("of the coverage loss, which fights repetition (default: the checkpoint's)")
    coverage_start: float | None = flag("the share of the steps before coverage starts (default: 0; new LSTM: 0.75)")
    lora: bool = flag("train LoRA adapters and the copy head, and save them merged; needs peft", False)
    lora_rank: int = flag("the adapters' rank", 16)
    patience: int = flag("stop after this many validations with no gain; 0 never does", 3)
    resume: bool = flag("go on from the last whole checkpoint in --output-dir, if it has one", False)
    overwrite_output_dir: bool = flag("replace an earlier run in --output-dir", False)
    overwrite: bool = flag("let --push-to-hub replace a model or a card that the repo has", False)

    def __post_init__(self) -> None:
        _check_ranges(vars(self))
        if self.coverage_start is not None and not (self.coverage_weight and 0 <= self.coverage_start < 1):
            raise ValueError("`coverage_start` goes with `coverage_weight`, and must be at least 0 and below 1.")
        if self.coverage_start is None:
            self.coverage_start = LSTM_COVERAGE_START if self.model == LSTM and self.coverage_weight else 0.0
        if self.no_copy and (self.coverage_weight or self.split_oovs):
            raise ValueError("`coverage_weight` and `split_oovs` belong to the copy head. Drop them or `no_copy`.")
        if self.swap_share is not None and not 0 <= self.swap_share <= 1:
            raise ValueError(f"`swap_share` must be from 0 to 1, not {self.swap_share}.")
        if self.model == LSTM and (self.lora or self.src_lang or self.tgt_lang):
            raise ValueError(f"`lora`, `src_lang` and `tgt_lang` need a pretrained model, not `model` {LSTM}.")
        if self.lora and importlib.util.find_spec("peft") is None:
            raise ImportError("`lora` needs peft. Install it with `pip install peft`.")


def _check_ranges(settings: dict[str, Any]) -> None:
    for name, minimum in _MINIMUMS.items():
        if (value := settings.get(name)) is not None and not minimum <= value < math.inf:
            raise ValueError(f"`{name}` must be at least {minimum}, not {value}.")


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
    _check_ranges(given)
    _refuse_sharding(given)
    if given.get("max_steps") == 0:
        raise ValueError("`max_steps` must be at least 1, not 0.")
    if given.get("max_steps", -1) <= 0 and not 0 < given.get("num_train_epochs", 1) < math.inf:
        raise ValueError(f"`num_train_epochs` must be above 0, not {given['num_train_epochs']}.")
    if given.get("logging_nan_inf_filter"):
        raise ValueError("`logging_nan_inf_filter` would hide a loss that isn't finite, which must stop the run.")

    values: dict[str, Any] = TRAINING_DEFAULTS | given | {"logging_nan_inf_filter": False}
    values.setdefault("use_cpu", not (torch.accelerator.is_available() or is_torch_xla_available()))
    values |= strategies(given)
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
