import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.alignment.words import Alignment
from pgn_hf.text.words import word_spans


def linked(source, output, links):
    """Each word is one token, and output word i looks only at source word links[i]."""
    read, written = word_spans(source), word_spans(output)
    attention = np.zeros((len(written), len(read)), dtype=np.float32)
    attention[list(links), list(links.values())] = 1
    return Alignment.from_tokens(source, output, read, written, attention)


def test_spans_go_both_ways():
    alignment = linked("I have seen it, Ann", "Ich habe es gesehen!", {0: 0, 1: 1, 2: 3, 3: 2, 4: 2})
    assert alignment.project((7, 11)) == alignment.project((8, 9)) == (12, 19)
    assert alignment.project((7, 14)) == (9, 19)
    assert alignment.project((16, 19)) is alignment.project((1, 2)) is alignment.project((8, 8)) is None
    assert alignment.sources((4, 11)) == [(2, 6), (12, 14)]
    assert alignment.sources((0, 20)) == [(0, 14)]
    assert alignment.confidence((12, 14), (9, 11)) > 0.9
    assert alignment.shares((0, 11), [(0, 6), (7, 11), (12, 19)]) == pytest.approx([2 / 3, 0, 1 / 3], abs=0.05)


def test_equal_words_are_told_apart_inside_one_token():
    alignment = Alignment.from_tokens("说你好世界", "你好世界", [(0, 5)], [(0, 4)], np.ones((1, 1), dtype=np.float32))
    assert alignment.project((3, 5)) == (2, 4)
    assert alignment.sources((0, 2)) == [(1, 3)]


def test_a_huge_token_is_one_word():
    text, tokens = "王" * 100_000 + "!", [(0, 100_000), (100_000, 100_001)]
    assert Alignment.from_tokens(text, text, tokens, tokens, np.eye(2, dtype=np.float32)).project((5, 6)) == tokens[0]


@pytest.mark.parametrize("span", [(2, 1), (-1, 1), (0, 4), (0.0, 1), (1,), 1, None, "ab"])
def test_a_bad_span_is_refused(span):
    alignment = linked("a b", "c d", {})
    for method, side in (alignment.project, "source"), (alignment.sources, "output"):
        with pytest.raises(ValueError, match=f"not a span of the {side}.*<= 3"):
            method(span)


@given(st.text("ab 王,\u200b", max_size=12), st.text("ab 王,", max_size=12), st.data())
def test_any_answer_lies_on_words(source, output, data):
    tokens = [[(at, at + 1) for at in range(len(text))] for text in (source, output)]
    attention = np.random.default_rng(0).random((len(output), len(source)), dtype=np.float32)
    alignment = Alignment.from_tokens(source, output, *tokens, attention)
    asked = [sorted(data.draw(st.integers(0, len(text))) for _ in range(2)) for text in (source, output)]
    for spans, text in ([alignment.project(asked[0])], output), (alignment.sources(asked[1]), source):
        for start, end in filter(None, spans):
            starts, ends = zip(*word_spans(text), strict=True)
            assert start in starts and end in ends and start < end
    assert 0 <= alignment.confidence(*asked) <= 1
