"""How long a run is, and when it validates, saves and logs."""

import math
from typing import Any

from transformers import TrainingArguments

_WARMUP_SHARE = 0.05
# Steps between validations when they aren't given: an epoch, kept within this range.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 100, 1000
# A new LSTM's run is 10 epochs, but more on a handful of rows and fewer (at least 2) on very many.
_EPOCHS, _FEWEST_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 10, 2, 300, 50_000
# Each of its validations decodes, and ROUGE is noisy: more of them would cost time and stop a run by chance.
_VALIDATIONS, _LONGEST_LSTM_INTERVAL = 5, 5_000


def strategies(given: dict[str, Any]) -> dict[str, Any]:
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


def fit_to_data(args: TrainingArguments, given: dict[str, Any], rows: int, *, is_new: bool = False) -> None:
    """Set what `given` doesn't. `is_new` is for an LSTM that starts from nothing."""
    epoch = _steps_per_epoch(args, rows)
    if is_new and not given.keys() & {"num_train_epochs", "max_steps"}:
        args.num_train_epochs = max(
            min(_EPOCHS, _MOST_STEPS // epoch), _FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / epoch)
        )
    steps = total_steps(args, rows)
    if not given.keys() & {"eval_steps", "save_steps"}:
        interval = (
            min(math.ceil(steps / _VALIDATIONS), _LONGEST_LSTM_INTERVAL) if is_new else min(epoch, _LONGEST_INTERVAL)
        )
        args.eval_steps = args.save_steps = max(interval, _SHORTEST_INTERVAL)
    if 0 < args.logging_steps < 1:  # On resuming, Trainer would compare the share with its stored count, and warn.
        args.logging_steps = math.ceil(args.logging_steps * steps)
    if "warmup_steps" not in given:
        # Rounded down: a warm-up starts at a learning rate of 0, which a run of a few steps can't afford.
        args.warmup_steps = int(_WARMUP_SHARE * steps)


def rows_per_step(args: TrainingArguments) -> int:
    return args.train_batch_size * args.gradient_accumulation_steps * args.world_size


def total_steps(args: TrainingArguments, rows: int) -> int:
    return args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * _steps_per_epoch(args, rows))


def _steps_per_epoch(args: TrainingArguments, rows: int) -> int:
    return max(1, (math.floor if args.dataloader_drop_last else math.ceil)(rows / rows_per_step(args)))
