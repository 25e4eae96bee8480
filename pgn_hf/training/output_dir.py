"""The run's folder: what may be written there, and which checkpoint a run goes on from."""

import json
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..data.places import probe, replacing
from ..loading.damage import MODEL_FILES, check_files
from .arguments import RunArguments

FACTS_NAME = "training_run.json"
# Written into a checkpoint last, so it also shows that the checkpoint is whole.
_ORIGIN_NAME = "origin.json"
_STAGING_NAME = ".saving"
_WEIGHTS = ("*model*.safetensors", "*model*.bin")
# Without one of these, Trainer goes on in silence with a new optimizer, learning rate or random state.
_STATE = ("optimizer.pt", "scheduler.pt", "rng_state*.pth")
_RESTORE = "Restore it, or delete that checkpoint to go on from the one before, if there is one."
# Any other would be ignored, as a learning rate is, or would describe a model that was not trained that way.
_MAY_CHANGE_ON_RESUMING = {
    *("num_train_epochs", "max_steps", "warmup_steps", "bf16", "fp16", "swap_share"),
    *("processes", "per_device_train_batch_size", "gradient_accumulation_steps"),
}


def check_output_dir(folder: Path, run: RunArguments, checkpoint: Path | None) -> Path | None:
    """Refuse a folder that can't or mustn't be written to, and return the checkpoint to go on from, if any.

    A finished run that has no checkpoint is resumed from `folder` itself.
    """
    if Path(run.model).resolve() in map(Path.resolve, _checkpoints(folder)):
        raise ValueError(f"A new run in {folder} would delete {run.model}, its `model`. Choose another `output_dir`.")
    if checkpoint is not None and not (checkpoint / "trainer_state.json").is_file():
        raise ValueError(f"{checkpoint} is not a whole checkpoint. `resume` finds the last one in `output_dir`.")
    try:
        probe(next(path for path in (folder, *folder.absolute().parents) if path.exists()))
    except OSError as error:
        raise OSError(f"Cannot write to {folder}: {error.strerror}. Choose another `output_dir`.") from None

    check_files(folder, [FACTS_NAME], "Restore or delete it.")
    checkpoint = checkpoint or (last_checkpoint(folder) if run.resume else None)
    if checkpoint is not None:
        _check_checkpoint(checkpoint)
    elif run.resume and (folder / FACTS_NAME).is_file() and "digests" in _read_json(folder / FACTS_NAME):
        return folder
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


def check_inputs(folder: Path, inputs: Iterable[str | None]) -> None:
    """Refuse a file of data that lies where a run deletes or writes."""
    checkpoints = set(map(Path.resolve, _checkpoints(folder)))
    for name in filter(None, inputs):
        path = Path(name).resolve()
        is_result = path.parent == folder.resolve() and any(map(path.match, (*MODEL_FILES, FACTS_NAME, "README.md")))
        if is_result or checkpoints.intersection(path.parents):
            raise ValueError(f"A run in {folder} would delete {name}, which it reads. Move or rename that file.")


def _check_checkpoint(checkpoint: Path) -> None:
    check_files(checkpoint, [*MODEL_FILES, *_STATE, "trainer_state.json", _ORIGIN_NAME], _RESTORE)
    _require(checkpoint, "trainer_state.json")
    best = _read_json(checkpoint / "trainer_state.json").get("best_model_checkpoint")
    for folder in checkpoint, *([Path(best)] if best and Path(best).is_dir() else []):  # The best is loaded at the end.
        _require(folder, "model.safetensors", _WEIGHTS)
        check_files(folder, _WEIGHTS, _RESTORE)


def check_state(checkpoint: Path) -> None:
    """For a checkpoint that has training left to do."""
    fix = "Restore it, or start a new run elsewhere with this checkpoint as `model`. `save_only_model` writes none."
    for pattern in _STATE:
        _require(checkpoint, pattern.replace("*", ""), [pattern], fix)


def _require(folder: Path, name: str, patterns: Sequence[str] = (), fix: str = _RESTORE) -> None:
    if not any(path for pattern in patterns or [name] for path in folder.glob(pattern)):
        raise FileNotFoundError(f"{folder / name} is missing, and the run can't go on without it. {fix}")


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
    earlier["settings"].setdefault("generation_config", origin["settings"]["generation_config"])  # Not always recorded.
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


def finished_facts(folder: Path, origin: dict[str, Any], may_replace: bool) -> dict[str, Any] | None:
    """Those of the run that is saved in `folder`, if it is the one that `origin` describes."""
    facts = _read_json(folder / FACTS_NAME)
    earlier = {"model": facts, "data": facts["digests"], "settings": facts["settings"]}
    changed = {part: _differences(earlier[part], values) for part, values in origin.items()}
    changed["settings"].pop("processes", None)
    if not any(changed.values()):
        return facts
    if may_replace:
        return None
    what = "other rows" if changed["data"] else f"other settings: {changed['model'] | changed['settings']}"
    raise ValueError(
        f"{folder} has no checkpoint to go on from, and its model comes from a run with {what}. Repeat that run's "
        f"flags, or start a new run from its weights with `model` {folder} elsewhere."
    )


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, which is gone afterwards."""
    path = folder / _STAGING_NAME
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def replacing_result(folder: Path, facts: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder to save into. Only once that has worked do its files replace an earlier run's."""
    with staging(folder) as new:
        yield new
        facts["files"] = sorted(path.name for path in new.iterdir())
        # An adapter, a tokenizer's file or a shard that stayed behind would be loaded with the new files.
        earlier = _read_json(folder / FACTS_NAME).get("files", []) if (folder / FACTS_NAME).is_file() else []
        has_model = any((folder / name).is_file() for name in ("config.json", "adapter_config.json"))
        for path in list(folder.iterdir()):
            is_old = path.name in earlier or (has_model and any(map(path.match, MODEL_FILES)))
            if is_old and path.is_file() and path.name not in facts["files"]:
                path.unlink()
        for name in facts["files"]:
            (new / name).replace(folder / name)
        write_json(folder / FACTS_NAME, facts)


def write_json(path: Path, value: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _checkpoints(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(filter(Path.is_dir, paths), key=lambda path: int(path.name.removeprefix("checkpoint-")))
