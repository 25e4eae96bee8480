import json

import pytest
import tiny
import transformers
from transformers import pipeline

import pgn_hf
from pgn_hf.inference.explanation import explain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_m2m100_aligns_with_no_target_language(tmp_path):
    tiny.marian_tokenizer(tmp_path)
    vocab = json.loads((tmp_path / "vocab.json").read_text())
    (tmp_path / "vocab.json").write_text(json.dumps(vocab | {"<s>": len(vocab)}))
    plain = transformers.M2M100Tokenizer(str(tmp_path / "vocab.json"), str(tmp_path / "source.spm"))
    model, tokenizer = pgn_hf.add_copy_head(tiny.backbone("m2m_100", len(plain) + 110), plain)
    assert pgn_hf.align(model, tokenizer, ["a cat"], ["the cat"])[0].project((2, 5)) == (4, 7)
    pipe = pipeline("pointer-generator", model, tokenizer=tokenizer, max_new_tokens=3)
    assert "ｃａｔ" in explain(pipe, "ｃａｔ", tgt_lang="de").html
    assert tokenizer.tgt_lang is None


@pytest.mark.parametrize("heads", [[[9, 0]], [[-1, 0]], [[0, 9]], [0, 1]])
def test_heads_that_the_model_lacks_are_named(heads):
    model, tokenizer = tiny.wrapped()
    model.config.alignment_heads = heads
    with pytest.raises(ValueError, match=r"pairs up to \[2, 1\]"):
        pgn_hf.align(model, tokenizer, ["a cat"], ["a cat"])


@pytest.mark.parametrize("language", ["Deutsch", 5])
def test_what_is_no_language_is_refused(language):
    model, tokenizer = tiny.wrapped()
    with pytest.raises(ValueError, match="a code or an English name"):
        pipeline("pointer-generator", model, tokenizer=tokenizer)("a", language=language)


@pytest.mark.pretrained
def test_letters_from_the_word_list():
    model, tokenizer = pgn_hf.add_copy_head("google-t5/t5-small")
    for language, source, written in [
        ("fr", 'The word "eye"', "Le mot « œil »"),
        ("fr", 'He said: "Are you?"', "Il a dit: « Êtes-vous? »"),
        ("de", "The Ångström unit", "Die Ångströmeinheit"),
        ("ro", "Science helps.", "Știinţa ajută."),
    ]:
        ids = [[0, *tokenizer(source, text_target=written)["labels"]]]
        assert pgn_hf.restore(model, tokenizer, [source], ids, language=language)[0]["generated_text"] == written
