import json
import runpy
from pathlib import Path

import datasets
import pytest

import pgn_hf
from pgn_hf.training.lstm import LstmArguments, build_lstm

SCRIPTS = Path(__file__).parents[2] / "scripts"


def script(name):
    return runpy.run_path(str(SCRIPTS / name))


def doc(source, score=None):
    label = "" if score is None else f"    <human_label>{score}</human_label>\n"
    summary = "    <summary>\n        标题\n    </summary>\n"
    return f"<doc id=0>\n{label}{summary}    <short_text>\n        {source}\n    </short_text>\n</doc>\n"


@pytest.fixture
def lcsts(tmp_path):
    parts = {"I": doc("甲") + doc("AT&T<新>") + doc("乙"), "II": doc("甲", 3) + doc("乙", 2), "III": doc("丙", 5)}
    for number, text in parts.items():
        (tmp_path / f"PART_{number}.txt").write_text(text, encoding="utf-8", newline="\r\n")
    return tmp_path


def test_lcsts_keeps_good_pairs_and_trains_on_none_of_them(lcsts):
    for _ in range(2):
        script("lcsts_to_jsonl.py")["convert"](lcsts, lcsts / "out")
    for split, sources in {"train": ["AT&T<新>", "乙"], "validation": ["甲"], "test": ["丙"]}.items():
        rows = map(json.loads, (lcsts / "out" / f"{split}.jsonl").read_bytes().splitlines())
        assert list(rows) == [{"source": source, "target": "标题"} for source in sources]


def test_lcsts_overwrites_no_other_rows(lcsts):
    (lcsts / "test.jsonl").write_text("mine")
    with pytest.raises(FileExistsError):
        script("lcsts_to_jsonl.py")["convert"](lcsts, lcsts)
    assert (lcsts / "test.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"), [(doc("甲")[:-8], "cut short"), (doc("甲")[:-8] + doc("乙"), "must have one <summary>")]
)
def test_a_broken_lcsts_part_is_named(lcsts, text, message):
    (lcsts / "PART_I.txt").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=f"PART_I.txt.*{message}"):
        script("lcsts_to_jsonl.py")["convert"](lcsts, lcsts / "out")


def test_the_picture_shows_a_slot_as_wholly_copied(tmp_path):
    pairs = datasets.Dataset.from_dict({"source": ["a"], "target": ["b"]})
    model, tokenizer = pgn_hf.add_copy_head(*build_lstm(pairs, LstmArguments()), gate_start=0.1, max_target_length=2)
    model.generation_config.min_new_tokens = 2
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    steps = script("lstm_picture.py")["draw"](str(tmp_path), "2-0").axes[0]
    generated, copied = (bars.datavalues[0] for bars in steps.containers)
    assert steps.get_xticklabels()[0].get_text() == "2-0\n(slot 0)"
    assert generated == pytest.approx(0, abs=1e-6)
    assert 0.3 < copied < 0.6  # of 0.9, which the pointer spreads over the word and the end token
