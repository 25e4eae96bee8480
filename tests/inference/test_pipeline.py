import json
import re
import warnings

import pytest
import tiny
from transformers import GenerationConfig, pipeline

pytestmark = pytest.mark.filterwarnings("ignore:.*outputs were cut")


@pytest.fixture
def pipe():
    model, tokenizer = tiny.wrapped("bart", prefix="copy ", max_source_length=30)
    model.generation_config.update(max_new_tokens=6)
    return pipeline("pointer-generator", model=model, tokenizer=tokenizer)


def test_results_are_plain_generates_in_input_order(pipe):
    expected = []
    for text in tiny.SOURCES:
        rows = tiny.batch(pipe.tokenizer, [f"copy {text}"])
        ids = pipe.model.generate(**rows, force_p_gen=0.2)
        written = pipe.tokenizer.decode(ids[0], source_oovs=rows["source_oovs"], skip_special_tokens=True)
        expected.append({"generated_text": written.strip()})
    assert len({result["generated_text"] for result in expected}) > 1
    assert pipe(tiny.SOURCES * 7, batch_size=1, force_p_gen=0.2) == expected * 7
    assert list(pipe(iter(tiny.SOURCES), force_p_gen=0.2)) == expected
    assert pipe(tiny.SOURCES[0], force_p_gen=0.2) == expected[:1]


def test_empty_texts_and_several_sequences(pipe):
    assert pipe([]) == []
    assert pipe(" ") == [{"generated_text": ""}]
    results = pipe(["a 李", "", "a dog"], num_beams=3, num_return_sequences=2)
    assert [len(result) for result in results] == [2, 2, 2]
    assert results[0] == pipe("a 李", num_beams=3, num_return_sequences=2)


def test_each_loss_is_one_warning_with_its_count(pipe):
    texts = ["cat " * 100, "cat " * 50, "a", "一 二 三 四 五 六 七 八 九"]
    with pytest.warns(UserWarning) as caught:
        pipe(texts, batch_size=1, min_new_tokens=6)
    assert sorted(str(warning.message)[:38] for warning in caught if "<unk>" not in str(warning.message)) == [
        "1 of 4 sources have more than 8 OOVs (",
        "2 of 4 sources were cut to 30 tokens (",
        "4 of 4 outputs were cut at the length ",
    ]


def test_each_row_has_its_own_notes(pipe):
    texts = ["a", "cat " * 100, "", "一 二 三 四 五 六 七 八 九"]
    with pytest.warns(UserWarning):
        results = pipe(texts, notes=True, logits_processor=[Writes(pipe.tokenizer.eos_token_id)])
    kinds = [[note["kind"] for note in result["notes"]] for result in results]
    assert kinds == [["no_output"], ["source_cut", "no_output"], [], ["too_many_oovs", "no_output"]]
    assert results == json.loads(json.dumps(results))


@pytest.mark.parametrize(("side", "read"), [("right", "first 107"), ("left", "last 111")])
def test_a_cut_sources_note_says_how_much_was_read(pipe, side, read):
    pipe.tokenizer.truncation_side = side
    with pytest.warns(UserWarning):
        (result,) = pipe(" ".join(["cat"] * 100), notes=True)
    assert result["notes"][0]["message"].startswith(f"Only the {read} of the source's 399 characters were read")


def test_the_warning_names_the_first_rows(pipe):
    with pytest.warns(UserWarning, match=r"7 of 14 sources .* See row 2, row 4, row 6, row 8, row 10 and 2 more\.$"):
        pipe(["a", "cat " * 100] * 7)


def test_with_notes_the_guard_reports_what_is_missing(pipe):
    results = pipe(["a 1987", ""], verbatim=True, notes=True, logits_processor=[Writes(pipe.tokenizer.eos_token_id)])
    assert [result["missing"] for result in results] == [["1987"], []]


def test_the_three_steps_of_any_pipeline_work_alone(pipe):
    stepwise = pipe.postprocess(pipe.forward(pipe.preprocess(tiny.SOURCES, prefix="a "), num_beams=2))
    assert stepwise == pipe(tiny.SOURCES, prefix="a ", num_beams=2)


def test_a_trace_says_that_its_source_was_cut(pipe):
    with pytest.warns(UserWarning):
        results = pipe(["a", "cat " * 100], trace=True)
    assert [result.get("source_truncated") for result in results] == [None, True]


class Writes:
    def __init__(self, id_):
        self.id = id_

    def __call__(self, input_ids, scores):
        scores[:, self.id] += 1000
        return scores


def losses(pipe, token, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pipe("a dog", logits_processor=[Writes(pipe.tokenizer.convert_tokens_to_ids(token))], **options)
    return [str(warning.message)[7:27] for warning in caught]


def test_only_an_output_that_lost_something_gets_a_warning(pipe):
    cut = "outputs were cut at "
    assert losses(pipe, "▁cat", forced_eos_token_id=1) == losses(pipe, "▁cat", max_length=3) == [cut]
    assert losses(pipe, "▁cat", generation_config=GenerationConfig(max_length=3)) == [cut]
    assert losses(pipe, "▁cat", max_length=None) == [cut]
    assert losses(pipe, "</s>") == losses(pipe, "</s>", max_time=100, forced_eos_token_id=1) == ["outputs are empty, o"]
    assert losses(pipe, "<unk>") == [cut, "outputs lack a piece"]
    assert losses(pipe, "▁cat", stop_strings=["cat"]) == []
    assert losses(pipe, "▁cat", eos_token_id=pipe.tokenizer.convert_tokens_to_ids("▁cat")) == []


def test_stop_strings_take_the_wrapped_tokenizer(pipe):
    cat, rows = pipe.tokenizer.convert_tokens_to_ids("▁cat"), tiny.batch(pipe.tokenizer, ["李"])
    ids = pipe.model.generate(**rows, logits_processor=[Writes(cat)], stop_strings="cat cat", tokenizer=pipe.tokenizer)
    assert ids[0, 1:].tolist() == [cat, cat]


def test_bad_input(pipe):
    with pytest.raises(ValueError, match="keys \\['text'\\]"):
        pipe({"text": "a dog"})
    with pytest.raises(ValueError, match=r"udce4.*not text"):
        pipe(["a", "b \udce4"])
    with pytest.raises(ValueError, match="Text 2 is None"):
        pipe(["a", None])
    with pytest.raises(ValueError, match="1,000,001 characters"):
        pipe("a" * 1_000_001)
    with pytest.raises(ValueError, match="batch_size is 0"):
        pipe("a", batch_size=0)


def test_a_saved_pipeline_loads_without_remote_code(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    assert "custom_pipelines" not in json.loads((tmp_path / "config.json").read_text())
    assert pipeline("pointer-generator", model=str(tmp_path))(tiny.SOURCES) == pipe(tiny.SOURCES)


@pytest.fixture(scope="module")
def t5_small():
    return pipeline("pointer-generator", model="google-t5/t5-small")


@pytest.mark.pretrained
@pytest.mark.parametrize("beams", [1, 4])
def test_stock_t5_copies_with_no_training(t5_small, beams):
    text = "translate English to German: She moved from Łódź to 京都 with {user}."
    written = t5_small(text, num_beams=beams)[0]["generated_text"]
    assert all(word in written for word in ("Łódź", "京都", "{user}"))


@pytest.mark.pretrained
@pytest.mark.parametrize("beams", [1, 4])
def test_french_letters_are_not_taken_for_the_sources_oov(t5_small, beams):
    texts = [
        "李 likes corn.",
        "Are you ready, 李?",
        "The heart of 李 is naive.",
        "Israel and 中国 signed an agreement.",
    ]
    results = t5_small(texts, prefix="translate English to French: ", num_beams=beams)
    *with_name, loop = (result["generated_text"] for result in results)
    assert [re.findall(r"\w*李\w*", output) for output in with_name] == [["李"]] * 3
    assert loop.count("中国") <= 1
    assert loop.endswith("signé un accord.")
