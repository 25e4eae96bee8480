"""Parquet files and Hub data sets."""

from collections.abc import Iterable, Iterator

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

from .columns import Record, Wanted
from .fields import Row
from .text import FilePath, open_bytes

_BATCH_ROWS = 256


def read_parquet(path: FilePath, wanted: Wanted) -> Iterator[Record]:
    with open_bytes(path) as file:
        try:
            parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            batches = parquet.iter_batches(_BATCH_ROWS, use_threads=False)
            yield from _records((pa.Table.from_batches([batch]) for batch in batches), wanted, str(path))
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not a Parquet file, or is damaged: {error}") from None


def read_dataset(name: str, config: str | None, split: str | None, wanted: Wanted) -> tuple[str, Iterator[Record]]:
    """Return what to call the split, and its rows. With no `split`, take the validation, test or first one."""
    try:
        loaded = datasets.load_dataset(name, config, split=split)
    except (datasets.exceptions.DatasetsError, ValueError, OSError, RuntimeError) as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise ValueError(
            f"Could not load the data set {name}: {error}{cause}\nCheck `dataset`, `dataset_config` and `split`."
        ) from None
    if split is None:
        split = next(choice for choice in ("validation", "test", *loaded) if choice in loaded)
        loaded = loaded[split]
    name = f"{name} ({config}, {split})" if config else f"{name} ({split})"
    return name, _records(loaded.with_format("arrow").iter(_BATCH_ROWS), wanted, name)


def _records(batches: Iterable[pa.Table], wanted: Wanted, name: str) -> Iterator[Record]:
    number = 0
    for batch in batches:
        # As a Python float, a float32's 0.1 would be 0.10000000149011612.
        schema = batch.schema
        for stand_in in (pa.string(), pa.float64()):
            batch = batch.cast(pa.schema(_without_float32(field, stand_in) for field in schema))
        flat = batch
        while any(pa.types.is_struct(field.type) for field in flat.schema):
            flat = flat.flatten()
        if number == 0:
            wanted.choose(flat.column_names, name)
        rows = flat.to_pylist()
        for values in rows if flat is batch else map(Row, rows, batch.to_pylist()):
            number += 1
            yield f"{name}, row {number}", values


def _without_float32(field: pa.Field, stand_in: pa.DataType) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(_without_float32(inner, stand_in) for inner in field.type))
    return field.with_type(stand_in) if pa.types.is_float32(field.type) else field
