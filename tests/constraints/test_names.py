"""The rules for names and quotations, read on texts. No tokenizer is involved."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pgn_hf.constraints.names import Names, unsupported_names
from pgn_hf.constraints.quotations import Quotations
from pgn_hf.training import metrics

NEWS = (
    "NEW YORK (CNN) President Barack Obama met Anna Berg and Tom Lund of Freyvolt AS in the U.S. on Monday. "
    "The French president came from the Bank of England, Noel O'Flynn from\nNorth-Central Łódź with an iPhone, and "
    "doctors from America and the UK. Police Arrest Man In Oslo"
)
SPEECH = "She said: “We will win, and we don't give up.” It was the players' idea. 他说我们一定会赢。"


@pytest.mark.parametrize(
    "text",
    [
        "President Obama met Berg, Lund and O’Flynn.",
        "Obama's guest was Freyvolt's Tom Lund, in Oslo-based talks.",
        "In New York, the French President Obama spoke. However, doctors met nobody.",
        "Doctors came. But Anna Berg left the US, the U.S. and the U.K. Then Flynn came.",
        "Police arrest man in Oslo: Anna Berg of America",
        "an iPhone in North Central Ło\u0301dz\u0301",
        "奥巴马在Oslo会见了Anna Berg。",
    ],
)
def test_the_sources_names_pass(text):
    assert unsupported_names(text, NEWS) == []


@pytest.mark.parametrize(
    "name",
    [
        *("Freyvolt SA", "Freyvolt A", "Freyvolt A.S", "Anna Lund", "Anna  Lund", "Anna-Lund", "Ann", "Annabel"),
        *("Bank of America", "Germany", "iPad", "ofOslo", "Lodz", "U.N", "O'Brien", "Senator Obama", "Doctors"),
    ],
)
def test_other_names_are_found_with_their_spans(name):
    assert unsupported_names(f"Berg saw {name}, and Lund saw {name}", NEWS) == [name, name]


@pytest.mark.parametrize(
    ("source", "text", "lacking"),
    [
        (NEWS, "Smith came. Anna Lund came.", ["Smith", "Anna Lund"]),
        ("obama met anna berg", "Obama met Anna Berg and Anna Obama", ["Anna Obama"]),
        ("Die Stadt baut eine Brücke.", "Eine Brücke baut die Gemeinde.", ["Gemeinde"]),
        ("Путин в Москве", "Путин в Киеве", ["Киеве"]),
        ("王伟在北京", "李明在上海", []),
        (NEWS, "smith came to germany", []),
    ],
)
def test_what_capitals_tell(source, text, lacking):
    assert unsupported_names(text, source) == lacking


@pytest.mark.parametrize(
    ("text", "lacking"),
    [
        ('"We will win," she said, "and we don’t give up".', []),
        ("She said 'we don't give up' and „we will win“ and « the players' idea ».", []),
        ("The players' 12\" nail isn't from the '90s.\" So it goes", []),
        ("他说：“一定会赢！”又说「我们」。", []),
        ('She said "we will lose" and "we will win".', ['"we will lose"']),
        (
            '"We will ... give up", "will wi", "ill win" and ""',
            ['"We will ... give up"', '"will wi"', '"ill win"', '""'],
        ),
        ("She said 'we don't stop' and ‘never’", ["'we don't stop'", "‘never’"]),
        ("他说“我们会赢”，见《红楼梦》", ["“我们会赢”", "《红楼梦》"]),
        ('She said "we will go on', ['"we will go on']),
    ],
)
def test_a_quotation_is_one_stretch_of_the_source(text, lacking):
    assert [text[start:end] for start, end in Quotations(SPEECH).unsupported(text)] == lacking


@pytest.mark.parametrize(
    ("rule", "text", "whole"),
    [
        (Names(NEWS), "He met Anna Be", "He met Anna"),
        (Names(NEWS), "He met Frey\ufffd", "He met"),
        (Names(NEWS), "He met Anna", "He met Anna"),
        (Quotations(SPEECH), 'She said "we wi', 'She said "we'),
        (Quotations(SPEECH), 'She said "', "She said"),
    ],
)
def test_a_word_cut_short_is_removed(rule, text, whole):
    assert rule.whole_part(text) == whole


PIECES = ["Anna", "U", "S", "O", "de", "of", "iP", "É", "ß", "7", "王", "President", "™", *" \n.'’-,&(", " ", " "]


@example("Anna- Berg")
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_text_supports_its_own_names(text):
    assert unsupported_names(text, text) == []


def test_the_report_counts_unsupported_names():
    outputs = ["Anna Lund met Smith.", "Anna Berg came."]
    assert metrics.report(outputs, outputs, [NEWS, NEWS], resamples=1)["unsupported_names"] == 2
