import json
import unicodedata

import evaluate
import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score import rouge_scorer, tokenize

from pgn_hf.training import metrics
from pgn_hf.training.row_statistics import scored_sentences, scored_words

PREDICTIONS = ["The cats were running home. It rained all day.", "A dog barked at the mailman, twice!", "", "Yes"]
REFERENCES = ["It was raining all day. The cat runs home.", "The dog barked at the mailman.", "Nothing here.", "Yes"]


def sentences(text):
    return [text[start:end] for start, end in scored_sentences(text)]


def scores(*args, **kwargs):
    return metrics.statistics(*args, **kwargs).scores()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("基于BERT的2种模型。", "基 于 bert 的 2 种 模 型"),
        ("𠮷野家", "𠮷 野 家"),
        ("हिन्दी भाषा।", "हिन्दी भाषा"),
        ("தமிழ் மொழி", "தமிழ் மொழி"),
        ("Привет, МИР", "привет мир"),
        ("한국어 문장", "한국어 문장"),
        ("می\u200cخواهم بروم", "می\u200cخواهم بروم"),
        (unicodedata.normalize("NFD", "Łódź café"), "łódź café"),
    ],
)
def test_words(text, expected):
    assert scored_words(text) == expected.split()


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_words_are_the_reference_librarys(text):
    assert scored_words(text) == tokenize.tokenize(text, None)


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Li met J. Smith in the U.S. on Jan. 5.", " It cost $3.50!", ' "Why?" he asked'],
        ["他说：“好。”", "真的吗？！", "版本3.10发布了!", "完"],
        ["यह एक है।", " वह दो है।"],
        ["the mayor resigned .", " he was 52 ."],
        ["No full stop", "\nSecond line"],
    ],
)
def test_sentences(expected):
    text = "".join(expected)
    assert sentences(text) == [sentence.strip() for sentence in expected]
    assert metrics.baselines(text) == {"source": text, "lead_1": expected[0], "lead_3": "".join(expected[:3])}


@given(st.text('aB1 .?!\n"”。好'))
def test_sentences_lose_no_text(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())
    assert text.strip().startswith(metrics.baselines(text)["lead_3"])


def test_english_scores_are_the_reference_librarys():
    ours = scores(PREDICTIONS, REFERENCES)
    for name in ("rouge1", "rouge2", "rougeL", "rougeLsum"):
        scorer = rouge_scorer.RougeScorer([name], use_stemmer=name == "rougeLsum")
        pairs = zip(REFERENCES, PREDICTIONS, strict=True)
        rows = [scorer.score(r.replace(". ", ".\n"), p.replace(". ", ".\n"))[name].fmeasure for r, p in pairs]
        assert ours[name] == pytest.approx(100 * np.mean(rows))
    assert ours["rougeLsum"] > ours["rougeL"] + 10
    assert ours["bleu"] == pytest.approx(sacrebleu.corpus_bleu(PREDICTIONS, [REFERENCES]).score)
    assert ours["chrf"] == pytest.approx(sacrebleu.corpus_chrf(PREDICTIONS, [REFERENCES]).score)
    assert ours["exact_match"] == 25
    quick = metrics.quick_scores(PREDICTIONS, REFERENCES)
    assert quick == pytest.approx({"rougeL": ours["rougeL"], "exact_match": 25})


def test_chinese_is_scored_by_character():
    predictions, references = ["北京是首都"], ["北京是中国首都"]
    ours = scores(predictions, references)
    assert ours["rougeL"] == ours["rougeLsum"] == pytest.approx(100 * 2 * 5 / (5 + 7))
    assert ours["rouge2"] == pytest.approx(100 * 2 * 3 / (4 + 6))
    assert ours["bleu"] == pytest.approx(sacrebleu.corpus_bleu(predictions, [references], tokenize="zh").score)
    assert ours["bleu"] > 0


@pytest.mark.parametrize("reference", ["ありがとうございます", "コンピューター", "ขอบคณมากครบ"])
def test_so_are_other_scripts_without_spaces(reference):
    ours, size = scores([reference[:-1]], [reference]), len(reference)
    assert ours["rougeL"] == pytest.approx(100 * 2 * (size - 1) / (2 * size - 1))
    assert ours["bleu"] == pytest.approx(sacrebleu.corpus_bleu([reference[:-1]], [[reference]], tokenize="char").score)


def test_exact_match_forgives_only_spacing_and_how_accents_are_stored():
    assert (
        scores([" cafe\u0301  noir\n", "Café noir", "café noir.", "cafe noir"], ["café noir"] * 4)["exact_match"] == 25
    )


@pytest.mark.parametrize(
    ("prediction", "reference", "oovs", "expected"),
    [
        ("Łód is in 京都府", "Łódź and 京都", ["Ł", "ź", "京都", "Ł"], 200 / 3),
        ("Anna came", "Ann came", ["Ann"], 0),
        ("Anna and Ann.", "Ann came", ["Ann"], 100),
        ("用BERT做", "基于BERT的", ["BERT"], 100),
        ("x{user}y", "Hi {user}", ["{", "}"], 100),
        ("text", "text", [], None),
        ("text", "text", None, None),
    ],
)
def test_oov_recall(prediction, reference, oovs, expected):
    assert scores([prediction, "plain"], [reference, "plain"], target_oovs=[oovs, []])["oov_recall"] == expected


def test_repeated_and_new_ngrams():
    ours = scores(["a b c a b c", "x y z"], ["r", "r"], ["A b c", "x y"])
    assert ours["repeated_trigrams"] == 100 * 1 / 5
    assert [ours[f"new_{size}grams"] for size in ("uni", "bi", "tri")] == [100 * 1 / 9, 100 * 2 / 7, 100 * 3 / 5]
    assert scores(["a b c"], ["r"])["new_unigrams"] is None


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.text("ab .é好\n", max_size=12)] * 3), min_size=1, max_size=4))
def test_any_text_gives_scores_in_range(rows):
    result = metrics.report(*zip(*rows, strict=True), resamples=3)
    json.dumps(result, allow_nan=False)
    for metric, interval in result["intervals"].items():
        assert result[metric] is None or 0 <= result[metric] <= 100
        assert interval is None or 0 <= interval[0] <= interval[1] <= 100


def test_intervals_are_seeded_and_as_wide_as_theory_says():
    counted = metrics.statistics(["a", "b"] * 200, ["a"] * 400)
    intervals = counted.intervals()
    assert intervals["exact_match"] == pytest.approx([50 - 1.96 * 2.5, 50 + 1.96 * 2.5], abs=0.6)
    assert intervals["oov_recall"] is None
    assert counted.intervals(resamples=20) == counted.intervals(resamples=20) != counted.intervals(resamples=20, seed=1)


def test_a_difference_is_paired_by_row():
    worse = metrics.statistics(["a", "b"] * 200, ["a"] * 400)
    better = metrics.statistics(["a"] * 20 + ["a", "b"] * 190, ["a"] * 400)
    low, high = better.intervals(minus=worse, resamples=200)["exact_match"]
    assert 0.5 < low < 2.5 < high < 4.5


def test_report_has_baselines():
    source = "One is here. Two is here. Three is here. Four is here."
    result = metrics.report(["One is"], ["One is here."], [source], resamples=5)
    assert (result["rows"], result["rougeL"], result["intervals"]["rougeL"]) == (1, 80, [80, 80])
    assert {name: one["rougeL"] for name, one in result["baselines"].items()} == {
        "source": 40,
        "lead_1": 100,
        "lead_3": 50,
    }
    assert "baselines" not in metrics.report(["a"], ["a"], resamples=5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], ["a", "b"]), "1 predictions and 2 references"),
        (([], []), "no rows"),
        (("ab", "ab"), "not one string"),
        ((["a"], [["a"]]), r"references\[0\] must be one string"),
        ((["a"], ["a"], None, ['["Ł"]']), r"target_oovs\[0\] must be a list"),
    ],
)
def test_bad_rows(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.statistics(*arguments)


def test_evaluate_loads_the_module_offline(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    module = evaluate.load(metrics.EVALUATE_MODULE, cache_dir=str(tmp_path))
    module.add_batch(predictions=PREDICTIONS[:2], references=REFERENCES[:2])
    module.add_batch(predictions=PREDICTIONS[2:], references=REFERENCES[2:])
    oovs = [[], ["mailman"], [], []]
    assert module.compute(sources=REFERENCES, target_oovs=oovs) == scores(PREDICTIONS, REFERENCES, REFERENCES, oovs)
    assert "oov_recall" not in module.compute(predictions=PREDICTIONS, references=REFERENCES)


def test_the_report_counts_unsupported_names():
    outputs, sources = ["Anna Lund met Smith.", "Sales rose at Anna Berg's."], ["Anna Berg met Tom Lund."] * 2
    assert metrics.report(outputs, outputs, sources, resamples=1)["unsupported_names"] == 2
