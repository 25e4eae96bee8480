import pytest
from translators import texts, translated

WRAPPED = """  The bus was late, and so we walked home through
  the park. It started to rain before we were at
  Anna's door.
"""


def test_a_wrapped_paragraph_is_one_unit_and_keeps_its_lines():
    assert texts(WRAPPED, "text") == [" ".join(WRAPPED.split())]
    output = translated(WRAPPED, "text")
    assert output.split() == WRAPPED.upper().split()
    assert [line[:2] for line in output.splitlines()] == ["  "] * 3


def test_one_long_line_does_not_move_the_margin():
    assert len(texts(WRAPPED.replace("home", "home along https://example.org/a/long/way"), "text")) == 1


def test_wrapped_chinese_gets_no_spaces():
    source = "公交车晚点了，所以我们只好穿过公园走\n回家，还没到门口就下起了雨。"
    assert texts(source, "text") == [source.replace("\n", "")]


@pytest.mark.parametrize(
    "lines",
    [
        ["The bus was late, and so we walked home.", "It started to rain before we were there."],
        [
            "Council votes to close the old bridge",
            "Prices rise for the third month running",
            "Nobody had an umbrella.",
            "Ok",
        ],
        ["the bus was late and so we walked home", "it started to rain before we were there"],
        ["Dear Anna,", "thank you for your letter."],
    ],
)
def test_one_text_a_line(lines):
    assert texts("\n".join(lines), "text") == lines


def test_bullets_and_indentation_stay_outside():
    source = "Steps\n\n\t1. open the door of the old house and\n\t- go in \n"
    assert texts(source, "text") == ["Steps", "open the door of the old house and", "go in"]
    assert translated(source, "text") == source.upper()
