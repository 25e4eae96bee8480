import json
from pathlib import Path

import copy_task
import pytest
from copy_task import write_rows
from results import open_results
from rouge_score.rouge_scorer import RougeScorer

from pgn_hf.cli import main

ROWS = [
    {"source": "the cat met 李. a dog sat", "target": "cat met 李"},
    {"source": "a dog", "target": ""},
    {"source": "a dog went to 京都", "target": "dog in 京都"},
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return copy_task.save_backbone(tmp_path_factory.mktemp("model"))


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "rows.jsonl", ROWS)


def evaluate(capsys, *flags):
    capsys.readouterr()
    assert main(["evaluate", *map(str, flags)]) == 0
    return json.loads(capsys.readouterr().out)


def test_scores_lines_of_predictions_against_their_own_rows(tmp_path, capsys, model):
    (tmp_path / "outputs.txt").write_text("cat met 李\nskipped with its row\n\n\n", encoding="utf-8")
    scores = evaluate(capsys, "--input", "rows.jsonl", "--predictions", "outputs.txt")
    assert (scores["rows"], scores["exact_match"], scores["rougeL"], scores["oov_recall"]) == (2, 50, 50, None)
    assert scores["intervals"]["exact_match"] == [0, 100]
    assert set(scores["baselines"]) == {"source", "lead_1", "lead_3"}
    scores = evaluate(capsys, "--input", "rows.jsonl", "--predictions", "outputs.txt", "--model", model)
    assert (scores["target_oovs"], scores["oov_recall"], scores["baselines"]["source"]["oov_recall"]) == (2, 50, 100)


@pytest.mark.parametrize("name", ["outputs.jsonl", "outputs.csv", "outputs.xlsx", "outputs.txt"])
def test_a_model_scores_as_what_it_generates(capsys, model, name):
    decoding = ["--model", str(model), "--max-new-tokens", "4", "--force-p-gen", "0", "--no-repeat-ngram-size", "1"]
    direct = evaluate(capsys, "--input", "rows.jsonl", *decoding)
    assert direct["rouge1"] > 0
    assert main(["generate", "--input", "rows.jsonl", "--output", name, *decoding]) == 0
    rows = ["--input", "rows.jsonl"] if name.endswith(".txt") else []
    assert evaluate(capsys, "--predictions", name, "--model", model, *rows) == direct


@pytest.mark.parametrize(
    ("kept", "name"), [("source", "source"), ("source", "Source"), ("source", "sentence"), ("id", "id")], ids=str
)
def test_predictions_for_other_rows_are_refused(tmp_path, capsys, kept, name):
    rows = [row | {"id": number} for number, row in enumerate(ROWS)]
    write_rows(tmp_path / "rows.jsonl", rows)
    written = [{name: row[kept], "generated_text": row["target"]} for row in rows]
    flags = ["--input", "rows.jsonl", "--predictions", "outputs.jsonl"]
    for others, number in (written[::-1], 1), ([*written[:2], written[2] | {name: "another"}], 3):
        write_rows(tmp_path / "outputs.jsonl", others)
        assert main(["evaluate", *flags]) == 1
        printed = capsys.readouterr()
        assert f"is not for the rows of rows.jsonl: in data row {number}" in printed.err and not printed.out
    write_rows(tmp_path / "outputs.jsonl", [row | {name: f" {row[name]}\n"} for row in written])
    assert evaluate(capsys, *flags)["exact_match"] == 100


def test_printed_json_is_a_table_whatever_its_files_name(tmp_path, capsys):
    written = [{"source": row["source"], "generated_text": row["target"]} for row in ROWS]
    flags = ["--input", "rows.jsonl", "--predictions", "outputs.txt"]
    write_rows(tmp_path / "outputs.txt", written)
    assert evaluate(capsys, *flags)["exact_match"] == 100
    write_rows(tmp_path / "outputs.txt", written[::-1])
    assert main(["evaluate", *flags]) == 1 and "is not for the rows" in capsys.readouterr().err


def test_targets_may_have_been_corrected_since(tmp_path, capsys):
    write_rows(tmp_path / "outputs.jsonl", [row | {"target": "old", "generated_text": row["target"]} for row in ROWS])
    assert evaluate(capsys, "--input", "rows.jsonl", "--predictions", "outputs.jsonl")["exact_match"] == 100


def test_two_columns_of_predictions_need_a_choice(tmp_path, capsys):
    rows = [row | {"generated_text": row["target"]} for row in ROWS]
    write_rows(tmp_path / "outputs.jsonl", [row | {"generated_text_2": "no"} for row in rows])
    assert main(["evaluate", "--predictions", "outputs.jsonl"]) == 1
    assert "both generated_text and generated_text_2" in capsys.readouterr().err
    assert evaluate(capsys, "--predictions", "outputs.jsonl", "--prediction-column", "generated_text_2")["rougeL"] == 0


def test_reads_aligned_files_a_data_set_and_a_named_column(tmp_path, capsys):
    for side in ("source", "target"):
        (tmp_path / side).write_text("".join(row[side] + "\n" for row in ROWS), encoding="utf-8")
    aligned = evaluate(capsys, "--input", "source", "--target-file", "target", "--predictions", "target")
    assert aligned["exact_match"] == 100
    (tmp_path / "set").mkdir()
    write_rows(tmp_path / "set" / "test.jsonl", ROWS)
    column = ["--predictions", "rows.jsonl", "--prediction-column", "target"]
    assert evaluate(capsys, "--dataset", tmp_path / "set", "--split", "test", *column) == aligned


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "missing.csv"], "missing.csv does not exist"),
        (["--input", "rows.jsonl", "--target-column", "title"], "has no column 'title'"),
        (
            ["--input", "rows.jsonl", "--predictions", "short.txt"],
            "short.txt has 2 predictions and rows.jsonl has 3 rows",
        ),
        (["--predictions", "rows.jsonl"], "Give one to --prediction-column"),
        (["--predictions", "short.txt"], "Give --input or --dataset"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(tmp_path, capsys, flags, message):
    (tmp_path / "short.txt").write_text("a\nb\n")
    assert main(["evaluate", "--model", "no-such-folder/no/model", *flags]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "rows.jsonl"], "give --model or --predictions"),
        (["--predictions", "rows.jsonl", "--num-beams", "2"], "--num-beams does nothing to --predictions"),
    ],
)
def test_flags_must_fit_together(capsys, flags, message):
    with pytest.raises(SystemExit):
        main(["evaluate", *flags])
    assert message in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:2 cell")
@pytest.mark.parametrize("name", ["outputs.jsonl", "outputs.csv"])
@pytest.mark.parametrize("column", ["summary_text", "translation_text"])
def test_finds_what_a_task_wrote(capsys, name, column):
    with open_results(name) as results:
        for target, written in ("- a cat", "- a cat"), ("a dog", "no"):
            row = {"source": "a b", "target": target}
            results.write(
                row, row["source"], {column: written, "notes": "output_cut: a long message, which is no text"}
            )
    capsys.readouterr()
    assert main(["evaluate", "--predictions", name]) == 0
    printed = capsys.readouterr()
    assert (json.loads(printed.out)["exact_match"], printed.err) == (50, "")
    write_rows(inputs := Path("inputs.jsonl"), [{"source": "a b", "target": text} for text in ("- a cat", "a dog")])
    assert evaluate(capsys, "--predictions", name, "--input", inputs)["exact_match"] == 50


def test_a_target_is_never_scored_against_itself(tmp_path, capsys):
    row = {"text": "a cat", "summary_text": "cat"}
    flags = ["--predictions", "outputs.jsonl", "--target-column", "summary_text"]
    for column in "generated_text", "summary_text_2":
        write_rows(tmp_path / "outputs.jsonl", [row | {column: "dog"}])
        assert evaluate(capsys, *flags)["exact_match"] == 0
    write_rows(tmp_path / "outputs.jsonl", [row | {"generated_text": "dog", "translation_text": "Hund"}])
    assert main(["evaluate", *flags]) == 1
    assert "both generated_text and translation_text. Name one with --prediction-column" in capsys.readouterr().err


@pytest.mark.parametrize("stem", [False, True])
def test_rouge_is_that_of_rouge_score_with_and_without_stems(tmp_path, capsys, stem):
    row = {"source": "Dogs ran quickly", "target": "The dog was running quickly", "generated_text": "the dogs runs"}
    write_rows(tmp_path / "outputs.jsonl", [row])
    scores = evaluate(capsys, "--predictions", "outputs.jsonl", *["--stem"] * stem)
    assert (scores["rouge1"], scores.get("stemmed", False)) == (75 if stem else 25, stem)
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=stem)
    for ours, text in (scores, row["generated_text"]), (scores["baselines"]["source"], row["source"]):
        for name, expected in scorer.score(row["target"], text).items():
            assert ours[name] == round(100 * expected.fmeasure, 2)
