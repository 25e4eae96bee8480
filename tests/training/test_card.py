import copy_task
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from pgn_hf.loading.models import load
from pgn_hf.tasks.generation import PointerGeneratorPipeline
from pgn_hf.training.card import CardArguments, build_card

MARKUP = "</script> <b>x</b> {{ x }} {% x %}\n---\n``` `y` | *z* [a](b) &amp;\n# h"
quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


def parsed(card):
    return MarkdownIt("commonmark").enable("table").parse(card.text)


def blocks(card):
    return {token.info: token.content for token in parsed(card) if token.type == "fence"}


def run(tmp_path, model, *flags, rows=None):
    file = copy_task.write_rows(tmp_path / "names.jsonl", rows or copy_task.pairs(20))
    assert copy_task.train(model, file, tmp_path / "run", *flags) == 0
    return tmp_path / "run"


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return copy_task.save_backbone(tmp_path_factory.mktemp("models") / "tiny-t5")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, backbone):
    return run(tmp_path_factory.mktemp("card"), backbone, "--prefix", "copy: ", "--learning-rate", "0.00123")


@pytest.fixture(scope="module")
def pipe(folder):
    return PointerGeneratorPipeline(*load(folder), device="cpu")


def test_a_run_leaves_its_facts_in_its_card(folder):
    card, scores = ModelCard.load(folder / "README.md"), copy_task.facts(folder)["scores"]
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert results == {metric: scores[metric] for metric in results} and {"rougeL", "oov_recall"} < results.keys()
    assert {(result.dataset_name, result.dataset_split) for result in card.data.eval_results} == {
        ("Unnamed data", "held-out")
    }
    # A local folder's name would link to a stranger's repo.
    assert card.data.base_model is None and card.data.datasets is None
    for fact in ("`tiny-t5`, fine-tuned on the author's data", "author's data | 18 |", "`0.00123`", "`copy: `"):
        assert fact in card.text
    assert f"| {scores['baselines']['source']['rougeL']:.2f} |" in card.text
    assert "no better than that of the source" in card.text
    for leftover in ("None", "More information", "{{", str(folder.parent)):
        assert leftover not in card.content


def test_names_on_the_hub_become_links(folder, pipe):
    facts = copy_task.facts(folder) | {"base_model": "google-t5/t5-small", "base_model_on_hub": True}
    for name, split in facts["data"].items():
        split |= {"dataset": "someone/names", "config": "zh", "split": name, "held_out": False}
    data = build_card("run", facts, pipe, CardArguments("a cat")).data
    result = data.eval_results[0]
    assert (data.base_model, data.datasets) == ("google-t5/t5-small", ["someone/names"])
    assert (result.dataset_type, result.dataset_config, result.dataset_split) == ("someone/names", "zh", "validation")


@pytest.mark.parametrize(
    ("model", "flags"), [(None, ["--no-copy"]), ("lstm", []), ("lstm", ["--no-copy"]), ("lstm", ["--segment", "jieba"])]
)
def test_the_example_prints_what_the_card_says(tmp_path, backbone, monkeypatch, capsys, model, flags):
    """tests/training/test_hub.py runs one without pgn_hf. This has our classes, so it needs no remote code."""
    monkeypatch.chdir(run(tmp_path, model or backbone, "--card-example", "the name 京", *flags))
    card = ModelCard.load("README.md")
    capsys.readouterr()
    exec(blocks(card)["python"].replace(", trust_remote_code=True", ""), {})
    assert capsys.readouterr().out == blocks(card).get("text", "\n")
    assert ("trust_remote_code" in card.text) == (model == "lstm")
    assert ("pip install transformers torch jieba" in card.text) == ("jieba" in flags)


@pytest.mark.parametrize(("output", "is_shown"), [("Zoë Nowak, Kyoto", True), ("Zoë has measles", False)])
def test_the_built_in_examples_output_has_no_word_of_the_data(folder, pipe, monkeypatch, output, is_shown):
    monkeypatch.setattr("pgn_hf.training.card._run_example", lambda *_: output)
    card = build_card("run", copy_task.facts(folder), pipe, CardArguments())
    assert (output in card.content) == is_shown and "text = 'copy: Zoë Nowak" in card.text


def test_markup_stays_text(folder, pipe, monkeypatch, tmp_path):
    def card_with(text):
        facts = copy_task.facts(folder)
        for split in facts["data"].values():
            split["dataset"] = text
        facts["base_model"] = facts["settings"]["prefix"] = text
        monkeypatch.setattr(pipe.model.config, "prefix", text)
        monkeypatch.setattr("pgn_hf.training.card._run_example", lambda *_: text)
        build_card(text, facts, pipe, CardArguments(text, text)).save(tmp_path / "README.md")
        return ModelCard.load(tmp_path / "README.md")

    def structure(card):
        return [(token.type, [child.type for child in token.children or []]) for token in parsed(card)]

    card, line = card_with(MARKUP), MARKUP.replace("\n", " ")
    assert structure(card) == structure(card_with("plain"))
    assert card.data.model_name == card.data.eval_results[0].dataset_name == line
    inline = [child.content for token in parsed(card) for child in token.children or []]
    # The title, base model, data's name, prefix, two origins, and the prefix among the settings.
    assert inline.count(line) == 7
    assert blocks(card)["text"] == MARKUP + "\n"
    assert f"text = {MARKUP * 2!r}\n" in blocks(card)["python"]
