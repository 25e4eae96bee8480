"""Convex hulls from a trained Pointer Network. The network picks every corner; this module only batches."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch

from ..loading.damage import MODEL_FILES, check_files, naming_damage
from ..modeling.configuration_pointer_network import PointerNetworkConfig
from ..modeling.modeling_pointer_network import PointerNetworkModel
from .geometry import closed_ring, first_occurrences

SHIPPED_WEIGHTS = Path(__file__).with_name("weights")
# Batches small enough for the processor's cache are the fastest.
POINTS_PER_BATCH = 4096
SETS_PER_BATCH = 64


def load_model(folder: str | Path | None = None) -> PointerNetworkModel:
    """A hull model, by default the shipped one. It runs in float64: in large sets, rival directions are very close."""
    folder = SHIPPED_WEIGHTS if folder is None else folder
    check_files(folder, MODEL_FILES)
    try:
        settings, _ = PointerNetworkConfig.get_config_dict(folder)
    except OSError:
        settings = {}
    if not settings:
        raise FileNotFoundError(
            f"Found no config.json at {folder}. Name a folder that `pgn-hf hull train` wrote, or its repo on the Hub."
        )
    for name, needed in {"model_type": PointerNetworkConfig.model_type, "input_size": 2, "constraint": "ring"}.items():
        if settings.get(name) != needed:
            raise ValueError(f"{folder} is not a hull model: its {name} is {settings.get(name)!r}, not {needed!r}.")
    with naming_damage(folder):  # A model on the Hub has its files only now.
        return PointerNetworkModel.from_pretrained(folder, dtype=torch.float64, use_safetensors=True)


def decode(model: PointerNetworkModel, sets: Sequence[np.ndarray], num_beams: int = 1) -> list[list[int]]:
    """The positions in the order that the network points at them. It sees a repeated point only where it first is."""
    kept = [first_occurrences(points) for points in sets]
    by_size = defaultdict(list)
    for row, indices in enumerate(kept):
        by_size[len(indices)].append(row)

    paths: list[list[int]] = [[] for _ in sets]
    for size, rows in by_size.items():
        batch_size = max(1, min(SETS_PER_BATCH, POINTS_PER_BATCH // size) // num_beams)
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            points = torch.from_numpy(np.stack([sets[row][kept[row]] for row in batch]))
            for row, positions in zip(batch, model.generate(points, num_beams=num_beams).tolist(), strict=True):
                paths[row] = [int(kept[row][position - 1]) + 1 for position in takewhile(bool, positions)]
    return paths


def solve(model: PointerNetworkModel, sets: Sequence[np.ndarray], num_beams: int = 1) -> list[list[int]]:
    """Each set's ring: positions from 1, starting at the smallest and closed by it."""
    return [closed_ring(path[:-1], min(path)) for path in decode(model, sets, num_beams)]
