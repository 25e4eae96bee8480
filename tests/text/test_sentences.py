import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.text.sentences import parts_that_fit, sentence_spans, stripped

TEXTS = st.text() | st.lists(st.sampled_from([*"aB1.!?,。 \n\"'(“”)王👨", "Dr.", "e.g. ", "\r\n", "\xa0"])).map("".join)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Smith came in Jan. 2020.", "he left.", "1. Open the lid."],
        ['"Stop!" she said.', '"We are late.', "The bus left.", 'Run."', "(It rained.)", "Good."],
        ["你好。", "他说：“我来了。", "你呢？”", "好的！"],
        ["Die Wahl ist am 3. Oktober.", "Im 19. Jahrhundert nicht.", "Use torch.Tensor here."],
        ["यह है।", "वह है।"],
    ],
)
def test_sentences(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences


def assert_only_spaces_are_left_out(text, spans):
    assert "".join("".join(text[start:end].split()) for start, end in spans) == "".join(text.split())


@given(TEXTS)
def test_sentences_cover_the_text(text):
    assert_only_spaces_are_left_out(text, sentence_spans(text))


@given(TEXTS, st.integers(8, 20))
def test_parts_fit_and_cover_the_text(text, limit):
    parts = list(parts_that_fit(text, stripped(text, (0, len(text))), lambda part: len(part) <= limit))
    assert all(end - start <= limit for start, end in parts)
    assert_only_spaces_are_left_out(text, parts)


def test_a_long_sentence_is_cut_between_clauses():
    text = "one two three four five, six seven"
    assert list(parts_that_fit(text, (0, len(text)), lambda part: len(part) < 30)) == [(0, 24), (25, 34)]
