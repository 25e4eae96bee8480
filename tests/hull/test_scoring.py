import numpy as np
import pytest

from pgn_hf.hull.scoring import score

SQUARE_AND_CENTRE = np.array([[0.0, 0], [2, 0], [2, 2], [0, 2], [1, 1]])


@pytest.mark.parametrize(
    ("ring", "exact", "simple", "area"),
    [
        ([1, 2, 3, 4, 1], 100, 100, 100),
        ([1, 4, 3, 2, 1], 0, 100, 100),
        ([1, 2, 3, 1], 0, 100, 50),
        ([1, 2, 3, 4, 5, 1], 0, 100, 75),
        ([1, 3, 2, 4, 1], 0, 0, None),
    ],
)
def test_rings_worked_out_by_hand(ring, exact, simple, area):
    assert score([SQUARE_AND_CENTRE], [ring]) == {"sets": 1, "exact": exact, "simple": simple, "area": area}


def test_area_is_the_mean_over_simple_polygons():
    rings = [[1, 2, 3, 4, 1], [1, 2, 3, 1], [1, 3, 2, 4, 1], [1, 3, 2, 4, 1]]
    assert score([SQUARE_AND_CENTRE + 1e12] * 4, rings) == {"sets": 4, "exact": 25, "simple": 50, "area": 75}
