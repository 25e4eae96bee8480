from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.text.edits import Edit, edited, edits_between, moved

TEXTS = st.text("ab ř", max_size=10)


@given(TEXTS, TEXTS)
def test_the_edits_between_two_texts_make_one_of_the_other(old, new):
    assert edited(old, edits_between(old, new)) == new


@given(TEXTS.filter(bool), TEXTS, st.data())
def test_the_parts_of_an_edited_word_still_make_it_up(old, new, data):
    cuts = [0, *sorted(data.draw(st.sets(st.integers(0, len(old)))) - {0, len(old)}), len(old)]
    edits = [Edit(2, old, new)]
    text = edited(f"x {old} y", edits)
    assert "".join(text[slice(*moved((2 + start, 2 + end), edits))] for start, end in pairwise(cuts)) == new
    assert text[slice(*moved((len(old) + 3, len(old) + 4), edits))] == "y"


def test_a_span_takes_in_its_own_letters_but_not_a_space_beside_it():
    edits = [Edit(0, "Dvoák", "Dvořák"), Edit(5, "", " ")]
    text = edited("Dvoák:", edits)
    assert [text[slice(*moved(span, edits))] for span in [(0, 3), (3, 5), (5, 6)]] == ["Dvoř", "ák", ":"]
