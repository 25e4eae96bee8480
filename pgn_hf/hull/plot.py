"""A picture of one set: the predicted and true hulls, then the pointer at each step."""

import math
import warnings

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..modeling.modeling_pointer_network import PointerNetworkModel
from .geometry import first_occurrences, true_ring, unit_box
from .solve import decode

MAX_STEPS = 47
MAX_NUMBERED_POINTS = 30
PREDICTED, TRUE, POINTER = "#0072b2", "#bbbbbb", "#d55e00"


def draw(model: PointerNetworkModel, points: np.ndarray, num_beams: int = 1) -> Figure:
    [path] = decode(model, [points], num_beams)
    if len(path) > MAX_STEPS:
        warnings.warn(f"The plot shows the first {MAX_STEPS} of {len(path)} steps.", stacklevel=2)
    pointer = _pointer(model, points, path[:MAX_STEPS])

    panels = 1 + len(pointer)
    columns = math.ceil(math.sqrt(1.5 * panels))
    rows = math.ceil(panels / columns)
    figure = Figure(figsize=(2.6 * columns, 2.6 * rows + 0.3), layout="constrained")
    overview, *steps = (figure.add_subplot(rows, columns, panel + 1) for panel in range(panels))

    truth = true_ring(points)
    points = unit_box(points)
    _draw_points(overview, points, f"{len(points):,} points")
    overview.plot(*points[np.array(truth) - 1].T, color=TRUE, linewidth=5, label="true hull", zorder=0)
    overview.plot(*points[np.array(path) - 1].T, color=PREDICTED, label="predicted hull")
    if len(points) <= MAX_NUMBERED_POINTS:
        for position, point in enumerate(points, 1):
            overview.annotate(str(position), point, xytext=(3, 3), textcoords="offset points", fontsize=8)
    for step, (axes, weights) in enumerate(zip(steps, pointer, strict=True)):
        _draw_points(axes, points, f"step {step + 1}: point {path[step]} ({weights[path[step] - 1]:.0%})")
        axes.plot(*points[np.array(path[: step + 1]) - 1].T, color=PREDICTED)
        label = None if step else "pointer (area is probability)"
        axes.scatter(points[:, 0], points[:, 1], s=250 * weights, color=POINTER, alpha=0.6, linewidths=0, label=label)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, markerscale=0.8)
    return figure


def _pointer(model: PointerNetworkModel, points: np.ndarray, path: list[int]) -> np.ndarray:
    """The probability of each point at each step of `path`: (steps, points)."""
    kept = first_occurrences(points)
    labels = np.searchsorted(kept, np.array(path) - 1) + 1
    with torch.no_grad():
        logits = model(torch.from_numpy(points[kept])[None], labels=torch.from_numpy(labels)[None]).logits
    pointer = np.zeros((len(path), len(points)))
    pointer[:, kept] = logits[0, :, 1:].exp().numpy()
    return pointer


def _draw_points(axes: Axes, points: np.ndarray, title: str) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=8 if len(points) <= 100 else 1, color="#333333", zorder=3)
    axes.set(xticks=[], yticks=[], xlim=(-1.2, 1.2), ylim=(-1.2, 1.2))
    axes.set_title(title, fontsize=10)
