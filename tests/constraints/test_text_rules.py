"""The masks' rules for names and quotations, read on texts. No tokenizer is involved."""

import pytest

from pgn_hf.constraints.names import Names
from pgn_hf.constraints.quotations import Quotations

NEWS = "In NEW YORK, Anna Berg of Freyvolt AS met the beekeepers with an iPhone."
SPEECH = "She said: “We will win, and we don't give up.” It was the players' idea. 他说我们一定会赢。"


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [
        ("Beekeepers met Berg in New York. However, he saw an iPhone. Police came.", True),
        *((text, False) for text in ("He met Freyvolt SA.", "He met Ann.", "London came.", "He met Beekeepers.")),
    ],
)
def test_a_capital_begins_a_word_of_the_source_or_an_everyday_opening(text, is_allowed):
    names = Names(NEWS)
    assert (names.after(names.start, text) is not None) == is_allowed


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
