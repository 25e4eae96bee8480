"""The tokenizer classes of the multilingual backbones, on small SentencePiece models."""

import copy_task
import pytest
import tiny
import torch
import transformers
from copy_task import quick  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

import pgn_hf
from pgn_hf.loading.languages import check_target_language, set_languages
from pgn_hf.loading.models import load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TAGGED = [
    ("m2m_100", "M2M100Tokenizer", "de", "__de__"),
    ("m2m_100", "NllbTokenizer", "deu_Latn", "deu_Latn"),
    ("mbart", "MBart50Tokenizer", "de_DE", "de_DE"),
    ("mbart", "MBartTokenizer", "de_DE", "de_DE"),
    ("plbart", "PLBartTokenizer", "python", "__python__"),
    ("seamless_m4t", "SeamlessM4TTokenizer", "deu", "__deu__"),
]
BYTES = pgn_hf.PointerGeneratorTokenizer(transformers.ByT5Tokenizer(extra_ids=2))


def tokenizer_of(class_name, folder):
    if class_name == "ByT5Tokenizer":
        return transformers.ByT5Tokenizer(extra_ids=0)
    return (
        tiny.marian_tokenizer(folder)
        if class_name == "MarianTokenizer"
        else tiny.multilingual_tokenizer(class_name, folder)
    )


def stock(model_type, plain, spare=0):
    ids = {name: getattr(plain, name) for name in ("pad_token_id", "eos_token_id")}
    return tiny.backbone(model_type, len(plain) + spare, **ids, decoder_start_token_id=plain.eos_token_id)


@pytest.mark.parametrize(("model_type", "class_name", "language", "tag"), TAGGED)
def test_a_checkpoint_starts_to_write_as_it_was_trained_to(model_type, class_name, language, tag, tmp_path):
    plain = tokenizer_of(class_name, tmp_path)
    model, tokenizer = pgn_hf.add_copy_head(stock(model_type, plain), plain)
    with pytest.raises(ValueError, match=rf"Give `tgt_lang`.* {language}[,.]"):
        check_target_language(model, tokenizer)
    set_languages(model, tokenizer, None, language)
    for part in model, tokenizer:
        part.save_pretrained(tmp_path / "ours")
    model, tokenizer = load(tmp_path / "ours")
    check_target_language(model, tokenizer)

    rows = tiny.batch(tokenizer, ["the cat met 李"], ["李 sat"])
    assert tokenizer.decode(rows["labels"][0], True, source_oovs=rows["source_oovs"]).strip() == "李 sat"
    taught = tokenizer.convert_ids_to_tokens(model.prepare_decoder_input_ids_from_labels(rows["labels"])[0])
    written = tokenizer.convert_ids_to_tokens(model.generate(**rows, max_new_tokens=2)[0])
    assert written[: written.index(tag) + 1] == taught[: taught.index(tag) + 1]


@pytest.mark.usefixtures("quick")
def test_the_command_asks_for_the_language_and_stores_it(tmp_path, capsys):
    plain = tokenizer_of("M2M100Tokenizer", tmp_path)
    for part in stock("m2m_100", plain), plain:
        part.save_pretrained(tmp_path / "stock")
    arguments = tmp_path / "stock", copy_task.write_rows(tmp_path / "rows.jsonl", copy_task.pairs(12)), tmp_path / "run"
    assert copy_task.train(*arguments) != 0
    assert "Give --tgt-lang" in capsys.readouterr().err
    transformers.GenerationConfig(max_new_tokens=3).save_pretrained(tmp_path / "decoding")
    assert copy_task.train(*arguments, "--tgt-lang", "zh", "--generation-config", tmp_path / "decoding") == 0
    model, tokenizer = load(tmp_path / "run")
    assert (tokenizer.tgt_lang, model.generation_config.forced_bos_token_id) == ("zh", plain.get_lang_id("zh"))
    with pytest.raises(ValueError, match=r"Set tokenizer\.tgt_lang"):
        pgn_hf.PointerGeneratorTokenizer(plain)("a", text_target="a")


@pytest.mark.parametrize("language", ["de", ">>de<<"])
def test_marians_target_language_goes_before_the_source(language, tmp_path):
    plain = tiny.marian_tokenizer(tmp_path)
    plain.supported_language_codes.append(">>fr<<")
    model, tokenizer = pgn_hf.add_copy_head(stock("marian", plain), plain, prefix=">>fr<< copy ")
    read = []
    model.backbone.get_encoder().embed_tokens.register_forward_pre_hook(lambda _, ids: read.append(ids[0][0]))
    for task in "pointer-generator", "pointer-translation":
        read.clear()
        pipeline(task, model, tokenizer=tokenizer, max_new_tokens=2, tuned=False)("a cat", tgt_lang=language)
        assert read[0].tolist() == plain(">>de<< copy a cat")["input_ids"]
    set_languages(model, tokenizer, None, language)
    assert model.config.prefix == ">>de<< copy "
    with pytest.raises(ValueError, match=r"no language 'nl'\. Its codes are >>de<<, >>fr<<"):
        set_languages(model, tokenizer, None, "nl")


@pytest.mark.parametrize(
    ("model_type", "class_name"),
    [("marian", "MarianTokenizer"), ("plbart", "PLBartTokenizer"), ("mt5", "T5Tokenizer"), ("t5", "ByT5Tokenizer")],
)
def test_a_trace_names_the_ids_that_only_the_output_layer_has(model_type, class_name, tmp_path):
    plain = tokenizer_of(class_name, tmp_path)
    backbone = stock(model_type, plain, spare=500)
    spare = len(plain) + 400
    write = pipeline("pointer-generator", backbone, tokenizer=plain, max_new_tokens=3, trace=True)
    (result,) = write("a cat </s> 李", sequence_bias=[[[spare], 100.0]])
    assert [step["token"] for step in result["trace"]] == [f"<id-{spare}>"] * 3


@given(
    st.lists(st.sampled_from(["a", " ", "\n", "李", "é", "😀", "</s>", "<pad>", "<extra_id_1>", "\ufdd0"])).map("".join)
)
def test_byt5_gives_each_byte_its_character_and_decodes_slots(text):
    row = BYTES(text, add_special_tokens=False, return_offsets_mapping=True)
    assert "".join(BYTES.decode(row["input_ids"], source_oovs=row["source_oovs"]).split()) == "".join(text.split())
    assert ("</s>" in row["source_oovs"]) == ("</s>" in text)
    for id_, (start, end) in zip(row["input_ids"], row["offset_mapping"], strict=True):
        if 3 <= id_ < 259:
            assert end == start + 1 and id_ - 3 in text[start].encode()


def test_a_trace_leaves_out_a_banned_token_as_the_search_did():
    model, tokenizer = tiny.wrapped("marian")
    write = pipeline("pointer-generator", model, tokenizer=tokenizer, max_new_tokens=4, trace=True, tuned=False)
    traces = []
    for bias in -1e4, 12.0:
        model.backbone.final_logits_bias[0, tokenizer.pad_token_id] = bias
        (result,) = write(tiny.SOURCES[0], bad_words_ids=[[tokenizer.pad_token_id]])
        traces.append([[step[key] for key in ("id", "probability", "copy_share")] for step in result["trace"]])
    torch.testing.assert_close(*map(torch.tensor, traces), atol=1e-4, rtol=0)
