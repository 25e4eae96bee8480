"""Rows as a `Dataset` on disk, in a folder of this process alone, so that no row can be stale."""

import atexit
import functools
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from operator import attrgetter
from pathlib import Path

import pyarrow as pa
from datasets import Dataset
from filelock import FileLock

from .places import writing

BATCH_ROWS = 256
_FOLDER_PREFIX = "pgn_hf-rows-"


def store_rows(rows: Iterator[dict[str, str]], name: str) -> Dataset:
    """A row may lack columns, which are then empty, and may bring new ones."""
    columns: dict[str, str] = {}

    def table(batch: list[dict[str, str]]) -> pa.Table:
        columns.update(chain.from_iterable(map(dict.items, batch)))
        return pa.table({column: pa.array([row.get(column, "") for row in batch], pa.string()) for column in columns})

    tables = filter(len, map(table, iter(lambda: list(islice(rows, BATCH_ROWS)), [])))
    parts = [store_batches(alike, name) for _, alike in groupby(tables, attrgetter("schema"))]
    if len(parts) == 1:
        return parts[0]
    return store_batches((table(batch.to_pylist()) for part in parts for batch in batches_of(part)), name)


def store_batches(batches: Iterator[pa.Table], name: str) -> Dataset:
    """`Dataset.from_generator` needs the columns first, hides the reader's errors, and would double its time."""
    if (first := next(batches, None)) is None:
        raise ValueError(f"{name} has no rows.")
    path = _folder(os.getpid()) / f"{uuid.uuid4().hex}.arrow"
    place = f"the rows of {name} to the temporary folder {path.parent.parent} (TMPDIR)"
    with writing(place, only_room=True), pa.ipc.new_stream(str(path), first.schema) as writer:
        for batch in chain([first], batches):
            writer.write(batch)
    return Dataset.from_file(str(path))


def batches_of(rows: Dataset) -> Iterable[pa.Table]:
    return rows.with_format("arrow").iter(BATCH_ROWS)


@functools.cache
def _folder(process: int) -> Path:
    """`Dataset.map` puts its cache files beside the rows, so they go with this folder."""
    _remove_abandoned_folders()
    folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))
    lock = FileLock(folder / "lock", thread_local=False)
    lock.acquire()

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # A forked worker must leave its parent's rows alone.
            lock.release()
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _remove_abandoned_folders() -> None:
    """A process that was killed leaves a copy of the user's texts behind, unlocked."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):  # It is in use, or it is another user's.
            # The owner of a new folder may be about to lock it.
            if not folder.is_symlink() and time.time() - folder.stat().st_mtime > 60:
                with FileLock(folder / "lock", blocking=False):
                    pass
                shutil.rmtree(folder)
