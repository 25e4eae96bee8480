"""`pgn-hf hull`: convex hulls with a Pointer Network."""

import argparse
import dataclasses
import json
import sys
import warnings
from pathlib import Path

from .flags import in_range

RECIPE_FLAGS = {
    "--max-points": (5, "train on sets of 5 to this many points (50; additive: 10)"),
    "--steps": (1, "training steps (6000; additive: 7000)"),
    "--batch-size": (1, "sets a step (32; additive: 128)"),
    "--hidden-size": (1, "the network's width (64; additive: 128)"),
    "--num-hidden-layers": (1, "its depth (3; additive: 1)"),
    "--seed": (0, "for the weights and the sets (0)"),
}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="pgn-hf hull", description="Convex hulls with a Pointer Network.")
    actions = parser.add_subparsers(required=True)

    train = actions.add_parser("train", help="train a model on random sets; the defaults give the shipped one")
    train.set_defaults(action="train")
    train.add_argument("--output-dir", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    train.add_argument(
        "--pointer", choices=["directions", "additive"], default="directions", help="additive is the paper's model"
    )
    for flag, (least, text) in RECIPE_FLAGS.items():
        train.add_argument(flag, type=in_range(int, least), metavar="N", help=text)
    train.add_argument("--learning-rate", type=float, metavar="R", help="its peak (3e-3; additive: 5e-3)")

    solver = actions.add_parser("solve", help="print each set's hull: positions from 1, counter-clockwise")
    solver.set_defaults(action="solve")
    evaluate = actions.add_parser("evaluate", help="score a model against SciPy, as one JSON object")
    evaluate.set_defaults(action="evaluate")
    for action in (solver, evaluate):
        action.add_argument(
            "--model", metavar="DIR", help="what `hull train` wrote, or its Hub name (the shipped model)"
        )
        action.add_argument(
            "--input",
            required=action is solver,
            metavar="FILE",
            help="a set a line (x1 y1 x2 y2 ...), or a point a line; - is stdin",
        )
        action.add_argument("--encoding", help="of a text file, such as gb18030 or cp1252")
        action.add_argument("--num-beams", type=in_range(int, 1), default=1, metavar="N", help="1 is greedy (1)")
    solver.add_argument("--plot", type=Path, metavar="PNG", help="draw the first set in this new file")

    fresh = evaluate.add_argument_group("random sets, used when there is no --input")
    fresh.add_argument("--points", type=in_range(int, 3), nargs="+", default=[5, 10, 50], metavar="N", help="(5 10 50)")
    fresh.add_argument("--sets", type=in_range(int, 1), default=1000, metavar="N", help="of each size (1000)")
    fresh.add_argument("--distribution", choices=["uniform", "gaussian"], default="uniform", help="(uniform)")
    fresh.add_argument("--scale", type=float, default=1.0, help="multiplies every coordinate (1)")
    fresh.add_argument("--offset", type=float, default=0.0, help="is then added to it (0)")
    fresh.add_argument("--seed", type=in_range(int, 0), default=0, metavar="N", help="(0)")
    return parser.parse_args(argv)


def run(arguments: argparse.Namespace) -> None:
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    {"train": _train, "solve": _solve, "evaluate": _evaluate}[arguments.action](arguments)


def _train(arguments: argparse.Namespace) -> None:
    from ..hull.train import RECIPES, Recipe, train  # Trainer takes seconds to import, which `solve` need not wait for.

    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Recipe)}
    changes = {name: value for name, value in given.items() if value is not None}
    train(dataclasses.replace(RECIPES[arguments.pointer], **changes), arguments.output_dir)
    print(f"Saved the model and its card in {arguments.output_dir}.", file=sys.stderr)


def _solve(arguments: argparse.Namespace) -> None:
    from ..data.places import replacing, writing
    from ..hull.reading import read_sets
    from ..hull.solve import load_model, solve

    if arguments.plot and arguments.plot.exists():
        raise FileExistsError(f"{arguments.plot} exists. Remove it, or name another --plot.")
    model = load_model(arguments.model)
    sets = read_sets(arguments.input, model.config.max_set_size, arguments.encoding)
    if arguments.plot:
        from ..hull.plot import draw

        if len(sets) > 1:
            warnings.warn(f"The plot shows the first of {len(sets):,} sets.", stacklevel=1)
        figure = draw(model, sets[0], arguments.num_beams)
        with replacing(arguments.plot) as draft:
            figure.savefig(draft, format=arguments.plot.suffix[1:] or "png")
    for ring in solve(model, sets, arguments.num_beams):
        with writing("standard output"):
            print(*ring)


def _evaluate(arguments: argparse.Namespace) -> None:
    import numpy as np

    from ..hull.geometry import on_one_line, random_sets
    from ..hull.reading import read_sets
    from ..hull.scoring import score
    from ..hull.solve import load_model, solve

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
