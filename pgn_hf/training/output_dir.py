"""The run's folder: what may be written there, and which checkpoint a run goes on from."""

import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .arguments import RunArguments

FACTS_NAME = "training_run.json"
# Written into a checkpoint last, so it also shows that the checkpoint is whole.
_ORIGIN_NAME = "origin.json"
_STAGING_NAME = ".saving"
# Any other would be ignored, as a learning rate is, or would describe a model that was not trained that way.
_MAY_CHANGE_ON_RESUMING = {
    *("num_train_epochs", "max_steps", "warmup_steps", "bf16", "fp16", "swap_share"),
    *("processes", "per_device_train_batch_size", "gradient_accumulation_steps"),
}


def check_output_dir(folder: Path, run: RunArguments, checkpoint: Path | None) -> Path | None:
    """Refuse a folder that can't or mustn't be written to, and return the checkpoint to go on from, if any."""
    if Path(run.model).resolve() in map(Path.resolve, _checkpoints(folder)):
        raise ValueError(f"A new run in {folder} would delete {run.model}, its `model`. Choose another `output_dir`.")
    if checkpoint is not None and not (checkpoint / "trainer_state.json").is_file():
        raise ValueError(f"{checkpoint} is not a whole checkpoint. `resume` finds the last one in `output_dir`.")
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=existing, prefix=".").close()
    except OSError as error:
        raise OSError(f"Cannot write to {folder}: {error.strerror}. Choose another `output_dir`.") from None

    checkpoint = checkpoint or (last_checkpoint(folder) if run.resume else None)
    if run.overwrite_output_dir or (checkpoint is not None and checkpoint.resolve().parent == folder.resolve()):
        return checkpoint
    entries = {path for path in folder.glob("*") if not path.name.startswith(".")}
    if run.resume:  # Killed while it wrote its first checkpoint, a run has nothing to lose.
        entries -= {path for path in _checkpoints(folder) if not (path / "trainer_state.json").exists()}
    if entries:
        hint = ", `resume` to go on with its run" if checkpoint is None and last_checkpoint(folder) else ""
        raise FileExistsError(
            f"{folder} is not empty (it has {min(entries).name}). "
            f"Choose another `output_dir`{hint}, or `overwrite_output_dir` to replace what is there."
        )
    return checkpoint


def last_checkpoint(folder: Path) -> Path | None:
    return next((path for path in reversed(_checkpoints(folder)) if (path / _ORIGIN_NAME).is_file()), None)


def remove_checkpoints(folder: Path, *, resumed: Path | None) -> None:
    """Remove an earlier run's checkpoints, which Trainer would mix with the new ones."""
    if resumed is None or resumed.resolve().parent != folder.resolve():
        for path in _checkpoints(folder):
            shutil.rmtree(path)


class OriginCallback(TrainerCallback):
    """Record in each checkpoint the data and settings that it came from."""

    def __init__(self, origin: dict[str, Any]) -> None:
        self.origin = origin

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        assert args.distributed_state is not None
        args.distributed_state.wait_for_everyone()  # Each process saves its own random state.
        checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if args.should_save:
            write_json(checkpoint / _ORIGIN_NAME, self.origin)


def card_flags(folder: Path, checkpoint: Path) -> dict[str, str]:
    """Those that a run was last given."""
    records = (path for path in (folder / FACTS_NAME, checkpoint / _ORIGIN_NAME) if path.is_file())
    return next((_read_json(path).get("card", {}) for path in records), {})


def _differences(earlier: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """The earlier values that have changed."""
    changed = {name: earlier.get(name) for name, value in now.items() if value != earlier.get(name)}
    nested = (name for name, value in changed.items() if isinstance(value, dict))
    return changed | {name: _differences(earlier[name], now[name]) for name in nested}


def check_origin(checkpoint: Path, origin: dict[str, Any], total_steps: int) -> tuple[bool, dict[str, Any]]:
    """Refuse a checkpoint of another model or other data.

    Return whether it has no training left to do, and the settings of the saved model: then, those it was trained with.
    """
    state = _read_json(checkpoint / "trainer_state.json")
    has_all_steps = state["global_step"] >= total_steps
    if not (checkpoint / _ORIGIN_NAME).is_file():  # The user's own script wrote it.
        return has_all_steps, origin["settings"]
    earlier = _read_json(checkpoint / _ORIGIN_NAME)
    changed = {part: _differences(earlier[part], values) for part, values in origin.items()}
    fix = f"Repeat that run's flags, or start a new run from its weights with `model` {checkpoint} elsewhere."
    if changed["data"]:
        raise ValueError(f"{checkpoint} comes from a run with other {' and '.join(changed['data'])} rows. {fix}")
    if changed["model"]:
        raise ValueError(f"{checkpoint} comes from a run with another model: {changed['model']}. {fix}")
    if fixed := {name: value for name, value in changed["settings"].items() if name not in _MAY_CHANGE_ON_RESUMING}:
        raise ValueError(f"{checkpoint} comes from a run with other settings: {fixed}. {fix}")
    if changed["settings"]:
        rest = " It has all its steps, so nothing is trained." if has_all_steps else ""
        warnings.warn(f"{checkpoint} comes from a run with other settings: {changed['settings']}.{rest}", stacklevel=2)
        return has_all_steps, (earlier if has_all_steps else origin)["settings"]
    return state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"], origin["settings"]


@contextmanager
def replacing_result(folder: Path, facts: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder to save into. Only once that has worked do its files replace an earlier run's."""
    staging = folder / _STAGING_NAME
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        # A tokenizer file or weight shard that stayed behind would be loaded with the new ones.
        facts["files"] = sorted(path.name for path in staging.iterdir())
        if (folder / FACTS_NAME).is_file():
            earlier = _read_json(folder / FACTS_NAME)["files"]
            for path in folder.iterdir():
                if path.name in earlier and path.name not in facts["files"]:
                    path.unlink()
        for name in facts["files"]:
            (staging / name).replace(folder / name)
        write_json(folder / FACTS_NAME, facts)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_json(path: Path, value: dict[str, Any]) -> None:
    """Write all of the file or none of it."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _checkpoints(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(filter(Path.is_dir, paths), key=lambda path: int(path.name.removeprefix("checkpoint-")))
