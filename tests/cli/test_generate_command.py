import csv
import io
import json

import pytest
import tiny
from transformers import pipeline

from pgn_hf.cli import main

TEXTS = [*tiny.SOURCES[:2], "", tiny.SOURCES[2]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model, tokenizer = tiny.wrapped("bart", trained=False)
    model.generation_config.update(max_new_tokens=5, force_p_gen=0.1, allow_custom_entries=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def expected(folder):
    return [result["generated_text"] for result in pipeline("pointer-generator", model=folder)(TEXTS, num_beams=2)]


def test_arguments_standard_input_and_files_give_the_pipelines_lines(folder, expected, tmp_path, capsys, monkeypatch):
    (tmp_path / "in.txt").write_text("\r\n".join(TEXTS), encoding="utf-16")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(TEXTS).encode())))
    for given in TEXTS, [], ["--input", str(tmp_path / "in.txt")]:
        assert main(["generate", "--model", folder, "--num_beams=2", *given]) == 0
        assert capsys.readouterr().out.splitlines() == expected


def test_json(folder, expected, capsys):
    assert main(["generate", TEXTS[0], "--model", folder, "--num-beams", "2", "--json", TEXTS[1]]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for row in rows:
        row.pop("notes", None)
    assert rows == [{"source": text, "generated_text": out} for text, out in zip(TEXTS[:2], expected, strict=False)]


def test_notes_stand_only_where_there_are_any_and_give_way_to_a_users_field(folder, tmp_path, capsys):
    (tmp_path / "in.csv").write_text("text,notes\na dog,mine\n,mine too\n", encoding="utf-8")
    assert main(["generate", "--model", folder, f"--input={tmp_path}/in.csv", "--json", "--min-new-tokens=5"]) == 0
    cut, empty = map(json.loads, capsys.readouterr().out.splitlines())
    assert (cut["notes"], cut["notes_2"][0]["kind"]) == ("mine", "output_cut")
    assert empty == {"text": "", "notes": "mine too", "source": "", "generated_text": ""}


def test_a_table_keeps_its_columns_and_is_not_overwritten(folder, expected, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(f"id,text\n0042,{TEXTS[0]}\n", encoding="utf-8")
    command = [
        "generate",
        "--model",
        folder,
        "--num-beams=2",
        f"--input={tmp_path}/in.csv",
        f"--output={tmp_path}/o.csv",
    ]
    assert main(command) == 0
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "o.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert rows[0].pop("notes").startswith("output_cut: ")
    assert rows == [{"id": "0042", "text": TEXTS[0], "generated_text": expected[0]}]


@pytest.mark.filterwarnings("ignore")
def test_a_long_source_is_cut_with_a_warning_that_no_filter_hides(folder, capsys):
    assert main(["generate", "--model", folder, "cat " * 100, "a"]) == 0
    assert "warning: 1 of 2 sources were cut to 64 tokens" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "./no/such/model", "a"], "Found no model at './no/such/model'"),
        (["--input", "missing.txt"], "missing.txt"),
        (["--input", "missing.txt", "a"], "Give one of them"),
        (["--device", "cuda:99", "a"], "no device 'cuda:99'"),
        (["--max-source-length", "99", "a"], "max_source_length is 99"),
        (["--tgt-lang", "de_DE", "a"], "no language codes"),
    ],
)
def test_errors_name_the_value(folder, arguments, message, capsys):
    assert main(["generate", "--model", folder, *arguments]) == 1
    captured = capsys.readouterr()
    assert message in captured.err
    assert not captured.out
