"""An order of rows that puts similar lengths in one batch, so that little of it is padding."""

from typing import Any

import datasets
import numpy as np
import torch

EPOCH = "pgn_hf_epoch"
"""The key under which a row of text is told the epoch."""
_BATCHES_PER_WINDOW = 50


class LengthGroupedRows(torch.utils.data.Dataset):
    """Rows in an order that depends only on the seed and the epoch. Read them with a sequential sampler.

    Trainer's own `group_by_length` shuffles with the global random state, so a run that is resumed within an epoch
    meets other batches. It also reorders validation rows, which parts them from their OOV maps.
    """

    def __init__(self, rows: datasets.Dataset, lengths: np.ndarray, rows_per_step: int, seed: int) -> None:
        self.rows, self.lengths, self.rows_per_step, self.seed = rows, lengths, rows_per_step, seed
        # Shared, so that a data loader's persistent workers see each new order.
        self.order = torch.empty(len(rows), dtype=torch.int32).share_memory_()
        self.epoch = torch.tensor(-1).share_memory_()
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Accelerate's data loader calls this."""
        if epoch == self.epoch:
            return
        self.epoch.fill_(epoch)
        random = np.random.default_rng([self.seed, epoch])
        order = self.order.numpy()
        order[:] = np.arange(len(order), dtype=np.int32)
        random.shuffle(order)
        # The rows left over stay last, as the one short batch.
        whole = order[: len(order) - len(order) % self.rows_per_step]
        size = self.rows_per_step * _BATCHES_PER_WINDOW
        for start in range(0, len(whole), size):
            window = whole[start : start + size]
            window[:] = window[np.argsort(self.lengths[window], kind="stable")]
        random.shuffle(whole.reshape(-1, self.rows_per_step))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[dict[str, Any]]:
        rows = self.rows.__getitems__(self.order[indices].tolist())
        # Given the epoch, `SwappingCollator` treats a row of text alike in any batch.
        return [row | {EPOCH: int(self.epoch)} if "source" in row else row for row in rows]
