"""Which checkpoint a run goes on from, and whether it is the same run. `facts.describe_origin` tells runs apart."""

import warnings
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..loading.damage import MODEL_FILES, check_files
from .arguments import RunArguments
from .output_dir import FACTS_NAME, checkpoints, read_json, write_json

# Written into a checkpoint last, so it also shows that the checkpoint is whole.
_ORIGIN_NAME = "origin.json"
# Is there until the first checkpoint is whole, so that one that was cut short is told from a user's own folder.
_UNSAVED_NAME = ".nothing-saved"
_WEIGHTS = ("*model*.safetensors", "*model*.bin")
# Without one of these, Trainer goes on in silence with a new optimizer, learning rate or random state.
_STATE = ("optimizer.pt", "scheduler.pt", "rng_state*.pth")
_RESTORE = "Restore it, or delete that checkpoint to go on from the one before, if there is one."
# Any other would be ignored, as a learning rate is, or would describe a model that was not trained that way.
_MAY_CHANGE = {
    *("num_train_epochs", "max_steps", "warmup_steps", "bf16", "fp16", "swap_share"),
    *("processes", "per_device_train_batch_size", "gradient_accumulation_steps"),
}


class OriginCallback(TrainerCallback):
    """Record in each checkpoint the data and settings that it came from."""

    def __init__(self, origin: dict[str, Any]) -> None:
        self.origin = origin

    def on_train_begin(self, args: TrainingArguments, *_args: Any, **_kwargs: Any) -> None:
        if args.should_save and not checkpoints(Path(args.output_dir)):
            Path(args.output_dir, _UNSAVED_NAME).touch()

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        assert args.distributed_state is not None
        args.distributed_state.wait_for_everyone()  # Each process saves its own random state.
        if args.should_save:
            write_json(Path(args.output_dir, f"checkpoint-{state.global_step}", _ORIGIN_NAME), self.origin)
        self.on_train_end(args)

    def on_train_end(self, args: TrainingArguments, *_args: Any, **_kwargs: Any) -> None:
        Path(args.output_dir, _UNSAVED_NAME).unlink(missing_ok=True)


def last_checkpoint(folder: Path) -> Path | None:
    return next((path for path in reversed(checkpoints(folder)) if (path / _ORIGIN_NAME).is_file()), None)


def find_checkpoint(folder: Path, run: RunArguments, named: str | None) -> Path | None:
    """The checkpoint to go on from, if any. That of a finished run with no checkpoint is `folder` itself.

    Refuses a folder in which the run would replace anything but its own earlier state.
    """
    if named and not Path(named, "trainer_state.json").is_file():
        raise ValueError(f"{named} is not a whole checkpoint. `resume` finds the last one in `output_dir`.")
    check_files(folder, [FACTS_NAME], "Restore or delete it.")
    last = last_checkpoint(folder)
    checkpoint = Path(named) if named else last if run.resume else None
    if checkpoint:
        _check_whole(checkpoint)
    elif run.resume and (folder / FACTS_NAME).is_file():
        return folder
    if run.overwrite_output_dir or (checkpoint and last and checkpoint.samefile(last)):
        return checkpoint
    entries = {path for path in folder.glob("*") if not path.name.startswith(".")}
    if run.resume and (folder / _UNSAVED_NAME).exists():
        entries -= set(checkpoints(folder))
    if entries:
        hint = ", `resume` to go on with its run" if last else ""
        raise FileExistsError(
            f"{folder} is not empty (it has {min(entries).name}). "
            f"Choose another `output_dir`{hint}, or `overwrite_output_dir` to replace what is there."
        )
    return checkpoint


def card_flags(folder: Path, checkpoint: Path) -> dict[str, str]:
    """Those that a run was last given."""
    records = (path for path in (folder / FACTS_NAME, checkpoint / _ORIGIN_NAME) if path.is_file())
    return next((read_json(path).get("card", {}) for path in records), {})


def finished_facts(folder: Path, origin: dict[str, Any], may_replace: bool) -> dict[str, Any] | None:
    """Those of the run that is saved in `folder`, if it is the one that `origin` describes."""
    facts = read_json(folder / FACTS_NAME)
    earlier = {"model": facts, "data": facts.get("digests", {}), "settings": facts["settings"]}
    with suppress(ValueError) if may_replace else nullcontext():
        _check_same_run(folder, earlier, origin, ["processes"])
        return facts
    return None


def check_checkpoint(checkpoint: Path, origin: dict[str, Any], total_steps: int) -> bool:
    """Refuse a checkpoint of another run. Returns whether it is over: then `origin` gets the settings that it had."""
    state = read_json(checkpoint / "trainer_state.json")
    is_over = state["global_step"] >= total_steps
    if (checkpoint / _ORIGIN_NAME).is_file():  # Else the user's own script wrote it.
        if changed := _check_same_run(checkpoint, read_json(checkpoint / _ORIGIN_NAME), origin, _MAY_CHANGE):
            rest = " It has all its steps, so nothing is trained." if is_over else ""
            warnings.warn(f"{checkpoint} comes from a run with other settings: {changed}.{rest}", stacklevel=2)
            origin["settings"] |= changed if is_over else {}
        else:
            is_over = state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"]
    fix = "Restore it, or start a new run elsewhere with this checkpoint as `model`. `save_only_model` writes none."
    for pattern in () if is_over else _STATE:
        _require(checkpoint, pattern.replace("*", ""), [pattern], fix)
    return is_over


def _check_same_run(
    place: Path, earlier: dict[str, Any], origin: dict[str, Any], may_change: Collection[str]
) -> dict[str, Any]:
    """Returns the earlier values of the settings that have changed, as they may."""
    changed = {part: _differences(earlier[part], values) for part, values in origin.items()}
    if changed["data"]:
        fault = f"other {' and '.join(changed['data'])} rows"
    elif changed["model"]:
        fault = f"another model: {changed['model']}"
    elif fixed := {name: value for name, value in changed["settings"].items() if name not in may_change}:
        fault = f"other settings: {fixed}"
    else:
        return changed["settings"]
    raise ValueError(
        f"{place} comes from a run with {fault}. "
        f"Repeat that run's flags, or start a new run from its weights with `model` {place} elsewhere."
    )


def _differences(earlier: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """The earlier values that have changed."""
    changed = {name: earlier.get(name) for name, value in now.items() if value != earlier.get(name)}
    nested = (name for name, value in changed.items() if isinstance(value, dict))
    return changed | {name: _differences(earlier[name], now[name]) for name in nested}


def _check_whole(checkpoint: Path) -> None:
    check_files(checkpoint, [*MODEL_FILES, *_STATE, "trainer_state.json", _ORIGIN_NAME], _RESTORE)
    _require(checkpoint, "trainer_state.json")
    best = read_json(checkpoint / "trainer_state.json").get("best_model_checkpoint")
    for folder in checkpoint, *([Path(best)] if best and Path(best).is_dir() else []):  # The best is loaded at the end.
        _require(folder, "model.safetensors", _WEIGHTS)
        check_files(folder, _WEIGHTS, _RESTORE)


def _require(folder: Path, name: str, patterns: Sequence[str] = (), fix: str = _RESTORE) -> None:
    if not any(path for pattern in patterns or [name] for path in folder.glob(pattern)):
        raise FileNotFoundError(f"{folder / name} is missing, and the run can't go on without it. {fix}")
