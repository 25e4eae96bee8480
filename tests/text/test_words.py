import pytest

from pgn_hf.modeling import spacing
from pgn_hf.text import words as of_text
from pgn_hf.text.prompt import Prompt
from pgn_hf.text.words import word_spans


def test_words_in_any_script():
    text = "Dvor\u030cák's 3.5 iPhone手机，हिन्दी 👨‍👩‍👧\u200b"
    words = ["Dvor\u030cák", "'", "s", "3", ".", "5", "iPhone", "手", "机", "，", "हिन्दी", "👨‍👩‍👧", "\u200b"]
    assert [text[start:end] for start, end in word_spans(text)] == words


@pytest.mark.parametrize("name", ["UNSPACED", "CJK", "WORD_CHARACTER"])
def test_a_checkpoints_code_has_the_same_scripts(name):
    assert getattr(spacing, name) == getattr(of_text, name)


def test_a_prompt_gives_offsets_in_its_source_alone():
    prompt = Prompt("a cat", before="say:", after="! Why?")
    assert prompt.text == "say:a cat! Why?"
    tokens = [(0, 3), (3, 5), (6, 10), (11, 15), (0, 0)]
    assert prompt.offsets(tokens) == [(0, 0), (0, 1), (2, 5), (0, 0), (0, 0)]
