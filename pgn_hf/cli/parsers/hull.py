"""The flags of `pgn-hf hull`."""

import argparse
from pathlib import Path

from ..flags import in_range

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
        action.add_argument("--encoding", help="the file's encoding (detected)")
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
