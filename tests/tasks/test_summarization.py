from itertools import pairwise
from pathlib import Path

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from pgn_hf.notes import note
from pgn_hf.output import Output
from pgn_hf.tasks.summarization_parts import Passage, Splitter
from pgn_hf.text.names import unsupported_names
from pgn_hf.text.number_changes import invented_numbers
from pgn_hf.text.sentences import sentence_spans

STORED = Path(__file__).parents[1] / "stored" / "v1"
PEOPLE = ["Anna Berg", "Tom Lund", "Ida Moe", "Per Dahl"]
LONG = "\n\n".join(f"{name} met the cat in {1990 + n}. The dog sat on the mat." for n, name in enumerate(PEOPLE * 3))
UNGUARDED = {"verbatim": False, "guard_names": False, "guard_quotes": False}
pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ of \d+ ")


@pytest.fixture(scope="module")
def summarize():
    model, tokenizer = tiny.wrapped("bart", max_source_length=60)
    return pipeline("pointer-summarization", model=model, tokenizer=tokenizer)


@pytest.fixture(scope="module")
def flan():
    return pipeline("pointer-summarization", model="google/flan-t5-small")


def check_support(result, source):
    assert [tuple(each["span"]) for each in result["support"]] == sentence_spans(result["summary_text"])
    assert {tuple(span) for each in result["support"] for span in each["sources"]} <= set(sentence_spans(source))


@given(st.lists(st.sampled_from(["Cat", "sat", " ", " ", ". ", "\n", "\n\n", "王。", "x" * 30])).map("".join))
def test_parts_fit_and_hold_all_of_a_source(source):
    parts = Splitter(len, 20).parts(Passage.whole(source))
    assert all(len(part.text) <= 20 for part in parts)
    assert "".join("".join(part.text for part in parts).split()) == "".join(source.split())
    assert all("".join(part.text.split()) == "".join(source[slice(*part.origin)].split()) for part in parts)
    assert all(one.origin[1] <= other.origin[0] for one, other in pairwise(parts))


def test_a_paragraph_that_fits_stays_whole():
    source = "One ran. Two ran.\n\nSix ran. Ten ran.\n\nAll of them ran far. Then all of them sat."
    assert [part.text for part in Splitter(len, 30).parts(Passage.whole(source))] == [
        *("One ran. Two ran.", "Six ran. Ten ran.", "All of them ran far.", "Then all of them sat.")
    ]


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"do_sample": True}])
def test_every_round_is_held_to_the_original(summarize, options, monkeypatch):
    read, write = [], summarize.generator.write
    monkeypatch.setattr(summarize.generator, "write", lambda *parts: read.extend(parts[0]) or write(*parts))
    (result,) = summarize(LONG, max_new_tokens=12, **options)
    assert all(any(LONG[start:end] in part.source for part in read) for start, end in sentence_spans(LONG))
    assert read[-1].original == LONG != read[-1].source
    text = result["summary_text"]
    assert unsupported_names(text, LONG) == invented_numbers(text, LONG) == []
    assert "source_cut" not in [note["kind"] for note in result["notes"]]
    check_support(result, LONG)


def test_the_guards_can_be_switched_off(summarize):
    source = "the cat met Anna Berg in the mat"
    options = {"do_sample": True, "force_p_gen": 1.0, "max_new_tokens": 12, "top_k": 0}
    for guards, is_free in (UNGUARDED, True), ({"guard_names": False}, True), ({}, False):
        texts = [result["summary_text"] for result in summarize([source] * 4, **options, **guards)]
        assert any(unsupported_names(text, source) for text in texts) == is_free


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize(("written", "searches"), [("the", 1), ("Q", 2)])
def test_a_search_is_guarded_only_once_it_breaks_a_rule(summarize, written, searches, beams, monkeypatch):
    rules, write = [], summarize.generator.write
    monkeypatch.setattr(
        summarize.generator, "write", lambda *parts: rules.extend(parts[1].rules for _ in parts[0]) or write(*parts)
    )
    bias = [[summarize.tokenizer(written, add_special_tokens=False)["input_ids"][-1:], 50.0]]
    (result,) = summarize(LONG[:60], num_beams=beams, max_new_tokens=4, sequence_bias=bias)
    assert list(map(bool, rules)) == [False, True][:searches]
    assert (written in result["summary_text"]) == (searches == 1)


def test_a_few_words_are_their_own_summary(summarize):
    done = []
    results = list(summarize.stream(["", " \n", " Hi there. ", LONG[:60]], on_batch=done.append, max_new_tokens=20))
    assert results[0] == results[1] == {"summary_text": "", "support": [], "notes": []}
    assert results[2] == {"summary_text": "Hi there.", "support": [{"span": [0, 9], "sources": [[1, 10]]}], "notes": []}
    assert sum(done) == 4


NOTICE = "Notice\n\nThe pool is shut on Monday. It opens soon."
LOOP = "It is shut. " * 4


def scripted(summarize, monkeypatch, *texts):
    """The model writes these, one a search, and is cut at its limit. The settings of each search are returned."""
    searches = []

    def write(prompts, settings, on_batch=None):
        for prompt in prompts:
            text = texts[min(len(searches), len(texts) - 1)].strip()
            searches.append(settings)
            (alignment,) = summarize.generator.align([prompt], [text], settings)
            yield [Output(prompt, text, notes=[note("output_cut", "Raise max_new_tokens.")], alignment=alignment)]

    monkeypatch.setattr(summarize.generator, "write", write)
    return searches


@pytest.mark.parametrize(
    ("written", "summary", "kinds"),
    [
        (
            ["The pool is shut. Come and swim with us on any other day."],
            "The pool is shut.",
            ["shortened"],
        ),
        (
            ["The pool, which we all love, is shut and then opens."],
            NOTICE,
            ["shortened", "copied"],
        ),
        ([LOOP, "The pool is shut for"], "The pool is shut for", ["output_cut"]),
        ([LOOP], "It is shut.", ["looped"]),
    ],
)
def test_a_summary_has_no_loop_and_is_no_longer_than_its_source(summarize, monkeypatch, written, summary, kinds):
    searches = scripted(summarize, monkeypatch, *written)
    (result,) = summarize(NOTICE, max_new_tokens=100, max_source_length=100, **UNGUARDED)
    assert (result["summary_text"], [each["kind"] for each in result["notes"]]) == (summary, kinds)
    assert [each.generation["no_repeat_ngram_size"] for each in searches[1:]] == [3] * (written[0] == LOOP)
    check_support(result, NOTICE)


def test_the_notes_of_each_part_reach_the_summary(summarize, monkeypatch):
    scripted(summarize, monkeypatch, "It was Oslo.", "", "It was Rome.", "")
    monkeypatch.setattr(summarize.generator, "align_outputs", lambda outputs: [each.alignment for each in outputs])
    (result,) = summarize(LONG, max_new_tokens=12)
    left_out = " ".join(each["message"] for each in result["notes"] if each["kind"] == "left_out")
    assert "Oslo" in left_out
    assert "Rome" in left_out


def test_only_a_calls_own_least_length_counts(summarize, monkeypatch):
    monkeypatch.setattr(summarize.model.generation_config, "min_length", 56)
    assert not summarize.settings().generation["min_length"]
    assert summarize.settings(min_length=9).generation["min_length"] == 9


def test_a_sentence_of_the_source_stands_in_for_a_summary_that_is_left_out(summarize, monkeypatch):
    scripted(summarize, monkeypatch, "The pool in London is shut.", "")
    monkeypatch.setattr(summarize.generator, "align_outputs", lambda outputs: [each.alignment for each in outputs])
    (result,) = summarize(NOTICE, max_new_tokens=100, max_source_length=100)
    assert result["summary_text"] == "The pool is shut on Monday."
    assert [each["kind"] for each in result["notes"]] == ["left_out", "copied"]
    check_support(result, NOTICE)


def test_a_prefix_must_leave_room(summarize):
    with pytest.raises(ValueError, match="shorten `prefix`"):
        summarize(LONG, prefix="the cat " * 40)


@pytest.mark.parametrize("name", ["lstm", "lstm-no-copy", "t5-no-copy"])
def test_our_checkpoints(name):
    summarize = pipeline("pointer-summarization", model=str(STORED / name))
    (result,) = summarize(LONG[:200], max_source_length=40, max_new_tokens=6, num_beams=2)
    assert unsupported_names(result["summary_text"], LONG) == []
    check_support(result, LONG[:200])


@pytest.mark.pretrained
def test_a_garbled_name_comes_out_whole(flan):
    source = (
        "Freyvolt AS, a battery maker in Trondheim, said on Monday that it will cut 120 jobs. Chief executive Ingrid "
        'Halvorsen said "the market has turned against us" and that the plant in Łódź will stay open.'
    )
    assert "Freyvolt SA" in flan(source, guard_names=False)[0]["summary_text"]
    (result,) = flan(source)
    assert result["summary_text"].startswith("Freyvolt AS")
    assert "Freyvolt SA" in result["notes"][0]["message"]


@pytest.mark.pretrained
def test_a_summary_backs_out_of_a_place_that_the_source_does_not_name(flan):
    source = (
        "A man was hurt when his car hit a tree near the village last night. He was taken to hospital, and the road "
        "was shut for hours."
    )
    assert "town of" in flan(source, guard_names=False)[0]["summary_text"]
    assert "town of" not in flan(source)[0]["summary_text"]


@pytest.mark.pretrained
def test_support_leads_through_the_rounds_to_the_original(flan):
    facts = [
        "The city council voted on Tuesday to build a new bridge over the river. The work will take three years, and "
        "the bridge will have two lanes for cars and one for bicycles. Drivers have long complained of queues.",
        "A storm closed the harbour and sank four fishing boats on Friday night. Nobody was hurt in the storm, but "
        "the owners say that it will take months to raise the boats. The harbour is to open again next week.",
    ]
    source = "\n\n".join(facts)
    (joined,) = flan(source, max_source_length=80)
    check_support(joined, source)
    assert [each["sources"][0][0] for each in joined["support"]] == [0, source.index(facts[1])]
    (short,) = flan(source, max_source_length=80, max_new_tokens=20)
    fact = facts[1] if "storm" in short["summary_text"].lower() else facts[0]
    assert short["support"][0]["sources"][0][0] == source.index(fact)
