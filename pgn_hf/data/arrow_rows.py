"""Parquet files and Hub data sets."""

from collections.abc import Iterable, Iterator
from functools import partial

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

from .columns import Record
from .store import BATCH_ROWS, batches_of
from .text import FilePath, open_bytes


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
