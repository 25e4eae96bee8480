"""From the user's rows to training and validation pairs. Rows stay on disk throughout."""

import hashlib
import warnings
import zlib
from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from .arrow_rows import BATCH_ROWS, batches_of, on_disk
from .reader import Rows

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 1000


@dataclass(frozen=True)
class Pairs:
    """Rows of `source` and `target`, neither empty. `name` is for errors. Plain text has only a `source`."""

    rows: Dataset
    name: str

    @property
    def is_plain(self) -> bool:
        return "target" not in self.rows.column_names

    def digest(self) -> str:
        """Tells whether a resumed run has the data that it started with."""
        digest = hashlib.sha256()
        for batch in self.rows.iter(BATCH_ROWS):
            digest.update(repr(batch).encode())
        return digest.hexdigest()

    def first(self, count: int | None) -> "Pairs":
        return self if count is None or count >= len(self.rows) else Pairs(self.rows.select(range(count)), self.name)

    def where(self, keep: np.ndarray, name: str) -> "Pairs":
        # `Dataset.filter` and `select` would make every later pass fetch its rows one by one.
        batches = zip(batches_of(self.rows), range(0, len(keep), BATCH_ROWS), strict=True)
        kept = (batch.filter(keep[start : start + BATCH_ROWS]) for batch, start in batches)
        return Pairs(on_disk(kept, name), name)


def usable_pairs(rows: Rows) -> tuple[Pairs, np.ndarray]:
    """Skip the rows with an empty side, and say how many there are. Also returns which rows were kept."""
    pairs = Pairs(rows.pairs(), rows.name)
    sides = (side for batch in pairs.rows.iter(BATCH_ROWS) for side in zip(*batch.values(), strict=True))
    keep = np.fromiter(map(all, sides), bool, len(pairs.rows))
    if keep.all():
        return pairs, keep
    if not keep.any():
        raise ValueError(
            f"{rows.name}: no row has both a source and a target. Check `source_columns` and `target_column`."
        )
    warnings.warn(
        f"{rows.name}: skipped {np.count_nonzero(~keep):,} of {len(keep):,} rows with an empty source or target "
        f"(the first is data row {keep.argmin() + 1:,}).",
        stacklevel=2,
    )
    return pairs.where(keep, rows.name), keep


def hold_out(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Split into training and validation pairs.

    A hash of the source decides, so a source that occurs twice is never on both sides,
    and runs with different seeds are scored on the same rows.
    """
    sources = (source for batch in pairs.rows.iter(BATCH_ROWS) for source in batch["source"])
    hashes = np.fromiter((zlib.crc32(source.encode()) for source in sources), np.uint32, len(pairs.rows))
    distinct = np.unique(hashes)
    if len(distinct) < 2:
        raise ValueError(
            f"{pairs.name} has only one distinct source, so none can be held out. Add rows, or give `validation_file`."
        )
    wanted = min(MAX_HELD_OUT_ROWS, max(1, round(HELD_OUT_SHARE * len(hashes))))
    held = hashes <= min(np.partition(hashes, wanted - 1)[wanted - 1], distinct[-2])
    return pairs.where(~held, pairs.name), pairs.where(held, f"{pairs.name} (held out)")
