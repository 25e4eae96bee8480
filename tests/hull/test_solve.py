"""The shipped weights."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pgn_hf.hull.geometry import random_sets, true_ring
from pgn_hf.hull.scoring import score
from pgn_hf.hull.solve import SHIPPED_WEIGHTS, load_model, solve


@pytest.fixture(scope="module")
def model():
    return load_model()


def fresh(count, size, distribution="uniform"):
    return list(random_sets(np.random.default_rng([7, size]), count, size, distribution))


def test_the_weights_are_small():
    assert sum(file.stat().st_size for file in SHIPPED_WEIGHTS.iterdir()) < 1_000_000


@pytest.mark.parametrize("distribution", ["uniform", "gaussian"])
@pytest.mark.parametrize(("size", "count"), [(3, 100), (5, 100), (50, 100), (500, 20), (2000, 5)])
def test_hulls_are_exact(model, distribution, size, count):
    sets = fresh(count, size, distribution)
    assert score(sets, solve(model, sets))["exact"] >= 99


def test_mixed_sizes_come_back_in_order_with_beams(model):
    sets = [*fresh(2, 9), *fresh(1, 3), *fresh(1, 40), *fresh(3, 9)]
    assert solve(model, sets, num_beams=3) == [true_ring(points) for points in sets]


@settings(max_examples=25)
@given(st.integers(-290, 290), st.integers(-290, 290), st.floats(-1e8, 1e8))
def test_scale_and_offset_change_nothing(model, x_power, y_power, offset):
    [points] = fresh(1, 60)
    assert solve(model, [(points + offset) * [10.0**x_power, 10.0**y_power]]) == [true_ring(points)]


def test_the_largest_floats_do_not_overflow(model):
    assert solve(model, [np.array([[-1, -1], [-1, 1], [-0.5, -0.5], [1, -1]]) * 1.7e308]) == [[1, 4, 2, 1]]


def test_a_repeated_point_counts_where_it_first_occurs(model):
    points = np.array([[1, 1], [1, 1], [0, 4], [0.0, 0], [0, 4], [-0.0, 0], [4, 0], [4, 0]])
    assert solve(model, [points]) == [true_ring(points)] == [[3, 4, 7, 3]]


def test_points_on_edges_leave_the_area_whole(model):
    rng = np.random.default_rng(0)
    sets = [rng.integers(6, size=(25, 2)).astype(float) for _ in range(50)]
    result = score(sets, solve(model, sets))
    assert (result["simple"], result["area"]) == (100, 100)


def test_every_point_of_a_circle_is_a_corner(model):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    assert solve(model, [np.stack([np.cos(angles), np.sin(angles)], 1)]) == [[*range(1, 201), 1]]


def test_the_network_does_the_work(model, monkeypatch):
    sets = fresh(20, 30)
    untrained = load_model()
    torch.nn.init.normal_(untrained.scorer.mlp[0].weight)
    with monkeypatch.context() as patch:
        patch.delattr("pgn_hf.hull.geometry.ConvexHull")
        rings, guesses = solve(model, sets), solve(untrained, sets)
    assert score(sets, rings)["exact"] == 100
    assert score(sets, guesses)["exact"] == 0
