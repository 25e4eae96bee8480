"""Rows as Arrow: Parquet files, Hub data sets, and a `Dataset` that takes no memory."""

import mmap
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from operator import attrgetter

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

from .columns import Record
from .places import writing
from .text import FilePath, open_bytes

BATCH_ROWS = 256


def on_disk(batches: Iterable[pa.Table], name: str) -> datasets.Dataset:
    """A batch may add columns to those of the one before, and they are empty in earlier rows.

    The file has no name, so no run finds stale rows and not even a killed one leaves the user's texts behind.
    `Dataset.from_generator` would, and it drops a column that appears late.
    """
    place = f"the rows of {name} to the temporary folder {tempfile.gettempdir()} (TMPDIR)"
    with writing(place, only_room=True), tempfile.TemporaryFile() as file:
        for schema, alike in groupby(batches, attrgetter("schema")):
            with pa.ipc.new_stream(file, schema) as writer:
                for batch in alike:
                    writer.write(batch)
        if not file.tell():
            raise ValueError(f"{name} has no rows.")
        file.flush()
        mapped = pa.BufferReader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    parts = []
    while mapped.tell() < mapped.size():
        parts.append(pa.ipc.open_stream(mapped).read_all())
    empty, columns = pa.repeat("", max(map(len, parts))), parts[-1].column_names
    whole = [
        pa.table(part.columns + [empty[: len(part)]] * (len(columns) - part.num_columns), columns) for part in parts
    ]
    return datasets.Dataset(pa.concat_tables(whole), fingerprint=uuid.uuid4().hex)


def in_batches(rows: Iterator[dict[str, str]]) -> Iterator[pa.Table]:
    """Each row has the columns of the one before it, and may add some."""
    while batch := list(islice(rows, BATCH_ROWS)):
        yield pa.table({name: pa.array([row.get(name, "") for row in batch], pa.string()) for name in batch[-1]})


def batches_of(rows: datasets.Dataset) -> Iterable[pa.Table]:
    return rows.with_format("arrow").iter(BATCH_ROWS)


def read_parquet(path: FilePath) -> Iterator[Record]:
    with open_bytes(path) as file:
        try:
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            yield from _records(parquet.iter_batches(BATCH_ROWS, use_threads=False), str(path))
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a Parquet file, or is damaged: {error}") from None


def read_dataset(name: str, config: str | None, split: str | None) -> tuple[str, Iterator[Record]]:
    """Return what to call the split, and its rows. With no `split`, take the validation, test or first one."""
    load = partial(datasets.load_dataset, name, config)
    try:
        rows = load(split=split)
        if split is None:
            split = next(choice for choice in ("validation", "test", *rows) if choice in rows)
            rows = rows[split]
        if rows.builder_name == "csv":  # It has taken 0042 for a number, and N/A for an empty cell.
            texts = datasets.Features(dict.fromkeys(rows.features, datasets.Value("string")))
            rows = load(split=split, features=texts, na_filter=False)
    except (datasets.exceptions.DatasetsError, ValueError, OSError, RuntimeError) as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise ValueError(
            f"Could not load the data set {name}: {error}{cause}\nCheck `dataset`, `dataset_config` and `split`."
        ) from None
    name = f"{name} ({config}, {split})" if config else f"{name} ({split})"
    return name, _records(batches_of(rows), name)


def _records(batches: Iterable[pa.Table | pa.RecordBatch], name: str) -> Iterator[Record]:
    rows = (row for batch in batches for row in _as_float64(batch).to_pylist())
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _as_float64(batch: pa.Table) -> pa.Table:
    """By way of text: as a Python float, a float32's 0.1 would be 0.10000000149011612."""
    as_text, as_float = (pa.schema(_retyped(field, to) for field in batch.schema) for to in (pa.string(), pa.float64()))
    return batch.cast(as_text).cast(as_float)


def _retyped(field: pa.Field, stand_in: pa.DataType) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(_retyped(inner, stand_in) for inner in field.type))
    return field.with_type(stand_in) if pa.types.is_float32(field.type) else field
