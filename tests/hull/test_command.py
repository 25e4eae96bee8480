import json

import numpy as np
import pytest
from matplotlib.image import imread

from pgn_hf.cli import main
from pgn_hf.cli.hull import RECIPE_FLAGS
from pgn_hf.hull.plot import draw
from pgn_hf.hull.solve import load_model
from pgn_hf.hull.train import RECIPES

TINY = ["--steps", "3", "--batch-size", "4", "--max-points", "5", "--hidden-size", "8"]


@pytest.fixture
def hull(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sets.txt").write_text("0 0 0 4 1 1 4 0\n1,1,0,0,3,0,3,3,0,3 output 2 3 4 5 2\n")

    def run(*argv, status=0):
        assert main(["hull", *argv]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("beams", ["1", "4"])
def test_solve_works_at_once(hull, beams):
    assert hull("solve", "--input", "sets.txt", "--num_beams", beams) == ("1 4 2 1\n2 3 4 5 2\n", "")


def test_a_bad_line_stops_the_run_before_any_output(hull, tmp_path):
    (tmp_path / "bad.txt").write_text("0 0 0 4 4 0\n" + "1 2 " * 10_001)
    out, err = hull("solve", "--input", "bad.txt", status=1)
    assert out == ""
    assert "bad.txt, line 2: the set is past this model's limit of 10,000" in err


def test_a_plot_is_written_and_never_overwritten(hull, tmp_path):
    out, err = hull("solve", "--input", "sets.txt", "--plot", "hull.png")
    assert out == "1 4 2 1\n2 3 4 5 2\n"
    assert "first of 2 sets" in err
    assert imread(tmp_path / "hull.png").std() > 0
    assert "hull.png exists" in hull("solve", "--input", "sets.txt", "--plot", "hull.png", status=1).err


def test_the_plot_shows_both_hulls_and_the_pointer_at_each_step():
    overview, *steps = draw(load_model(), np.array([[1.0, 1], [1, 1], [0, 2], [4, 0], [3, 4]])).axes
    hulls = {line.get_label(): set(map(tuple, line.get_xydata())) for line in overview.lines}
    assert hulls["true hull"] == hulls["predicted hull"] == {(-1, 0), (-0.5, -0.5), (1, -1), (0.5, 1)}
    assert [axes.collections[1].get_sizes().argmax() + 1 for axes in steps] == [3, 1, 4, 5, 3]


def test_evaluate_prints_one_json_object(hull):
    perfect = {"exact": 100, "simple": 100, "area": 100}
    assert json.loads(hull("evaluate", "--input", "sets.txt").out) == {"sets": 2, **perfect}
    out, _ = hull("evaluate", "--points", "5", "20", "--sets", "9", "--distribution", "gaussian", "--offset", "1e9")
    assert json.loads(out) == {"5": {"sets": 9, **perfect}, "20": {"sets": 9, **perfect}}


@pytest.mark.parametrize("pointer", ["directions", "additive"])
def test_the_command_on_a_card_trains_the_same_weights_and_its_figures_hold(hull, tmp_path, pointer):
    assert hull("train", "--output-dir", "first", "--pointer", pointer, "--seed", "3", *TINY).out == ""
    card = (tmp_path / "first/README.md").read_text()
    hull(*card.partition("pgn-hf hull train")[2].splitlines()[0].replace("--output", "train --output").split())
    assert (tmp_path / "DIR/model.safetensors").read_bytes() == (tmp_path / "first/model.safetensors").read_bytes()

    scores = json.loads(hull("evaluate", "--model", "first", "--points", "5").out)["5"]
    assert scores["exact"] < 90
    assert f"| 5 | {scores['exact']} | {scores['simple']} | {scores['area']} |" in card


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("train --output-dir .", "is not empty"),
        ("train --output-dir new --learning-rate nan", "learning rate is nan"),
        ("train --output-dir new --max-points 10001", "past the limit"),
        ("solve --input missing.txt", "missing.txt does not exist"),
        ("solve --input sets.txt --model ./nowhere", "no config.json at ./nowhere"),
        ("solve --input sets.txt --model .", "its model_type is 't5'"),
        ("evaluate --points 10001", "past this model's limit"),
        ("evaluate --scale 0", "leave no hull"),
    ],
)
def test_bad_arguments_are_explained(hull, tmp_path, argv, message):
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    assert message in hull(*argv.split(), status=1).err


def test_the_help_gives_the_recipes_defaults():
    for flag, (_, text) in RECIPE_FLAGS.items():
        values = [getattr(RECIPES[pointer], flag[2:].replace("-", "_")) for pointer in ("directions", "additive")]
        assert text.endswith(f"({values[0]})" if values[0] == values[1] else f"({values[0]}; additive: {values[1]})")
