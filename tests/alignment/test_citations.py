import numpy as np
import pytest

from pgn_hf.alignment.citations import citations
from pgn_hf.alignment.words import Alignment
from pgn_hf.text.sentences import citable_spans
from pgn_hf.text.words import word_spans

SOURCE = "The boiler is old. The rent is high. Pets are banned."


def cited(output, looks):
    """`looks` has, for some words of the output, the weight that each gives to a word of the source."""
    read, written = word_spans(SOURCE), word_spans(output)
    attention = np.array(
        [[looks.get(output[a:b], {}).get(SOURCE[start:end], 0.0) for start, end in read] for a, b in written]
    )
    alignment = Alignment.from_tokens(SOURCE, output, read, written, attention)
    return [list(places) for places in citations(alignment, citable_spans(output), citable_spans(SOURCE))]


def test_a_sentence_cites_what_its_rare_words_rest_on_best_first():
    looks = {"boilers": {"boiler": 0.5}, "pets": {"Pets": 0.9}, "banned": {"banned": 0.9}, "the": {"rent": 0.9}}
    assert cited("Like the boilers, pets are banned.", looks) == [[2, 0]]


def test_idle_attention_is_no_citation_and_a_translations_is():
    looks = {"Moon": {"rent": 0.1, ".": 0.3}, "Miete": {"rent": 0.8}, "hoch": {"high": 0.8}}
    assert cited("The Moon is round. Die Miete ist hoch.", looks) == [[], [1]]


def test_a_first_word_that_no_head_foresaw_is_found_by_the_next():
    assert cited("Rents rose.", {"rose": {"is": 0.2}}) == [[1]]
    assert cited("Taxes rose.", {"rose": {"is": 0.2}}) == [[]]


def test_a_word_that_many_sentences_have_counts_less():
    source = "Okoro sails. Okoro sings. Okoro cooks. Weiss paints."
    read, written = word_spans(source), word_spans("Okoro paints")
    attention = np.zeros((len(written), len(read)))
    attention[0, 0], attention[1, -2] = 0.6, 0.6
    alignment = Alignment.from_tokens(source, "Okoro paints", read, written, attention)
    assert list(citations(alignment, [(0, 12)], citable_spans(source))[0]) == [3, 0]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_heading_or_an_item_is_cited_alone_and_a_wrapped_sentence_whole(end):
    wrapped = (
        f"The flat in the old town of the city is let to Mei{end}Lin for a year, and she pays the rent{end}monthly."
    )
    parts = ["Lease agreement", wrapped, "- Rent: 900", "- Pets: none", "房租九百元。"]
    text = end.join(parts)
    assert [text[start:stop] for start, stop in citable_spans(text)] == parts


def test_markdowns_signs_and_numbering_are_no_sentences():
    parts = ["**1. The rent** is due.", "### 2. Pets are banned."]
    text = "\n\n---\n\n".join(parts)
    assert [text[start:stop] for start, stop in citable_spans(text)] == parts
