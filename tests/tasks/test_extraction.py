import math
from functools import cache, partial
from itertools import pairwise

import pytest
import tiny
import tiny_chat
import torch
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from transformers import pipeline

from pgn_hf import add_copy_head, build_word_tokenizer
from pgn_hf.loading.models import without_copy_head
from pgn_hf.output import Output
from pgn_hf.tasks.extraction import _result
from pgn_hf.tasks.extraction_windows import Window, windows
from pgn_hf.tasks.prompts import PROMPTS
from pgn_hf.text.prompt import Prompt
from pgn_hf.text.words import word_spans

pytestmark = pytest.mark.filterwarnings("ignore:.*cut at the length limit")

ODD = [
    "Jiří",
    "Dvořák",
    "(cat)",
    "on-mat",
    "北京大学",
    "李",
    "CAT",
    "cafe\u0301",
    "ﬁn",
    "6½",
    "👩‍🔬",
    "</s>",
    "ไทย",
    ".",
]
TEXTS = st.lists(
    st.tuples(st.sampled_from(tiny.WORDS + ODD), st.sampled_from([" ", " ", "", "\n\n", ". "])), min_size=1
)
TEXTS = TEXTS.map(lambda words: "".join(word + gap for word, gap in words))
NONE = {"answer": None, "start": None, "end": None, "score": 0.0, "notes": []}


@cache
def extractor(kind):
    torch.manual_seed(0)
    if kind in ("t5", "bart"):
        pair = tiny.wrapped(kind, split_oovs=kind == "bart")
    elif kind == "bare":
        pair = without_copy_head(tiny.backbone(), tiny.unigram_tokenizer())
    elif kind in ("chat", "gpt2"):
        pair = tiny_chat.wrapped() if kind == "chat" else tiny_chat.wrapped("gpt2", template=None)
    elif kind == "lstm":
        pair = add_copy_head(*tiny.lstm(build_word_tokenizer([*tiny.WORDS, "北 京 . -"]), std=0.5))
    else:
        tokenizer = transformers.ByT5Tokenizer() if kind == "bytes" else tiny.uncased_wordpiece_tokenizer()
        pair = add_copy_head(tiny.backbone(vocab_size=len(tokenizer)), tokenizer)
    options = {
        "prefix": "",
        "max_source_length": 110 if kind in ("chat", "gpt2") else 48,
        "max_new_tokens": 6,
        "threshold": 0,
    }
    return pipeline("pointer-extraction", model=pair[0], tokenizer=pair[1], **options)


@pytest.mark.parametrize("kind", ["t5", "bart", "bare", "lstm", "bytes", "uncased", "chat", "gpt2"])
@settings(max_examples=12)
@given(st.lists(TEXTS, min_size=1, max_size=3), st.sampled_from([1, 3]), st.sampled_from([1, 4, 9]))
@example(["x" * 150, "北京" * 30, "the cat sat. " * 15], 1, 9)
def test_whatever_a_model_writes_the_answer_is_a_span_of_whole_words(kind, contexts, beams, limit):
    results = extractor(kind)(question="a 李?", context=contexts, num_beams=beams, max_new_tokens=limit)
    for context, result in zip(contexts, results, strict=True):
        assert 0 <= result["score"] <= 1
        if [note["kind"] for note in result["notes"]] == ["unreadable"]:
            assert kind in ("bare", "uncased") and not context.isascii() and result["answer"] is None
            continue
        if result["answer"] is None:  # Only a limit that comes before the first letter can keep it from an answer.
            assert limit < 9
            assert [note["kind"] for note in result["notes"]] == ["output_cut"]
            continue
        starts, ends = zip(*word_spans(context), strict=True)
        assert result["answer"] == context[result["start"] : result["end"]]
        assert result["start"] in starts
        assert result["end"] in ends


@pytest.mark.parametrize("kind", ["t5", "bare", "lstm", "chat"])
def test_the_ways_to_ask_agree_and_a_batch_changes_nothing(kind):
    extract, questions, contexts = extractor(kind), ["a cat", "the name"], tiny.SOURCES[:2]
    alone = [[extract(question=question, context=context) for context in contexts] for question in questions]
    alone = [[each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in row] for row in alone]
    rows = [{"question": question, "context": text} for question, text in zip(questions, contexts, strict=True)]
    assert extract(question=questions, context=contexts) == extract(rows) == [alone[0][0], alone[1][1]]
    assert extract(question=questions[0], context=iter(contexts)) == alone[0]
    assert extract(questions, contexts[1]) == [alone[0][1], alone[1][1]]
    assert extract(rows[0]) == alone[0][0]


def test_an_empty_side_has_no_answer():
    assert extractor("t5")(question=["", "a cat"], context=["a dog", " \n"]) == [NONE, NONE]
    assert extractor("t5")(question="a cat", context=[]) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"question": ["a", "b"], "context": ["c"]}, "2 questions and 1 contexts"),
        ({"question": "a"}, "`context` is None"),
        ({"question": "a", "context": ["b", math.nan]}, "Context 2 is nan"),
        ({"question": [{"question": "a"}]}, "Row 1 is"),
        ({"question": "a", "context": "b", "threshold": 50}, "from 0 to 1"),
        ({"question": "the cat " * 30, "context": "a dog"}, "Shorten the question"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        extractor("t5")(**arguments)


@given(TEXTS, st.integers(24, 60))
def test_windows_fit_and_hold_any_two_neighbouring_words(context, limit):
    def length(prompt):
        return len(word_spans(prompt.text)) + 1

    found = list(windows(partial(Prompt.of, "{context} ask {question}", question="a cat"), context, length, limit, ""))
    assert all(
        prompt.text == f"{context[slice(*span)]} ask a cat" and length(prompt) <= limit for prompt, span in found
    )
    for first, second in pairwise(word_spans(context)):
        assert any(start <= first[0] and second[1] <= end for _, (start, end) in found)


def test_the_text_read_grows_in_line_with_the_context():
    def characters_read(sentences):
        lengths, context = [], "The cat sat on a mat. " * sentences
        list(windows(Prompt, context, lambda each: lengths.append(len(each.text)) or lengths[-1], 400, ""))
        return sum(lengths)

    assert characters_read(2000) < 10.5 * characters_read(200)


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("", "q {context} c {question}"),
        ("ask: ", "ask: q {context} c {question}"),
        ("{x} {context} ", "{x} c {question} q {context}"),
    ],
)
def test_a_prefix_lays_the_prompt_out_and_braces_in_texts_stay_text(prefix, expected):
    assert Prompt.of(prefix, "c {question}", "q {context}").text == expected


@pytest.mark.parametrize(("window", "expected"), [((0, 7), "Ada Lind"), ((0, 17), "Ada")])
def test_an_answer_that_ends_with_its_window_gives_way_to_all_of_it(window, expected):
    row = [Window(Prompt(""), span) for span in (window, (4, 17))]
    outputs = [Output(Prompt(""), report={"answer": answer}) for answer in ((0.9, (4, 7)), (0.5, (0, 8)))]
    assert _result("Ask Ada Lind now.", row, outputs, threshold=0.9)["answer"] == expected
    assert _result("Ask Ada Lind now.", row, outputs, threshold=0.91) == NONE | {"score": 0.9}


@pytest.mark.parametrize("kind", ["t5", "bart", "bare", "lstm"])
def test_the_score_weighs_the_answer_against_a_refusal(kind):
    extract = extractor(kind)
    ids = extract.tokenizer(text_target="cat")["input_ids"]
    inputs = extract.tokenizer("a cat", return_tensors="pt")["input_ids"]

    def probability(text):
        labels = extract.tokenizer(text_target=text, source_oovs="[]", return_tensors="pt")["input_ids"]
        return math.exp(-extract.model(input_ids=inputs, labels=labels).loss.item() * labels.shape[1])

    forced = {"prefix_allowed_tokens_fn": lambda _, written: [ids[len(written) - 1]], "num_beams": 1}
    score = extract(question="a", context="cat", **forced)["score"]
    assert score == pytest.approx(probability("cat") / (probability("cat") + probability("unanswerable") + 0.001), 1e-3)


GERMAN = "Die Firma wurde in der Stadt von einem Mann gegründet, und sie ist noch heute dort."
ENGLISH = "The firm was founded in the city by a man, and it is still there today."


@pytest.mark.parametrize(
    ("is_trained", "context", "answered", "refused", "answers"),
    [
        (True, ENGLISH, 0.4, 0.41, False),
        (True, GERMAN, 0.4, 0.41, False),
        (True, GERMAN, 0.005, 0, True),
        (False, ENGLISH, 0.05, 0.5, False),
        (False, ENGLISH, 0.5, 0.3, True),
        (False, GERMAN, 0.05, 0.5, True),
        (False, GERMAN, 0.05, 0.8, False),
    ],
)
def test_by_default_a_refusal_stands_unless_it_is_flans_doubt_of_a_language(
    is_trained, context, answered, refused, answers, monkeypatch
):
    extract = extractor("t5")
    chances = {None: answered, "unanswerable": refused + 1e-9}
    monkeypatch.setattr(extract.generator, "log_probabilities", lambda _, text, ends: [math.log(chances[text])])
    monkeypatch.setattr(extract.model.config, "max_target_length", 9 if is_trained else None)
    options = {"prefix": PROMPTS["flan-t5"]["extraction"], "max_source_length": 400, "threshold": None}
    assert (extract(question="a cat", context=context, **options)["answer"] is not None) == answers


@pytest.fixture(scope="module")
def flan():
    return pipeline("pointer-extraction", model="google/flan-t5-small")


@pytest.mark.pretrained
@pytest.mark.parametrize("beams", [1, 4])
def test_names_come_in_the_sources_own_letters(flan, beams):
    contexts = [f"The firm was founded in Brno by {name} in 1990." for name in ("Jiří Dvořák", "Łukasz Żak", "李明")]
    results = flan(question="Who founded the firm?", context=contexts, num_beams=beams, threshold=0)
    assert [result["answer"] for result in results] == ["Jiří Dvořák", "Łukasz Żak", "李明"]


@pytest.mark.pretrained
def test_of_equal_spans_it_is_the_one_that_answers(flan):
    context = "Anna was born in Paris. Her brother Tom sells bicycles in Paris."
    born, sells = flan(question=["Where was Anna born?", "Where does Tom sell bicycles?"], context=context)
    assert (born["start"], sells["start"]) == (context.index("Paris"), context.rindex("Paris"))


@pytest.mark.pretrained
def test_an_answer_is_found_in_any_window_and_none_where_there_is_none(flan):
    filler = ["The river is wide.", "Herons nest by it.", "It floods in spring.", "Willows line its banks."] * 3
    contexts = [" ".join([*filler[:at], "The mill was built by Ada Lind.", *filler[at:]]) for at in (0, 5, 6, 7, 12)]
    *found, lacking = flan(question="Who built the mill?", context=[*contexts, " ".join(filler)], max_source_length=64)
    assert [result["answer"] for result in found] == ["Ada Lind"] * 5
    assert lacking["answer"] is None
    assert 0 < lacking["score"] < min(result["score"] for result in found)


@pytest.mark.pretrained
def test_a_refusal_is_no_answer_though_the_context_has_the_word(flan):
    context = "Critics said the report raised unanswerable questions about the harbour."
    assert flan(question="What is the price?", context=context)["answer"] is None
