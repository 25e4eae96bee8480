"""The run's folder: what may be written there, which checkpoint to go on from, and whether it is the same run's."""

import json
import re
import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..data.places import probe, replacing, replacing_in
from ..loading.damage import MODEL_FILES, check_files
from .arguments import RunArguments

CARD_NAME, FACTS_NAME, PLOT_NAME = "README.md", "training_run.json", "curves.png"
RESULT_FILES = (*MODEL_FILES, CARD_NAME, FACTS_NAME, PLOT_NAME)
KEPT_NAME = "before-training"
"""Where a run whose `model` is its own `output_dir` keeps the model that it starts from."""
# Written into a checkpoint last, so it also shows that the checkpoint is whole.
_ORIGIN_NAME = "origin.json"
# Is there until the first checkpoint is whole, so that one that was cut short is told from a user's own folder.
_UNSAVED_NAME = ".nothing-saved"
_WEIGHTS = ("*model*.safetensors", "*model*.bin")
# Without one of these, Trainer goes on in silence with a new optimizer, learning rate or random state.
_STATE = ("optimizer.pt", "scheduler.pt", "rng_state*.pth")
_RESTORE = "Restore it, or delete that checkpoint to go on from the one before, if there is one."
_OF_THE_MODEL = ("base_model", "base_model_on_hub", "backbone", "copy_head", "lora_rank", "parameters", "lstm")
# Any other would be ignored, as a learning rate is, or would describe a model that was not trained that way.
_MAY_CHANGE = {
    *("num_train_epochs", "max_steps", "warmup_steps", "bf16", "fp16", "swap_share"),
    *("processes", "per_device_train_batch_size", "gradient_accumulation_steps"),
}

Facts = dict[str, Any]


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Those of `names` that are in no subfolder, and fit a pattern."""
    return [name for name in names if "/" not in name and any(map(Path(name).match, patterns))]


def checkpoints(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(filter(Path.is_dir, paths), key=lambda path: int(path.name.removeprefix("checkpoint-")))


def check_folder(folder: Path, inputs: Iterable[str | None]) -> None:
    """Refuse a folder that can't be written to, or where a run would delete one of its `inputs`."""
    try:
        probe(next(path for path in (folder, *folder.absolute().parents) if path.exists()))
    except OSError as error:
        raise OSError(f"Cannot write to {folder}: {error.strerror}. Choose another `output_dir`.") from None
    doomed = {path.resolve() for path in (*checkpoints(folder), *_files(folder, RESULT_FILES))}
    for path in map(Path, filter(None, inputs)):
        if doomed.intersection([path.resolve(), *path.resolve().parents]):
            raise ValueError(f"A run in {folder} would delete {path}, which it reads. Choose another `output_dir`.")


def keep_model(folder: Path) -> None:
    kept, patterns = folder / KEPT_NAME, (*RESULT_FILES, "vocab.txt", "*.py")
    with replacing_in(kept, stale=_files(kept, patterns)) as drafts:
        for path in _files(folder, patterns):
            shutil.copyfile(path, drafts / path.name)


@contextmanager
def replacing_result(folder: Path, facts: Facts) -> Iterator[Path]:
    """Yield an empty folder to save into. Only once that has worked do its files replace an earlier run's."""
    # An adapter, a tokenizer's file or a shard that stayed behind would be loaded with the new files.
    stale = read_json(folder / FACTS_NAME).get("files", []) if (folder / FACTS_NAME).is_file() else []
    if _files(folder, ("config.json", "adapter_config.json")):
        stale = [*stale, *MODEL_FILES]
    with replacing_in(folder, _files(folder, stale)) as drafts:
        yield drafts
        facts["files"] = sorted(path.name for path in drafts.iterdir())
    write_json(folder / FACTS_NAME, facts)


class OriginCallback(TrainerCallback):
    """Record in each checkpoint the data and settings that it came from."""

    def __init__(self, facts: Facts) -> None:
        self.origin = _origin(facts) | {"card": facts["card"]}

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


def finished_facts(folder: Path, facts: Facts, may_replace: bool) -> Facts | None:
    """Those of the run that is saved in `folder`, if it is the one that starts with `facts`."""
    earlier = read_json(folder / FACTS_NAME)
    try:
        _check_same_run(folder, _origin(earlier), facts, ["processes"])
    except ValueError:
        if may_replace:
            return None
        raise
    return earlier


def check_checkpoint(checkpoint: Path, facts: Facts, total_steps: int) -> bool:
    """Refuse a checkpoint of another run. Returns whether it is over: then `facts` get the settings that it had."""
    state = read_json(checkpoint / "trainer_state.json")
    is_over = state["global_step"] >= total_steps
    if (checkpoint / _ORIGIN_NAME).is_file():  # Else the user's own script wrote it.
        if changed := _check_same_run(checkpoint, read_json(checkpoint / _ORIGIN_NAME), facts, _MAY_CHANGE):
            rest = " It has all its steps, so nothing is trained." if is_over else ""
            warnings.warn(f"{checkpoint} comes from a run with other settings: {changed}.{rest}", stacklevel=2)
            facts["settings"] |= changed if is_over else {}
        else:
            is_over = state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"]
    fix = "Restore it, or start a new run elsewhere with this checkpoint as `model`. `save_only_model` writes none."
    for pattern in () if is_over else _STATE:
        _require(checkpoint, pattern.replace("*", ""), [pattern], fix)
    return is_over


def relink_best(checkpoint: Path) -> None:
    """Without its best checkpoint, Trainer would end with the last step's weights."""
    state, best = read_json(checkpoint / "trainer_state.json"), _best_of(checkpoint)
    if best and best.resolve() != Path(state["best_model_checkpoint"]).resolve():
        write_json(checkpoint / "trainer_state.json", state | {"best_model_checkpoint": str(best)})


def _origin(facts: Facts) -> Facts:
    """What a checkpoint and the run that goes on from it must have in common."""
    of_model = {name: facts.get(name) for name in _OF_THE_MODEL}
    return {"model": of_model, "data": facts.get("digests", {}), "settings": facts["settings"]}


def _check_same_run(place: Path, earlier: Facts, facts: Facts, may_change: Collection[str]) -> Facts:
    """`earlier` is an origin. Returns its values of the settings that have changed, as they may."""
    changed = {part: _differences(earlier[part], values) for part, values in _origin(facts).items()}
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
    nested = (name for name, value in changed.items() if isinstance(value, dict) and now[name])
    return changed | {name: _differences(earlier[name], now[name]) for name in nested}


def _check_whole(checkpoint: Path) -> None:
    check_files(checkpoint, [*MODEL_FILES, *_STATE, "trainer_state.json", _ORIGIN_NAME], _RESTORE)
    _require(checkpoint, "trainer_state.json")
    for folder in filter(None, [checkpoint, _best_of(checkpoint)]):  # The best is loaded at the end.
        _require(folder, "model.safetensors", _WEIGHTS)
        check_files(folder, _WEIGHTS, _RESTORE)


def _best_of(checkpoint: Path) -> Path | None:
    """Trainer records its path, which is wrong once the folder is moved or the command is run from another one."""
    recorded = read_json(checkpoint / "trainer_state.json").get("best_model_checkpoint")
    places = [checkpoint.resolve().with_name(Path(recorded).name), Path(recorded)] if recorded else []
    return next(filter(Path.is_dir, places), None)


def _require(folder: Path, name: str, patterns: Sequence[str] = (), fix: str = _RESTORE) -> None:
    if not any(path for pattern in patterns or [name] for path in folder.glob(pattern)):
        raise FileNotFoundError(f"{folder / name} is missing, and the run can't go on without it. {fix}")


def update_config(folder: Path, **settings: Any) -> None:
    write_json(folder / "config.json", read_json(folder / "config.json") | settings)


def write_json(path: Path, value: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _files(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_file() and matching([path.name], patterns)]
