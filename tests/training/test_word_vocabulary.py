import copy
import pickle
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgn_hf.modeling.lstm_words import GLUE, SEGMENTS
from pgn_hf.training.word_vocabulary import build_word_tokenizer, choose_segment, word_splitter

NATURAL = [
    "Germany won 2-0, didn't they?",
    "It rose 3.5% (to $1,200) in the U.S. on 12/25.",
    "She said: \"it's well-known\" - f(x)=y.Then Bob's left...",
    "苹果iPhone 15发布，售价 5999 元。",
    "采用GPS,INS和《北斗》(BDS)定位.",
    "東京タワーへ 행복한 하루 नमस्ते สวัสดี 👩‍👩‍👧 ❤️a",
    "a literal <unk> and </s>",
]
SPLIT, JOIN = word_splitter("char"), build_word_tokenizer([]).convert_tokens_to_string


@pytest.mark.parametrize("segment", ["char", "jieba"])
def test_text_comes_back_with_its_spacing_and_case(segment):
    tokenizer = build_word_tokenizer(NATURAL, segment=segment)
    assert tokenizer.batch_decode(tokenizer(NATURAL)["input_ids"], skip_special_tokens=True) == NATURAL


@settings(max_examples=1500)
@given(
    st.text("aAsb1 .,:'’-()$%\"北。é\u0301\u200d\n_", max_size=10) | st.text(st.characters(codec="utf-8"), max_size=8)
)
def test_any_text_survives_splitting_but_for_its_white_space(text):
    # Python counts these four control characters as white space, and Unicode doesn't.
    text = text.translate(dict.fromkeys([0x1C, 0x1D, 0x1E, 0x1F, ord(GLUE)]))
    assert JOIN(SPLIT(text)) == " ".join(text.split())


@pytest.mark.parametrize(
    ("segment", "text", "words"),
    [
        ("char", "Won 2-0, don't (3.5%).", "Won|2-0|,|don't|(|3.5|%|)|."),
        ("char", "(1864-1958)", "(|1864|-|1958|)"),
        ("char", "Ann's well-known", "Ann|'s|well|-|known"),
        ("char", "iPhone 15发布 了", "iPhone|15|发|布| |了"),
        ("char", "Oslo.The", f"Oslo|.|{GLUE}|The"),
        ("jieba", "iPhone 15发布于北京大学。", "iPhone|15|发布|于|北京大学|。"),
        ("space", " 北京 大学\u3000，  2-0.", "北京|大学|，|2-0."),
    ],
)
def test_where_words_end(segment, text, words):
    assert word_splitter(segment)(text) == words.split("|")


@pytest.mark.parametrize(
    ("text", "segment"),
    [
        ("苹果 公司 今天 发布 了 iPhone 15 。", "space"),
        ("苹 果 公 司", "space"),
        ("苹果公司今天发布了 iPhone 15。", "char"),
        ("苹果发布新机 售价五千元起 网友热议", "char"),
        ("你好，世界！", "char"),
        ("The word 北京 大学 means Peking University, they say.", "char"),
        ("", "char"),
    ],
)
def test_only_segmented_chinese_is_cut_at_spaces(text, segment):
    assert choose_segment([text]) == segment


def test_the_most_frequent_words_are_kept():
    tokenizer = build_word_tokenizer(iter(["c b a a", "a b d"]), vocab_size=8)
    assert len(tokenizer) == 8
    assert tokenizer.convert_ids_to_tokens(tokenizer("a b c")["input_ids"]) == ["a", "b", "<unk>", "</s>"]
    assert tokenizer.decode(tokenizer("a c, b")["input_ids"]) == "a <unk> <unk> b</s>"


@pytest.mark.parametrize("segment", SEGMENTS)
def test_saved_pickled_and_copied_tokenizers_cut_alike(segment, tmp_path):
    text = "北京大学 发布了iPhone 15。"
    tokenizer = build_word_tokenizer([text], segment=segment)
    expected = tokenizer(text, return_offsets_mapping=True)
    tokenizer.save_pretrained(tmp_path)
    loaded = type(tokenizer).from_pretrained(tmp_path)
    assert loaded.init_kwargs["segment"] == segment
    for other in (tokenizer, loaded, pickle.loads(pickle.dumps(loaded)), copy.deepcopy(loaded)):
        assert other(text, return_offsets_mapping=True) == expected
        assert other.decode(expected["input_ids"], skip_special_tokens=True) == text


def test_a_missing_jieba_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jieba", None)
    with pytest.raises(ImportError, match="pip install jieba"):
        build_word_tokenizer(["北京"], segment="jieba")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": "one text"}, "not one string"),
        ({"texts": ["a"], "vocab_size": 3}, "vocab_size is 3"),
        ({"texts": ["a"], "segment": "bpe"}, "Choose one of: char, space, jieba"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_word_tokenizer(**arguments)
