"""Rows as an Arrow file on disk, which lasts as long as this process.

Nothing is shared or reused between runs, so no row can be stale and processes need not wait for one another.
"""

import atexit
import functools
import json
import math
import os
import shutil
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pyarrow as pa
from datasets import Dataset
from filelock import FileLock

from .columns import Record
from .fields import fields_of, to_json
from .places import writing
from .text import MAX_ROW_CHARACTERS, too_long

MAX_COLUMNS = 1_000
FIELDS = "<fields as JSON>"
_BATCH_CHARACTERS = 1_000_000
_FOLDER_PREFIX = "pgn_hf-rows-"


def store_records(records: Iterable[Record], name: str, keep_fields: bool) -> tuple[Dataset, dict[str, str]]:
    """Return the records as text, and for each column that holds lists or bytes, where the first is.

    With `keep_fields`, the column `FIELDS` has each record as JSON.
    """
    not_text: dict[str, str] = {}
    return store_batches(_batches(records, not_text, name, keep_fields), name), not_text


def store_batches(batches: Iterable[pa.Table], name: str) -> Dataset:
    """Write tables of text. Each has the columns of the one before it, and perhaps more after them."""
    path: Path | None = None
    for schema, alike in groupby(batches, lambda batch: batch.schema):
        earlier, path = path, _folder(os.getpid()) / f"{uuid.uuid4().hex}.arrow"
        place = f"the rows of {name} to the temporary folder {path.parent.parent} (TMPDIR)"
        with writing(place, only_room=True), pa.ipc.new_stream(str(path), schema) as writer:
            if earlier is not None:
                _move_rows(earlier, writer, schema)
            for batch in alike:
                writer.write(batch)
    if path is None:
        raise ValueError(f"{name} has no rows.")
    return Dataset.from_file(str(path))


def _move_rows(path: Path, writer: pa.RecordBatchStreamWriter, schema: pa.Schema) -> None:
    with pa.OSFile(str(path)) as file:
        for batch in pa.ipc.open_stream(file):
            empty = [pa.repeat("", len(batch))] * (len(schema) - batch.num_columns)
            writer.write(pa.record_batch(batch.columns + empty, schema=schema))
    path.unlink()


def _batches(records: Iterable[Record], not_text: dict[str, str], name: str, keep_fields: bool) -> Iterator[pa.Table]:
    columns: dict[str, str] = {}
    binary: set[str] = set()
    rows: list[dict[str, str]] = []
    size = 0

    def cells(values: dict[str, object], place: str, prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, value in values.items():
            column = prefix + key
            if isinstance(value, dict):
                yield from cells(value, place, f"{column}.")
            elif isinstance(value, list):
                not_text.setdefault(column, place)
                yield column, json.dumps(value, ensure_ascii=False, default=str)
            elif isinstance(value, bytes):
                not_text.setdefault(column, place)
                binary.add(column)
                yield column, ""
            else:
                yield column, _scalar_text(value)

    def table() -> pa.Table:
        names = [FIELDS, *columns] if keep_fields else columns
        return pa.table({column: pa.array([row.get(column, "") for row in rows], pa.string()) for column in names})

    for place, values in records:
        row = dict(cells(values, place))
        text = "".join(row.values())
        if len(text) > MAX_ROW_CHARACTERS:
            raise too_long(place)
        try:
            (text + "".join(row)).encode()
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            raise ValueError(f"{place}: {half} is half of a character, such as a cut emoji. Remove it.") from None
        columns.update(row)
        if len(columns) > MAX_COLUMNS:
            raise ValueError(f"{place}: over the limit of {MAX_COLUMNS:,} columns. Give each text a row of its own.")
        if keep_fields:
            try:
                row[FIELDS] = to_json(fields_of(values))
            except RecursionError:
                raise ValueError(f"{place}: the row is nested too deeply.") from None
        rows.append(row)
        size += len(text) + len(row.get(FIELDS, "")) + 10 * len(columns)
        if size > _BATCH_CHARACTERS:
            yield table()
            rows, size = [], 0
    if rows and columns:
        yield table()
    if binary:
        warnings.warn(f"{name}: {len(binary)} column(s) of bytes are read as empty: {sorted(binary)}.", stacklevel=2)


def _scalar_text(value: object) -> str:
    if isinstance(value, str):
        return value
    # pandas writes a missing value as NaN.
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return json.dumps(value) if isinstance(value, bool) else str(value)


@functools.cache
def _folder(process: int) -> Path:
    """This process's folder. `Dataset.map` puts its cache files beside the rows, so they go with it."""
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
    """A process that was killed leaves its folder behind, unlocked."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):  # It is in use, or it is another user's.
            # The owner of a new folder may be about to lock it.
            if not folder.is_symlink() and time.time() - folder.stat().st_mtime > 60:
                with FileLock(folder / "lock", blocking=False):
                    pass
                shutil.rmtree(folder)
