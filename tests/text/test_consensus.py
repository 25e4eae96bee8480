import pytest

from pgn_hf.text.consensus import consensus


@pytest.mark.parametrize(
    ("question", "answers", "wanted"),
    [
        ("Who won?", {"Manning": 0.3, "the Steelers": 0.2, "Steelers": 0.2, "Steelers, at home": 0.1}, "Steelers"),
        ("Who won?", {"Manning": 0.9, "the Steelers": 0.01, "Steelers": 0.01, "Steelers, at home": 0.01}, "Manning"),
        ("Who went to hear Luther?", {"Luther": 0.5, "students": 0.1}, "students"),
        ("谁付维修费？", {"维修费": 0.5, "房东": 0.1}, "房东"),
        ("Is it red or blue?", {"red": 0.8, "red and very fast": 0.02, "fast": 0.01}, "red"),
        ("Which sign?", {"%": 0.1, "€": 0.5}, "€"),
    ],
)
def test_answers_back_each_other_and_an_echo_of_the_question_counts_less(question, answers, wanted):
    assert list(answers)[consensus(question, list(answers), list(answers.values()))] == wanted
