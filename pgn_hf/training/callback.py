"""The copy head's own curves and a clean push to the Hub, for any `Trainer`."""

import warnings
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .hub import prepare_trainer_push


class PointerGeneratorCallback(TrainerCallback):
    """Add `p_gen` and `coverage_loss`, as means over target tokens, to each training log.

    A callback never sees the model's outputs, so both come from one fixed batch of training rows, without dropout.
    Training goes exactly as it would without the callback.

    Before a push to the Hub, it adds the model's code and keeps back pickles, one of which holds the token.
    """

    def on_train_begin(self, args: TrainingArguments, *_args: Any, **kwargs: Any) -> None:
        model = kwargs["model"]
        head = [weight for name, weight in model.named_parameters() if "copy_head." in name]
        if not head:
            raise ValueError(f"{type(model).__name__} has no copy head. Wrap it with pgn_hf.add_copy_head first.")
        if not any(weight.requires_grad for weight in head):
            warnings.warn('The copy head is frozen. With peft, add modules_to_save=["copy_head"].', stacklevel=2)
        if args.push_to_hub and args.hub_strategy in ("checkpoint", "all_checkpoints"):
            warnings.warn(
                "Pushed checkpoints leave out the optimizer's state, a pickle, so no run can resume from the Hub.",
                stacklevel=2,
            )
        with torch.random.fork_rng(devices=[]):
            self._batch = _sample(kwargs["train_dataloader"], args.per_device_train_batch_size)

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        model, logs = kwargs["model"], kwargs["logs"]
        if "loss" not in logs:
            return
        batch = {name: value.to(args.device) for name, value in self._batch.items()}
        was_training = model.training
        model.eval()
        with torch.no_grad():
            output = model(**batch)
        model.train(was_training)

        values = {
            "p_gen": output.p_gen[batch["labels"] != -100].mean().item(),
            "coverage_loss": output.coverage_loss.item(),
        }
        logs.update(values)
        state.log_history[-1].update(values)  # Trainer has stored a copy of `logs` already.

    def on_push_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        prepare_trainer_push(Path(args.output_dir), state.global_step)


def _sample(loader: DataLoader, size: int) -> dict[str, torch.Tensor]:
    """Collate rows from all over the data. Iterating over the loader itself would move its sampler on."""
    data: Any = loader.dataset
    if isinstance(data, IterableDataset):
        rows = list(islice(data, size))
    else:
        size = min(size, len(data))
        rows = [data[index * len(data) // size] for index in range(size)]
    return {name: value for name, value in loader.collate_fn(rows).items() if isinstance(value, torch.Tensor)}
