"""`pgn-hf hull`: convex hulls with a Pointer Network."""

import argparse
import dataclasses
import json
import sys
import time
import warnings

import numpy as np
from transformers.utils.logging import disable_progress_bar

from pgn_hf.data.places import probe, replacing, writing
from pgn_hf.hull.geometry import on_one_line, random_sets
from pgn_hf.hull.reading import read_sets
from pgn_hf.hull.scoring import score
from pgn_hf.hull.solve import load_model, solve


def run(arguments: argparse.Namespace) -> None:
    disable_progress_bar()
    {"train": _train, "solve": _solve, "evaluate": _evaluate}[arguments.action](arguments)


def _train(arguments: argparse.Namespace) -> None:
    # Trainer takes seconds to import, which `solve` need not wait for.
    from pgn_hf.hull.card import write_card
    from pgn_hf.hull.train import RECIPES, Recipe, train

    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Recipe)}
    recipe = dataclasses.replace(RECIPES[arguments.pointer], **{k: v for k, v in given.items() if v is not None})
    folder = arguments.output_dir
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Name a new or empty --output-dir.")
    with writing(folder):
        probe(folder)

    start = time.perf_counter()
    model = train(recipe)
    with writing(folder):
        model.save_pretrained(folder)
        write_card(folder, recipe, time.perf_counter() - start)
    print(f"Saved the model and its card in {folder}.", file=sys.stderr)


def _solve(arguments: argparse.Namespace) -> None:
    if arguments.plot and arguments.plot.exists():
        raise FileExistsError(f"{arguments.plot} exists. Remove it, or name another --plot.")
    model = load_model(arguments.model)
    sets = read_sets(arguments.input, model.config.max_set_size, arguments.encoding)
    if arguments.plot:
        from pgn_hf.hull.plot import draw

        if len(sets) > 1:
            warnings.warn(f"The plot shows the first of {len(sets):,} sets.", stacklevel=1)
        figure = draw(model, sets[0], arguments.num_beams)
        with replacing(arguments.plot) as draft:
            figure.savefig(draft, format=arguments.plot.suffix[1:] or "png")
    for ring in solve(model, sets, arguments.num_beams):
        with writing("standard output"):
            print(*ring)


def _evaluate(arguments: argparse.Namespace) -> None:
    model = load_model(arguments.model)
    limit = model.config.max_set_size
    if arguments.input:
        sets = read_sets(arguments.input, limit, arguments.encoding)
        print(json.dumps(score(sets, solve(model, sets, arguments.num_beams))))
        return
    if max(arguments.points) > limit:
        raise ValueError(f"--points {max(arguments.points)} is past this model's limit of {limit:,}.")
    scores = {}
    for size in arguments.points:
        drawn = random_sets(np.random.default_rng([arguments.seed, size]), arguments.sets, size, arguments.distribution)
        sets = list(drawn * arguments.scale + arguments.offset)
        if any(not np.isfinite(points).all() or on_one_line(points) for points in sets):
            raise ValueError(f"In float64, --scale {arguments.scale} and --offset {arguments.offset} leave no hull.")
        scores[size] = score(sets, solve(model, sets, arguments.num_beams))
        print(f"{size} points: {scores[size]['exact']}% exact", file=sys.stderr)
    print(json.dumps(scores))
