"""Train a Pointer Network on random convex hulls, and write its card."""

import sys
import time
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import ModelCard, ModelCardData
from transformers import Trainer, TrainingArguments, set_seed

from ..data.places import replacing_in
from ..modeling.configuration_pointer_network import PointerNetworkConfig
from ..modeling.modeling_pointer_network import PointerNetworkModel
from .geometry import closed_ring, random_sets, true_corners
from .scoring import score
from .solve import load_model, solve

MIN_POINTS = 5
MAX_SET_SIZE = 10_000
EXAMPLE = np.array([[0.0, 0.0], [0.0, 4.0], [1.0, 1.0], [4.0, 0.0]])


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


def train(recipe: Recipe, folder: Path) -> None:
    """Save the model and its card. On one machine, a recipe and a thread count always give the same weights."""
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Name a new or empty `output_dir`.")
    set_seed(recipe.seed)
    config = PointerNetworkConfig(
        pointer=recipe.pointer,
        hidden_size=recipe.hidden_size,
        num_hidden_layers=recipe.num_hidden_layers,
        constraint="ring",
        normalize=True,
        max_set_size=MAX_SET_SIZE,
    )
    model, start = PointerNetworkModel(config), time.perf_counter()
    with replacing_in(folder) as drafts, redirect_stdout(sys.stderr):
        arguments = TrainingArguments(
            str(drafts),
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
        Trainer(model, arguments, train_dataset=range(recipe.steps), data_collator=partial(_batch, recipe)).train()
        model.save_pretrained(drafts)
        _card(load_model(drafts), recipe, time.perf_counter() - start).save(drafts / "README.md")


def _batch(recipe: Recipe, number: list[int]) -> dict[str, torch.Tensor]:
    """Fresh sets of one size, so that no work is spent on padding."""
    # The spawn key keeps these sets apart from those of an evaluation, whatever its seed.
    rng = np.random.default_rng(np.random.SeedSequence(recipe.seed, spawn_key=number))
    size = int(rng.integers(MIN_POINTS, recipe.max_points, endpoint=True))
    # A ring starts at the leftmost point, which a network can learn; the smallest position is arbitrary.
    rows = [
        {"input_values": points, "labels": closed_ring(true_corners(points), int(points[:, 0].argmin()) + 1)}
        for points in random_sets(rng, recipe.batch_size, size)
    ]
    return PointerNetworkModel.collate(rows)


def _card(model: PointerNetworkModel, recipe: Recipe, seconds: float) -> ModelCard:
    sizes = sorted({MIN_POINTS, min(10, recipe.max_points), recipe.max_points})
    drawn = {size: list(random_sets(np.random.default_rng([0, size]), 1000, size)) for size in sizes}
    return ModelCard.from_template(
        ModelCardData(library_name="transformers", tags=["pointer-network", "convex-hull"]),
        template_path=str(Path(__file__).with_name("card.md.jinja")),
        recipe=recipe,
        flags=" ".join(f"--{name.replace('_', '-')} {value}" for name, value in asdict(recipe).items()),
        min_points=MIN_POINTS,
        max_set_size=f"{MAX_SET_SIZE:,}",
        parameters=f"{model.num_parameters():,}",
        sets=f"{recipe.steps * recipe.batch_size:,}",
        seconds=round(seconds),
        threads=torch.get_num_threads(),
        versions=", ".join(f"{name} {version(name)}" for name in ("pgn_hf", "transformers", "torch")),
        scores={size: score(sets, solve(model, sets)) for size, sets in drawn.items()},
        example=" ".join(f"{value:g}" for value in EXAMPLE.flat),
        answer=" ".join(map(str, solve(model, [EXAMPLE])[0])),
    )
