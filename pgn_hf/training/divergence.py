"""Stop a run whose numbers are no longer finite, before they reach a checkpoint."""

import math
import sys
from pathlib import Path
from typing import Any, NoReturn

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .output_dir import last_checkpoint


class DivergenceCallback(TrainerCallback):
    """Check at each log, and make Trainer log before it saves. Needs `logging_nan_inf_filter=False`.

    Logged losses are means over all processes, so they all stop at the same step.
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
