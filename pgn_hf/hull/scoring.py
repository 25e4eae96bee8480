"""Score predicted rings against SciPy's hulls, by the measures of the Pointer Networks paper."""

from collections.abc import Sequence

import numpy as np

from .geometry import true_ring, unit_box


def score(sets: Sequence[np.ndarray], rings: Sequence[list[int]]) -> dict[str, float | None]:
    """Percentages: `exact` polygons, `simple` ones (no edges cross), and the true hull's `area` that those cover."""
    exact, covered = 0, []
    for points, ring in zip(sets, rings, strict=True):
        truth = true_ring(points)
        corners, true_corners = (unit_box(points)[np.array(positions) - 1] for positions in (ring, truth))
        exact += ring == truth
        if ring == truth or not _crosses_itself(corners):
            covered.append(_area(corners) / _area(true_corners))
    return {
        "sets": len(sets),
        "exact": round(100 * exact / len(sets), 3),
        "simple": round(100 * len(covered) / len(sets), 3),
        "area": round(100 * float(np.mean(covered)), 3) if covered else None,
    }


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _area(corners: np.ndarray) -> float:
    return abs(float(_cross(corners[:-1], corners[1:]).sum())) / 2


def _crosses_itself(corners: np.ndarray) -> bool:
    """Two edges cross when each has the other's ends on opposite sides."""
    sides = _cross(np.diff(corners, axis=0)[:, None], corners[None] - corners[:-1, None])  # (edge, corner)
    sides = np.sign(sides.round(12))  # Rounding must not put a point of the edge's own line on one side.
    straddles = sides[:, :-1] * sides[:, 1:] < 0
    return bool((straddles & straddles.T).any())
