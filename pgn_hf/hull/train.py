"""Train a Pointer Network on random convex hulls."""

import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset
from transformers import Trainer, TrainingArguments, set_seed

from ..modeling.configuration_pointer_network import PointerNetworkConfig
from ..modeling.modeling_pointer_network import PointerNetworkModel
from .geometry import closed_ring, random_sets, true_corners

MIN_POINTS = 5
MAX_SET_SIZE = 10_000


@dataclass(frozen=True)
class Recipe:
    pointer: str
    hidden_size: int
    num_hidden_layers: int
    max_points: int
    steps: int
    batch_size: int
    learning_rate: float
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.learning_rate <= 1:
            raise ValueError(f"The learning rate is {self.learning_rate}. It must be above 0 and at most 1.")
        if self.max_points > MAX_SET_SIZE:
            raise ValueError(f"Sets of {self.max_points:,} points are past the limit of {MAX_SET_SIZE:,}.")


RECIPES = {
    "directions": Recipe("directions", 64, 3, max_points=50, steps=6000, batch_size=32, learning_rate=3e-3),
    "additive": Recipe("additive", 128, 1, max_points=10, steps=7000, batch_size=128, learning_rate=5e-3),
}


class HullBatches(Dataset):
    """An item is a whole batch of fresh sets. They have one size, so no work is spent on padding."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def __len__(self) -> int:
        return self.recipe.steps

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        # The spawn key keeps these sets apart from those of an evaluation, whatever its seed.
        rng = np.random.default_rng(np.random.SeedSequence(self.recipe.seed, spawn_key=[index]))
        size = int(rng.integers(MIN_POINTS, self.recipe.max_points, endpoint=True))
        # A ring starts at the leftmost point, which a network can learn; the smallest position is arbitrary.
        rows = [
            {"input_values": points, "labels": closed_ring(true_corners(points), int(points[:, 0].argmin()) + 1)}
            for points in random_sets(rng, self.recipe.batch_size, size)
        ]
        return PointerNetworkModel.collate(rows)


def train(recipe: Recipe) -> PointerNetworkModel:
    """The trained model, in eval mode. On one machine, a recipe and a thread count always give the same weights."""
    set_seed(recipe.seed)
    config = PointerNetworkConfig(
        pointer=recipe.pointer,
        hidden_size=recipe.hidden_size,
        num_hidden_layers=recipe.num_hidden_layers,
        constraint="ring",
        normalize=True,
        max_set_size=MAX_SET_SIZE,
    )
    model = PointerNetworkModel(config)
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        arguments = TrainingArguments(
            scratch,
            max_steps=recipe.steps,
            per_device_train_batch_size=1,
            learning_rate=recipe.learning_rate,
            warmup_steps=0.02,
            adam_beta2=0.99,
            seed=recipe.seed,
            use_cpu=True,
            logging_steps=0.1,
            save_strategy="no",
            remove_unused_columns=False,
            disable_tqdm=not sys.stderr.isatty(),
        )
        Trainer(model, arguments, train_dataset=HullBatches(recipe), data_collator=itemgetter(0)).train()
    return model.eval()
