import csv
import json

import pytest
import tiny
from transformers import pipeline

from pgn_hf.cli import main

TEXTS = [tiny.SOURCES[0], "", "=cat"]
QUESTIONS = {"who": "a cat?", "where": "is x=1?"}
FLAGS = [f"--question={name}={question}" for name, question in QUESTIONS.items()]

pytestmark = pytest.mark.filterwarnings("ignore:.*cut at the length limit")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model, tokenizer = tiny.wrapped("bart")
    model.generation_config.update(max_new_tokens=6)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def expected(folder):
    extract = pipeline("pointer-extraction", model=folder, threshold=0, min_new_tokens=5, batch_size=1)
    return {name: extract(question=question, context=TEXTS) for name, question in QUESTIONS.items()}


@pytest.fixture
def run(folder, capsys):
    def run(*argv, status=0):
        flags = ["--model", folder, "--threshold=0", "--min-new-tokens=5", "--batch-size=1"]
        assert main(["extract", *flags, *map(str, argv)]) == status
        return capsys.readouterr()

    return run


def test_one_question_gives_the_pipelines_results_though_it_holds_an_equals_sign(run, expected):
    lines = run("--question", QUESTIONS["where"], "--json", *TEXTS).out.splitlines()
    assert list(map(json.loads, lines)) == [
        {"source": text} | result for text, result in zip(TEXTS, expected["where"], strict=True)
    ]


def test_each_row_may_have_its_own_question(run, expected, tmp_path):
    (tmp_path / "in.csv").write_text(f"ask,text\na cat?,{TEXTS[0]}\n,a dog\nis x=1?,{TEXTS[2]}\n", encoding="utf-8")
    lines = run("--input", tmp_path / "in.csv", "--question-column", "ask").out.splitlines()
    assert lines == [expected["who"][0]["answer"], "", expected["where"][2]["answer"]]


def test_named_questions_are_columns_that_spare_the_inputs_and_stay_text(run, expected, tmp_path):
    (tmp_path / "in.csv").write_text("who,text\n" + "".join(f"mine,{text}\n" for text in TEXTS), encoding="utf-8")
    assert "'who_2'" in run(*FLAGS, "--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv").err
    header, *rows = csv.reader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert header == ["who", "text", "who_2", "where", "notes"]
    assert rows[0][:4] == ["mine", TEXTS[0], expected["who"][0]["answer"], expected["where"][0]["answer"]]
    assert rows[1] == ["mine", "", "", "", ""]
    assert rows[2][2] == expected["who"][2]["answer"].replace("=", "'=")


def test_printed_answers_have_tabs_between_them_and_json_has_their_places(run, expected):
    first = {name: results[0] for name, results in expected.items()}
    assert run(*FLAGS, TEXTS[0]).out == "\t".join(result["answer"] for result in first.values()) + "\n"
    row = json.loads(run(*FLAGS, "--json", TEXTS[0]).out)
    for name, result in first.items():
        assert (row[name], row["details"][name]["start"]) == (result["answer"], result["start"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--question=a=Who?", "--question=a=Where?"], "a column 'a' already"),
        (["--question=source=Who?"], "a column 'source' already"),
        (["--question=a="], "asks nothing"),
        (["--question-column=ask"], "no column 'ask'"),
    ],
)
def test_bad_questions(run, flags, message):
    assert message in run(*flags, "a dog", status=1).err
