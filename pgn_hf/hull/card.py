"""The model card of a hull model, filled from the facts of its run."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import ModelCard, ModelCardData

from .geometry import random_sets
from .scoring import score
from .solve import load_model, solve
from .train import MIN_POINTS, Recipe

EXAMPLE = np.array([[0.0, 0.0], [0.0, 4.0], [1.0, 1.0], [4.0, 0.0]])


def write_card(folder: Path, recipe: Recipe, seconds: float) -> None:
    """Measure the model that is saved in `folder`, and write its README.md there."""
    model = load_model(folder)
    scores = {}
    for size in sorted({MIN_POINTS, min(10, recipe.max_points), recipe.max_points}):
        sets = list(random_sets(np.random.default_rng([0, size]), 1000, size))
        scores[size] = score(sets, solve(model, sets))
    card = ModelCard.from_template(
        ModelCardData(library_name="transformers", tags=["pointer-network", "convex-hull"]),
        template_path=str(Path(__file__).with_name("card.md.jinja")),
        recipe=recipe,
        flags=" ".join(f"--{name.replace('_', '-')} {value}" for name, value in asdict(recipe).items()),
        min_points=MIN_POINTS,
        max_set_size=f"{model.config.max_set_size:,}",
        parameters=f"{model.num_parameters():,}",
        sets=f"{recipe.steps * recipe.batch_size:,}",
        seconds=round(seconds),
        threads=torch.get_num_threads(),
        versions=", ".join(f"{name} {version(name)}" for name in ("pgn_hf", "transformers", "torch")),
        scores=scores,
        example=" ".join(f"{value:g}" for value in EXAMPLE.flat),
        answer=" ".join(map(str, solve(model, [EXAMPLE])[0])),
    )
    card.save(folder / "README.md")
