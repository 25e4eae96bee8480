"""`train` and `evaluate` on records."""

import json
import random
import shutil

import copy_task
import pytest
import tiny
import tiny_chat
import torch
from copy_task import facts, weights, write_rows
from datasets import Dataset
from markdown_it import MarkdownIt
from transformers import pipeline

from pgn_hf.cli import main
from pgn_hf.data.pairs import Pairs
from pgn_hf.loading.models import prepare
from pgn_hf.records.schema import read_schema
from pgn_hf.training.arguments import RunArguments
from pgn_hf.training.collator import TextCollator
from pgn_hf.training.record_evaluation import at_the_best_threshold, references
from pgn_hf.training.record_rows import in_windows, nearest_span
from pgn_hf.training.schedule import fit_to_records, total_steps, training_arguments
from pgn_hf.training.splits import Split

TEXT = {"type": "string"}
FIELDS = {
    "who": TEXT,
    "paid": {"type": "number"},
    "day": TEXT | {"format": "date"},
    "pets": {"type": "array", "items": TEXT},
}
SCHEMA = {"type": "object", "properties": FIELDS}
quick = copy_task.quick


def rows(count, seed=0):
    """Half of them have no amount."""
    chance = random.Random(seed)
    for _ in range(count):
        who, paid = "".join(chance.choices("bdklmnaeiou", k=6)).title(), chance.randrange(100, 999)
        if chance.random() < 0.5:
            yield {"source": f"name {who} was in", "record": {"who": who}}
        else:
            yield {"source": f"name {who} paid {paid}.50 in", "record": {"who": who, "paid": paid + 0.5}}


@pytest.fixture
def schema(tmp_path):
    return write_rows(tmp_path / "schema.json", [SCHEMA])


def run(*words):
    return main(list(map(str, words)))


def train(model, file, folder, *flags):
    return run("train", "--model", model, "--train-file", file, "--output-dir", folder, "--disable-tqdm", *flags)


def pairs_of(*texts_and_records):
    columns = [{"source": text, "target": json.dumps(record)} for text, record in texts_and_records]
    return Pairs(Dataset.from_list(columns), "rows")


def test_an_lstm_learns_records_and_its_checkpoint_needs_no_schema(schema, tmp_path, capsys, monkeypatch):
    file, unseen = write_rows(tmp_path / "a.jsonl", rows(200)), write_rows(tmp_path / "b.jsonl", rows(20, seed=1))
    out, flags = tmp_path / "lstm", ["--max-steps", 80, "--per-device-train-batch-size", 16, "--learning-rate", 0.03]
    flags += ["--encoder-hidden-size", 16, "--embedding-size", 32, "--dropout", 0, "--word-dropout", 0]
    assert train("lstm", file, out, "--schema", schema, "--validation-file", unseen, *flags) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["f1"] >= 90 and scores["fields"]["paid"]["labels"] > 5
    config = json.loads((out / "config.json").read_text())
    assert (config["record_schema"], config["record_threshold"]) == (json.dumps(SCHEMA), scores["threshold"])

    monkeypatch.chdir(tmp_path)
    assert run("evaluate", "--model", "lstm", "--input", unseen) == 0
    assert json.loads(capsys.readouterr().out).items() <= scores.items()

    card = (out / "README.md").read_text(encoding="utf-8")
    code, printed = (token.content for token in MarkdownIt().parse(card) if token.type == "fence")
    monkeypatch.chdir(out)
    exec(code, {})
    assert capsys.readouterr().out == printed
    assert f"| `paid` | {scores['fields']['paid']['labels']} |" in card


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("flags", [["chat", "--lora"], ["t5"], ["t5", "--no-copy"]], ids=" ".join)
def test_a_resumed_run_ends_as_an_unbroken_one_and_keeps_its_schema(schema, tmp_path, flags):
    model, file = tmp_path / "model", write_rows(tmp_path / "rows.jsonl", rows(10))
    backbone = tiny_chat.backbone() if flags[0] == "chat" else tiny.backbone("t5", 304, num_layers=1)
    tokenizer = tiny_chat.tokenizer() if flags[0] == "chat" else tiny.unigram_tokenizer()
    tokenizer.add_tokens(["|"])
    for part in backbone, tokenizer:
        part.save_pretrained(model)
    out, flags = tmp_path / "out", [*flags[1:], "--schema", schema, "--max-steps", 2, "--save-steps", 1]
    assert train(model, file, out, *flags) == 0
    shutil.copytree(out / "checkpoint-1", tmp_path / "again/checkpoint-1")
    assert train(model, file, tmp_path / "again", *flags, "--resume") == 0
    torch.testing.assert_close(weights(tmp_path / "again"), weights(out), rtol=0, atol=0)
    if "--lora" not in flags:
        before, after = weights(model), {name.removeprefix("backbone."): each for name, each in weights(out).items()}
        steps = {name: (after[name] - each).abs().max() / each.square().mean().sqrt() for name, each in before.items()}
        # Adam's first step moves a weight by the whole rate, and the second by at most half of it.
        assert (
            steps["shared.weight"] == 0 and 0.0099 < steps["decoder.block.0.layer.2.DenseReluDense.wo.weight"] < 0.016
        )
    assert facts(out)["data"]["train"]["labels"]["missing"] == 0
    assert list(pipeline("pointer-extraction", model=str(out))(context="name Bo")["record"]) == list(FIELDS)


def taught(*texts_and_records, limit=400):
    model, tokenizer = prepare(*tiny_chat.wrapped())
    model.config.update({"max_source_length": limit, "record_schema": json.dumps(SCHEMA)})
    split = in_windows(Split(pairs_of(*texts_and_records), {}, ""), read_schema(SCHEMA), tokenizer, model.config, True)
    labels = TextCollator(tokenizer, model)(split.pairs.rows.to_list())["labels"]
    return [tokenizer.backbone_tokenizer.decode(row[row >= 0]) for row in labels], split


def test_a_label_that_the_text_lacks_is_counted_and_never_teaches_the_end_of_a_record():
    with pytest.warns(UserWarning, match=r"3 of 7 labels are not in their text \(the first is /who, 'Ann Leeson'\)"):
        targets, split = taught(
            ("On 25 Dec 2018, Ann\nLee paid 9,50.", {"who": "ann lee", "paid": 9.5, "day": "2018-12-25"}),
            ("It was Ann Leesen.", {"who": "Ann Leeson"}),
            ("Bo came.", {"who": "Bo", "paid": 3}),
            ("Someone came.", {"who": "Bo"}),
            ("Nobody came.", {}),
        )
    assert targets == [
        "day: 25 Dec 2018 | who: Ann Lee | paid: 9,50<|end|>",
        "who: Ann Leesen<|end|>",
        "who: Bo",
        "none<|end|>",
    ]
    assert split.facts["labels"] == {"labels": 7, "near": 1, "missing": 2}
    with pytest.raises(ValueError, match="no text has a label"):
        taught(("Someone came.", {"who": "Bo"}))


def test_each_window_of_a_long_text_is_taught_its_own_values():
    pets = [f"Rex{number}" for number in range(30)]
    targets, split = taught((" ".join(f"It was {pet}." for pet in pets), {"pets": pets}), limit=60)
    assert len(targets) > 4 and split.facts["rows"] == 1
    listed = [target.removesuffix("<|end|>").replace("pets: ", "").split(" | ") for target in targets]
    assert listed == [[word[:-1] for word in text.split() if "Rex" in word] for text in split.pairs.rows["source"]]
    assert {pet for part in listed for pet in part} == set(pets)


@pytest.mark.parametrize(
    ("label", "found"),
    [("12, Main Stret, Leeds", "12 MAIN STREET,\nLEEDS"), ("40 High Road, York", None), ("9.58", None)],
)
def test_the_nearest_span(label, found):
    text = "Shop\n12 MAIN STREET,\nLEEDS\nTotal 9.50"
    assert ((span := nearest_span(text, label)) and text[slice(*span)]) == found


def test_a_typed_label_is_scored_by_its_value():
    pairs = pairs_of(("On 25/12/2018 and 03/04/2018: 1.250,00 €", {"paid": "1.250,00", "day": "03/04/2018", "who": 7}))
    assert references(pairs, read_schema(SCHEMA)) == [{"paid": [1250], "day": ["2018-04-03"], "who": ["7"]}]


@pytest.mark.parametrize(("wrong", "threshold"), [(20, 0.35), (1, 0)])
def test_the_threshold_rises_only_for_a_gain_above_chance(wrong, threshold):
    class Scripted:
        def stream(self, texts, **options):
            assert options["threshold"] == 0
            for at in range(len(texts)):
                pets = ["Rex", "Bo"][: 1 + (at < wrong)]
                yield {"record": {"who": None, "pets": pets}, "scores": {"/pets/0": 0.6, "/pets/1": 0.31}}

    scores = at_the_best_threshold(Scripted(), pairs_of(*[("Rex Bo", {"pets": ["Rex"]})] * 30), read_schema(SCHEMA))
    assert scores["threshold"] == threshold and (scores["f1"] > scores["f1_without_threshold"]) == bool(threshold)


@pytest.mark.parametrize(("count", "length"), [(300, 400), (13_000, 30), (2_000, 100)])
def test_runs_on_few_long_rows_and_on_many_short_ones_are_of_one_size(count, length):
    args = training_arguments({"output_dir": "unused"})
    fit_to_records(args, {}, RunArguments("any"), count, count * length)
    assert 450_000 < args.num_train_epochs * count * length < 550_000 and 400 < total_steps(args, count) < 700


def test_evaluate_scores_a_table_of_records_and_counts_spurious_values(schema, tmp_path, capsys):
    labelled = [{"source": "Bo paid 9,50", "record": {"who": "Bo", "paid": 9.5}}, {"source": "Rex came", "record": {}}]
    table = tmp_path / "found.csv"
    table.write_text('source,who,paid,day,pets,notes\n"Bo paid 9,50",Bo,9.50,,,\nRex came,Rex,,,,\n')
    both = [
        {"source": row["source"], "input_record": row["record"], "record": found}
        for row, found in zip(labelled, [labelled[0]["record"], {"who": "Rex"}], strict=True)
    ]
    file = write_rows(tmp_path / "rows.jsonl", labelled)
    for flags in ["--predictions", table, "--input", file], ["--predictions", write_rows(tmp_path / "b.jsonl", both)]:
        assert run("evaluate", "--schema", schema, *flags) == 0
        scores = json.loads(capsys.readouterr().out)
        assert (scores["precision"], scores["recall"], scores["fields"]["who"]["spurious"]) == (66.67, 100, 1)
        assert scores["labels_not_in_text"] == 0
    assert run("evaluate", "--schema", schema, "--predictions", table) == 1
    assert run("evaluate", "--schema", schema, "--predictions", table, "--input", write_rows(file, labelled[::-1])) == 1
    assert "is not for the rows of" in capsys.readouterr().err
