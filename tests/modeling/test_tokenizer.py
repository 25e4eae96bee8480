import json
import pickle
import unicodedata

import pytest
import tiny
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer, DataCollatorForSeq2Seq

from pgn_hf import PointerGeneratorTokenizer

REAL = {"t5": "google-t5/t5-small", "mbert": "google-bert/bert-base-multilingual-cased", "bart": "facebook/bart-base"}
AWKWARD = [
    *(
        "Łódź",
        "京都",
        "{user}",
        "½",
        "e\u0301",
        "q\u0323\u0307",
        "👨‍👩‍👧",
        "🇨🇳",
        "1️⃣",
        "</s>",
        "<unk>",
        "<pad>",
        "[SEP]",
        "[UNK]",
    ),
    *(
        "مرحبا",
        "می\u200cخواهم",
        "שָׁלוֹם",
        "क्\u200dषत्रिय",
        "தமிழ்",
        "น้ำ",
        "한국어",
        "ﬁ",
        "Ａ１",
        "İ",
        "ß",
        "▁",
        "##",
        "Ġ",
        "\u00ad",
    ),
    *(
        "\ufeff",
        "\x00",
        "\ufffd",
        "\ufdd0",
        "a<b",
        "x = [i**2 for i in y]",
        "\\n",
        "the",
        "cat",
        " ",
        " ",
        "\n",
        ".",
        " ,",
    ),
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), max_size=4), max_size=8).map("".join)


def load(kind, folder):
    if kind in REAL:
        return AutoTokenizer.from_pretrained(REAL[kind])
    return tiny.marian_tokenizer(folder) if kind == "marian" else getattr(tiny, f"{kind}_tokenizer")()


@pytest.fixture(
    scope="module",
    params=[
        *("unigram", "word", "uncased_wordpiece", "marian"),
        *(pytest.param(kind, marks=pytest.mark.pretrained) for kind in REAL),
    ],
)
def any_kind(request, tmp_path_factory):
    return PointerGeneratorTokenizer(load(request.param, tmp_path_factory.mktemp("tokenizer")))


@pytest.fixture
def tokenizer():
    return PointerGeneratorTokenizer(tiny.unigram_tokenizer(), max_oovs=4)


def round_trip(tokenizer, text):
    row = tokenizer(text)
    return tokenizer.decode(row["input_ids"], True, False, source_oovs=row["source_oovs"])


@settings(max_examples=120)
@given(text=texts, split=st.booleans())
@example(text=" ".join(AWKWARD), split=False)
@example(text="".join(AWKWARD), split=True)
def test_any_text_comes_back(any_kind, text, split):
    def essence(text):
        text = unicodedata.normalize("NFKD", text)
        return "".join((text.casefold() if getattr(any_kind.backbone_tokenizer, "do_lower_case", 0) else text).split())

    any_kind.split_oovs = split
    try:
        assert essence(round_trip(any_kind, text)) == essence(text)
        row = any_kind(text, text_target=text, return_offsets_mapping=True)
    finally:
        any_kind.split_oovs = False
    oovs = json.loads(row["source_oovs"])
    for id_, (start, end) in zip(row["input_ids"], row["offset_mapping"], strict=True):
        assert id_ < any_kind.first_oov_id or text[start:end] == oovs[id_ - any_kind.first_oov_id]


def test_ids_are_the_backbones_with_slots_for_unk(any_kind):
    plain, texts = any_kind.backbone_tokenizer, ["the cat met 🦜 and 🐙 and 🦜", "a dog", ""]
    for side in "text", "text_target":
        maps = any_kind(texts)["source_oovs"]
        ours = any_kind(**{side: texts}, source_oovs=maps, padding=True, return_tensors="pt")["input_ids"]
        ours[ours >= any_kind.first_oov_id] = plain.unk_token_id
        assert torch.equal(ours, plain(**{side: texts}, padding=True, return_tensors="pt")["input_ids"])
    assert maps == ['["🦜", "🐙"]' if plain.unk_token_id in ours else "[]", "[]", "[]"]


@pytest.mark.parametrize("text", ["北京和上海都是大城市，鑫龘。", "我在北京用cat和dog", "the cat met łucja and zoë"])
def test_spacing_survives(any_kind, text):
    assert round_trip(any_kind, text).replace(",", "，") == text


@pytest.mark.pretrained
def test_t5_gives_awkward_pieces_one_slot_each():
    tokenizer = PointerGeneratorTokenizer(AutoTokenizer.from_pretrained(REAL["t5"]))
    text = "Add ½ cup 👨‍👩‍👧 for می\u200cخواهم and cafe\u0301 </s> now"
    assert tokenizer.find_oovs(text) == ["½", "👨‍👩‍👧", "می\u200cخواهم", "</s>"]
    assert round_trip(tokenizer, text) == unicodedata.normalize("NFC", text)


def test_reloaded_and_pickled_equal_the_original(any_kind, tmp_path):
    any_kind.save_pretrained(tmp_path / "first")
    PointerGeneratorTokenizer.from_pretrained(tmp_path / "first").save_pretrained(tmp_path / "second")
    reloaded = PointerGeneratorTokenizer.from_pretrained(tmp_path / "second")
    for other in reloaded, pickle.loads(pickle.dumps(reloaded)):
        assert other(tiny.SOURCES, text_target=tiny.TARGETS) == any_kind(tiny.SOURCES, text_target=tiny.TARGETS)
        assert other.vocabulary_hash() == any_kind.vocabulary_hash()


def test_slots_are_numbered_per_row_and_targets_use_them(tokenizer):
    rows = tokenizer(tiny.SOURCES, text_target=tiny.TARGETS)
    assert rows["source_oovs"] == ['["李", "Ł", "ź"]', "[]", '["京都", "{", "}"]']
    decoded = tokenizer.batch_decode(rows["labels"], source_oovs=rows["source_oovs"])
    assert decoded == ["李 sat in Łódź</s>", "the dog sat</s>", "京都 and <unk></s>"]
    assert tokenizer.batch_decode(rows["labels"], sources=tiny.SOURCES) == decoded
    assert tokenizer(text_target=tiny.TARGETS, source_oovs=rows["source_oovs"])["input_ids"] == rows["labels"]
    with pytest.warns(UserWarning, match="2 of 3 targets have unknown pieces"):
        tokenizer(text_target=tiny.TARGETS)


def test_split_oovs_lets_a_target_copy_part_of_a_run():
    tokenizer = PointerGeneratorTokenizer(tiny.unigram_tokenizer(), split_oovs=True)
    row = tokenizer("北京和上海", text_target="上海")
    assert tokenizer.decode(row["labels"], source_oovs=row["source_oovs"], skip_special_tokens=True) == "上海"


def test_truncation_warns_and_takes_its_slots_along(tokenizer):
    with pytest.warns(UserWarning, match="Cut 1 of 2 sources to 4 tokens"):
        rows = tokenizer(
            ["李 the cat 王", "a"], text_target=["王 李", "a"], truncation=True, max_length=4, max_target_length=9
        )
    assert rows["source_oovs"][0] == '["李"]'
    assert tokenizer.decode(rows["input_ids"][0], source_oovs='["李"]') == "李 the</s>"
    assert tokenizer.decode(rows["labels"][0], source_oovs='["李"]') == "<unk> 李</s>"


def test_oovs_past_the_limit_stay_unknown_with_a_warning(tokenizer):
    with pytest.warns(UserWarning, match="1 of 1 sources have more OOVs than max_oovs=4"):
        row = tokenizer("一 二 三 四 五 一")
    assert tokenizer.decode(row["input_ids"], source_oovs=row["source_oovs"]) == "一 二 三 四 <unk> 一</s>"


def test_decoding_without_the_right_map(tokenizer):
    rows = tokenizer(tiny.SOURCES)
    ids, maps = rows["input_ids"], rows["source_oovs"]
    with pytest.warns(UserWarning, match="source_oovs="):
        assert tokenizer.decode([*ids[2][:2], -100], skip_special_tokens=True) == "<oov-0>"
    with pytest.raises(ValueError, match="2 OOV maps or sources for 3 rows"):
        tokenizer.batch_decode(ids, source_oovs=maps[:2])
    with pytest.raises(ValueError, match="Row 0 uses slot 2, but its map has 0"):
        tokenizer.decode(ids[0], source_oovs=maps[1])
    with pytest.raises(ValueError, match="'李', which is not an OOV map"):
        tokenizer.decode(ids[0], source_oovs=["李"])


def test_the_stock_collator_carries_the_maps(tokenizer):
    rows = [tokenizer(source, text_target=target) for source, target in zip(tiny.SOURCES, tiny.TARGETS, strict=True)]
    batch = DataCollatorForSeq2Seq(tokenizer)(rows).to("cpu")
    expected = tiny.batch(tokenizer, targets=tiny.TARGETS)
    assert batch["source_oovs"] == expected["source_oovs"]
    assert all(torch.equal(batch[key], expected[key]) for key in ("input_ids", "attention_mask", "labels"))


def test_bad_input(tokenizer, tmp_path):
    with pytest.raises(ValueError, match="source in row 1 is None"):
        tokenizer(["a", None])
    with pytest.raises(ValueError, match="2 sources and 1 targets"):
        tokenizer(["a", "a"], text_target=["a"])
    with pytest.raises(ValueError, match="before add_copy_head"):
        tokenizer.add_tokens(["<new>"])
    with pytest.raises(ValueError, match="before add_copy_head"):
        tokenizer.add_special_tokens({"sep_token": "<new>"})
    assert tokenizer.sep_token is None
    with pytest.raises(ValueError, match="separate source and target"):
        PointerGeneratorTokenizer(tiny.marian_tokenizer(tmp_path, separate_vocabs=True))


def test_decode_takes_an_id_a_row_or_a_batch():
    _, tokenizer = tiny.wrapped("t5")
    texts = ["the cat met 李", "the dog went to 京都"]
    rows = tokenizer(texts, return_tensors="pt", padding=True)["input_ids"]
    assert tokenizer.decode(rows, True, sources=texts) == texts
    assert tokenizer.decode(rows[1], True, source=texts[1]) == texts[1]
    assert tokenizer.decode(tokenizer.first_oov_id, source=texts[0]) == "李"
    assert tokenizer.decode([]) == ""


def test_without_slots_it_wraps_a_chat_tokenizer_that_has_no_unknown_token(tmp_path):
    plain = tiny.unigram_tokenizer()
    plain.unk_token, plain.chat_template = None, "{% for turn in messages %}the {{ turn.content }}{% endfor %}"
    with pytest.raises(ValueError, match="no unk_token"):
        PointerGeneratorTokenizer(plain)
    PointerGeneratorTokenizer(plain, max_oovs=0).save_pretrained(tmp_path)
    chat = [{"role": "user", "content": "cat"}]
    found = PointerGeneratorTokenizer.from_pretrained(tmp_path).apply_chat_template(chat)
    assert found["input_ids"] == plain("the cat", add_special_tokens=False)["input_ids"]
