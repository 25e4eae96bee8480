"""The run's folder: what may be written there, and how a new model takes an old one's place."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..data.places import probe, replacing, replacing_in
from ..loading.damage import MODEL_FILES

CARD_NAME, FACTS_NAME, PLOT_NAME = "README.md", "training_run.json", "curves.png"
RESULT_FILES = (*MODEL_FILES, CARD_NAME, FACTS_NAME, PLOT_NAME)
KEPT_NAME = "before-training"
"""Where a run whose `model` is its own `output_dir` keeps the model that it starts from."""


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Those of `names` that are in no subfolder, and fit a pattern."""
    return [name for name in names if "/" not in name and any(map(Path(name).match, patterns))]


def checkpoints(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(filter(Path.is_dir, paths), key=lambda path: int(path.name.removeprefix("checkpoint-")))


def check_place(folder: Path, inputs: Iterable[str | None]) -> None:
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
def replacing_result(folder: Path, facts: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder to save into. Only once that has worked do its files replace an earlier run's."""
    # An adapter, a tokenizer's file or a shard that stayed behind would be loaded with the new files.
    stale = read_json(folder / FACTS_NAME).get("files", []) if (folder / FACTS_NAME).is_file() else []
    if _files(folder, ("config.json", "adapter_config.json")):
        stale += MODEL_FILES
    with replacing_in(folder, _files(folder, stale)) as drafts:
        yield drafts
        facts["files"] = sorted(path.name for path in drafts.iterdir())
    write_json(folder / FACTS_NAME, facts)


def write_json(path: Path, value: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _files(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_file() and matching([path.name], patterns)]
