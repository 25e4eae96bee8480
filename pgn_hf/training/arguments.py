"""The settings of a run that are not Trainer's."""

import importlib.util
import math
from dataclasses import dataclass, field
from typing import Any

from transformers import PreTrainedModel

LSTM = "lstm"
LSTM_COVERAGE_START = 0.75
SWAP_SHARE = 0.75
LORA_RANK = 16
_MINIMUMS = {
    **dict.fromkeys(("coverage_weight", "patience", "learning_rate", "dataloader_num_workers"), 0),
    **dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps"), 1),
    **dict.fromkeys(("generation_num_beams", "generation_max_length", "lora_rank"), 1),
    **dict.fromkeys(("max_train_samples", "max_eval_samples"), 1),
    **dict.fromkeys(("max_source_length", "max_target_length"), 2),
}


def flag(help: str, default: Any = None, **options: Any) -> Any:
    shown = "" if default is None or isinstance(default, bool) else " (default: %(default)s)"
    return field(default=default, metadata={"help": help + shown, **options})


@dataclass
class RunArguments:
    _argument_group_name = "model and run"

    model: str = field(metadata={"help": f"a stock model, a checkpoint of ours, or `{LSTM}` for a new LSTM"})
    schema: str | None = flag("a JSON Schema, to train on records (default: the checkpoint's)", metavar="FILE")
    prefix: str | None = flag("put before each source, such as 'summarize: ' (default: the checkpoint's)")
    max_source_length: int | None = flag("in tokens; longer sources are truncated (default: the checkpoint's)")
    max_target_length: int | None = flag("in tokens; also limits the output (default: the checkpoint's, or fitted)")
    src_lang: str | None = flag("the sources' language code, for a multilingual backbone, such as zh_CN")
    tgt_lang: str | None = flag("the targets' language code")
    no_copy: bool = flag("train the same backbone without the copy head", False)
    split_oovs: bool = flag("give each unknown character its own slot, to learn to copy part of a run", False)
    swap_share: float | None = flag(
        "of the rows in which shared words get strange spellings, to teach copying "
        f"(default: {SWAP_SHARE}; with --no-copy, 0)"
    )
    coverage_weight: float | None = flag("of the coverage loss, which fights repetition (default: the checkpoint's)")
    coverage_start: float | None = flag("the share of the steps before coverage starts (default: 0; new LSTM: 0.75)")
    lora: bool = flag("train LoRA adapters and the copy head, and save them merged; needs peft", False)
    lora_rank: int | None = flag(f"the adapters' rank (default: {LORA_RANK})")
    freeze_backbone: bool = flag("train only the copy head", False)
    patience: int = flag("stop after this many validations with no gain; 0 never does", 3)
    resume: bool = flag("go on from the last whole checkpoint in --output-dir, if it has one", False)
    overwrite_output_dir: bool = flag("replace an earlier run in --output-dir", False)
    overwrite: bool = flag("let --push-to-hub replace a model or a card that the repo has", False)
    relative_rate: float | None = field(default=None, init=False)
    """If set, each matrix of the backbone learns at this share of its weights' size."""

    def __post_init__(self) -> None:
        check_ranges(vars(self))
        check_needs(vars(self), {"coverage_start": "coverage_weight", "lora_rank": "lora"})
        if not 0 <= (self.coverage_start or 0) < 1:
            raise ValueError(f"`coverage_start` must be at least 0 and below 1, not {self.coverage_start}.")
        self.lora_rank = self.lora_rank or (LORA_RANK if self.lora else None)
        if self.coverage_start is None:
            self.coverage_start = LSTM_COVERAGE_START if self.model == LSTM and self.coverage_weight else 0.0
        if self.no_copy:
            self.check_without_head()
        if self.swap_share is not None and not 0 <= self.swap_share <= 1:
            raise ValueError(f"`swap_share` must be from 0 to 1, not {self.swap_share}.")
        if self.model == LSTM and (self.lora or self.src_lang or self.tgt_lang):
            raise ValueError(f"`lora`, `src_lang` and `tgt_lang` need a pretrained model, not `model` {LSTM}.")
        if self.freeze_backbone and (self.lora or self.model == LSTM):
            raise ValueError("`freeze_backbone` trains only the head of a pretrained model, with no `lora`.")
        if self.lora and importlib.util.find_spec("peft") is None:
            raise ImportError("`lora` needs peft. Install it with `pip install peft`.")

    def check_without_head(self) -> None:
        if needless := [name for name in ("coverage_weight", "split_oovs", "freeze_backbone") if getattr(self, name)]:
            raise ValueError(f"`{needless[0]}` needs the copy head, which a `no_copy` model lacks. Drop it.")

    def check_plain(self) -> None:
        """For rows with no targets, in which nothing is swapped either."""
        if needless := [name for name in ("prefix", "max_target_length", "swap_share") if getattr(self, name)]:
            raise ValueError(f"`{needless[0]}` needs rows with targets, and these are plain text. Drop it.")
        self.swap_share = 0

    def check_records(self) -> None:
        if self.swap_share:
            raise ValueError("A record's values are cut from the text, so `swap_share` has nothing to teach. Drop it.")
        self.swap_share = 0

    def share_of_swaps(self, model: PreTrainedModel) -> float:
        usual = 0.0 if model.config.no_copy else SWAP_SHARE
        return usual if self.swap_share is None else self.swap_share


def check_needs(settings: dict[str, Any], needs: dict[str, str]) -> None:
    """Refuse a setting that would do nothing without the one that it `needs`."""
    for name, needed in needs.items():
        if settings.get(name) is not None and not settings.get(needed):
            raise ValueError(f"`{name}` goes with `{needed}`.")


def check_ranges(settings: dict[str, Any]) -> None:
    for name, minimum in _MINIMUMS.items():
        if (value := settings.get(name)) is not None and not minimum <= value < math.inf:
            raise ValueError(f"`{name}` must be at least {minimum}, not {value}.")
