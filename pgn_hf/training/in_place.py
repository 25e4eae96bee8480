"""A run whose `model` is its own `output_dir`. The model that it starts from is kept in a subfolder."""

import copy
import shutil
import warnings
from pathlib import Path

from ..loading.damage import MODEL_FILES
from .arguments import LSTM, RunArguments
from .card import CARD_NAME
from .output_dir import FACTS_NAME, staging
from .plot import PLOT_NAME

KEPT_NAME = "before-training"
_FILES = (*MODEL_FILES, "vocab.txt", "*.py", CARD_NAME, FACTS_NAME, PLOT_NAME)


def starting_point(folder: Path, run: RunArguments, checkpoint: Path | None) -> RunArguments:
    """By the time of a resumed run, `model` may be its result, and adapters would be merged into it twice."""
    if _is_in_place(folder, run) and _is_own(checkpoint, folder) and (folder / KEPT_NAME).is_dir():
        run = copy.copy(run)
        run.model = str(folder / KEPT_NAME)
    return run


def keep_model(folder: Path, run: RunArguments, checkpoint: Path | None) -> None:
    if not _is_in_place(folder, run) or _is_own(checkpoint, folder):
        return
    kept = folder / KEPT_NAME
    with staging(folder) as new:
        for path in folder.iterdir():
            if path.is_file() and any(map(path.match, _FILES)):
                shutil.copyfile(path, new / path.name)
        if kept.exists():
            shutil.rmtree(kept)
        new.rename(kept)
    warnings.warn(f"This run will replace its own `model`. A copy of that is in {kept}.", stacklevel=2)


def _is_in_place(folder: Path, run: RunArguments) -> bool:
    return run.model != LSTM and Path(run.model).is_dir() and Path(run.model).resolve() == folder.resolve()


def _is_own(checkpoint: Path | None, folder: Path) -> bool:
    return checkpoint is not None and checkpoint.resolve().parent == folder.resolve()
