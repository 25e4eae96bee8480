import html
import re

import pytest
import tiny

from pgn_hf.cli import main
from pgn_hf.tasks.generation import PointerGeneratorPipeline


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PointerGeneratorPipeline(*tiny.wrapped(), device="cpu").save_pretrained("model")
    return lambda *words, verb="explain": main([verb, "--model", "model", "--max-new-tokens", "5", *words])


def texts(page, kind):
    found = re.findall(rf'<p class="{kind}"[^>]*>(.*?)</p>', page.read_text(encoding="utf-8"), re.DOTALL)
    return [html.unescape(re.sub("<[^>]*>", "", markup)) for markup in found]


def test_the_page_has_the_outputs_of_generate(explain, tmp_path, capsys):
    sources = [*tiny.SOURCES, "", "</script> <b> {{ x }} ---"]
    assert explain("--num-beams", "2", "--", *sources, verb="generate") == 0
    outputs = capsys.readouterr().out.splitlines()
    assert explain("--num-beams", "2", "--output", "page.html", "--", *sources) == 0
    assert any(outputs) and not capsys.readouterr().out
    assert (texts(tmp_path / "page.html", "source"), texts(tmp_path / "page.html", "output")) == (sources, outputs)


def test_says_how_many_texts_it_left_out(explain, tmp_path, capsys):
    (tmp_path / "texts.txt").write_text("\n".join(tiny.SOURCES), encoding="utf-8")
    assert explain("--input", "texts.txt", "--output", "page.html", "--max-examples", "2") == 0
    assert "shows the first 2 of 3 texts" in capsys.readouterr().err
    assert texts(tmp_path / "page.html", "source") == tiny.SOURCES[:2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["a", "--output", "old.html"], "old.html exists"),
        (["a", "--output", "page.csv"], "must name an .html file"),
        (["a", "--output", "nowhere/page.html"], "there is no folder nowhere"),
        (["--input", "old.html", "--output", "old.html", "--overwrite"], "is the input file"),
        (["a", "--output", "old.html", "--overwrite", "--device", "none"], "no device"),
    ],
)
def test_a_refusal_leaves_files_as_they_were(explain, tmp_path, capsys, flags, message):
    (tmp_path / "old.html").write_text("kept")
    assert explain(*flags) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "old.html").read_text() == "kept"


def test_overwrites_when_asked(explain, tmp_path):
    (tmp_path / "old.html").write_text("replaced")
    assert explain("a dog", "--output", "old.html", "--overwrite") == 0
    assert texts(tmp_path / "old.html", "source") == ["a dog"]


def test_the_page_has_the_summary_of_a_long_document(explain, tmp_path, capsys):
    source = "\n\n".join(["the cat met a dog in the mat. a dog sat on the cat."] * 4)
    (tmp_path / "long.txt").write_text(source)
    flags = "--document", "long.txt", "--max-source-length", "40"
    assert explain(*flags, verb="summarize") == 0
    assert explain(*flags, "--summarize", "--output", "page.html") == 0
    assert texts(tmp_path / "page.html", "source") == [source]
    assert texts(tmp_path / "page.html", "output") == capsys.readouterr().out.splitlines()
    assert "no proof that it is true" in (tmp_path / "page.html").read_text(encoding="utf-8")
