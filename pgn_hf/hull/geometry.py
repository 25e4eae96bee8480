"""Random point sets, and the true hulls that label them and score a prediction. Nothing here solves for a user."""

import numpy as np
from scipy.spatial import ConvexHull


def random_sets(rng: np.random.Generator, count: int, size: int, distribution: str = "uniform") -> np.ndarray:
    """(count, size, 2) points, uniform in the unit square or standard Gaussian."""
    shape = (count, size, 2)
    return rng.random(shape) if distribution == "uniform" else rng.standard_normal(shape)


def closed_ring(corners: list[int], start: int) -> list[int]:
    """The same cycle, starting at the corner `start` and closed by it."""
    at = corners.index(start)
    return corners[at:] + corners[: at + 1]


def true_corners(points: np.ndarray) -> list[int]:
    """SciPy's hull: positions from 1, counter-clockwise."""
    return (ConvexHull(points).vertices + 1).tolist()


def first_occurrences(points: np.ndarray) -> np.ndarray:
    """The indices, in order, that remain when a repeated point counts only where it first occurs."""
    return np.sort(np.unique(points, axis=0, return_index=True)[1])


def unit_box(points: np.ndarray) -> np.ndarray:
    """Map the bounding box to [-1, 1]. That keeps the hull and ratios of areas, and Qhull's tolerances need it."""
    low, high = points.min(0) / 2, points.max(0) / 2
    return (points - (low + high)) / (high - low)


def on_one_line(points: np.ndarray) -> bool:
    """Whether the points lie on one line, to within the rounding of their coordinates."""
    half_extent = points.max(0) / 2 - points.min(0) / 2
    if not half_extent.all():
        return True
    rounding = np.finfo(float).eps * (np.abs(points).max(0) / half_extent).max()
    scaled = unit_box(points)
    return np.linalg.matrix_rank(scaled - scaled.mean(0), tol=4 * rounding * len(points) ** 0.5) < 2


def true_ring(points: np.ndarray) -> list[int]:
    """The hull of any valid set, in the form that `solve` prints."""
    kept = first_occurrences(points)
    corners = [int(kept[corner - 1]) + 1 for corner in true_corners(unit_box(points[kept]))]
    return closed_ring(corners, min(corners))
