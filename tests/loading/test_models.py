import json

import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

from pgn_hf import PointerGeneratorForConditionalGeneration, PointerGeneratorTokenizer, add_copy_head
from pgn_hf.loading.languages import set_languages
from pgn_hf.loading.models import load


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "model", *tiny.wrapped())


@pytest.mark.parametrize("model_type", tiny.MODEL_TYPES)
def test_reloaded_equals_original(model_type, tmp_path):
    model, tokenizer = tiny.wrapped(model_type, prefix="copy: ", split_oovs=True, share_threshold=0.2)
    model.generation_config.coverage_penalty = 0.5
    save(tmp_path, model, tokenizer)
    reloaded_tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert type(reloaded_tokenizer) is PointerGeneratorTokenizer
    assert AutoConfig.from_pretrained(tmp_path).prefix == "copy: "
    expected = model(**tiny.batch(tokenizer, targets=tiny.TARGETS)).logits
    for auto_class in AutoModel, AutoModelForSeq2SeqLM:
        reloaded = auto_class.from_pretrained(tmp_path)
        assert type(reloaded) is PointerGeneratorForConditionalGeneration
        assert reloaded.generation_config.coverage_penalty == 0.5
        assert reloaded.num_parameters() == model.num_parameters()
        torch.testing.assert_close(reloaded(**tiny.batch(reloaded_tokenizer, targets=tiny.TARGETS)).logits, expected)


def test_a_checkpoint_holds_no_local_path(tmp_path):
    stock = save(tmp_path / "private", tiny.backbone("encoder-decoder"), tiny.unigram_tokenizer())
    for file in save(tmp_path / "out", *add_copy_head(stock)).glob("*.json"):
        assert "private" not in file.read_text()


def test_wrapping_leaves_the_backbones_weights_alone():
    backbone, tokenizer = tiny.backbone(), tiny.unigram_tokenizer()
    tokenizer.add_tokens(["<hl>"])
    backbone.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    before = {name: weight.clone() for name, weight in backbone.state_dict().items()}
    model, tokenizer = add_copy_head(backbone.train(), tokenizer)
    torch.testing.assert_close(model.backbone.state_dict(), before, atol=0, rtol=0)
    assert not model.backbone.training
    assert tokenizer("a <hl>")["source_oovs"] == "[]"


@pytest.mark.parametrize(("file", "auto_class"), [("config.json", AutoModel), ("tokenizer_config.json", AutoTokenizer)])
def test_a_newer_format_is_refused(folder, file, auto_class):
    edit_json(folder / file, format_version=99)
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        auto_class.from_pretrained(folder)


def test_missing_head_weights_are_an_error(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({name: value for name, value in weights.items() if "gate_bias" not in name}, folder / "model.safetensors")
    with pytest.raises(ValueError, match=r"lacks 1 .*copy_head.gate_bias"):
        AutoModel.from_pretrained(folder)


def test_a_stock_checkpoint_is_not_given_a_silent_fresh_head(tmp_path):
    save(tmp_path, tiny.backbone(), tiny.unigram_tokenizer())
    for ours in PointerGeneratorForConditionalGeneration, PointerGeneratorTokenizer:
        with pytest.raises(ValueError, match="add_copy_head"):
            ours.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        (tiny.unigram_tokenizer, "PointerGeneratorTokenizer"),
        (lambda: PointerGeneratorTokenizer(tiny.unigram_tokenizer(), max_oovs=9), "max_oovs is 9, and the model's 8"),
        (lambda: PointerGeneratorTokenizer(tiny.word_tokenizer(), max_oovs=8), "first_oov_id is 22"),
        (lambda: PointerGeneratorTokenizer(tiny.word_tokenizer(), len(tiny.unigram_tokenizer()), 8), "another vocab"),
    ],
)
def test_another_tokenizer_is_an_error(folder, tokenizer, message):
    with pytest.raises(ValueError, match=message):
        pipeline("pointer-generator", model=str(folder), tokenizer=tokenizer())
    tokenizer().save_pretrained(folder)
    with pytest.raises(ValueError, match=message):
        load(folder)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ("bert", "nor a decoder-only model"),
        ("mamba", "has no attention"),
        ("whisper", "audio or images"),
        ("detr", "text models"),
    ],
)
def test_what_cannot_be_wrapped_is_refused_before_its_weights_load(config, reason, tmp_path):
    AutoConfig.for_model(config).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=reason):
        add_copy_head(tmp_path)


def test_bad_arguments_are_named(folder, tmp_path):
    with pytest.raises(ValueError, match="has one already"):
        add_copy_head(folder)
    with pytest.raises(OSError, match=r"Found no model at .*nothing"):
        add_copy_head(tmp_path / "nothing")
    with pytest.raises(ValueError, match="pass its tokenizer"):
        add_copy_head(tiny.backbone())
    with pytest.raises(ValueError, match="tokens and the model only 20"):
        add_copy_head(tiny.backbone(vocab_size=20), tiny.unigram_tokenizer())
    for settings, message in [
        ({"max_oov": 3}, "no setting 'max_oov'"),
        ({"pointer_layers": [7]}, r"pointer_layers is \[7\]"),
        ({"coverage_weight": -1}, "coverage_weight is -1"),
        ({"max_source_length": 65}, "64 positions"),
    ]:
        with pytest.raises(ValueError, match=message):
            tiny.wrapped("bart", **settings)


def test_a_stock_checkpoint_loads_without_advice_for_its_author(tmp_path, caplog, monkeypatch):
    model, tokenizer = tiny.wrapped()
    model.backbone.save_pretrained(tmp_path)
    tokenizer.backbone_tokenizer.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    untied = {"lm_head.weight": weights["shared.weight"] + 1, "unused": torch.zeros(1)}
    save_file(weights | untied, tmp_path / "model.safetensors", {"format": "pt"})
    monkeypatch.setattr(transformers.logging.get_logger(), "propagate", True)
    load(tmp_path)
    assert not caplog.records
    AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert "NOT tie" in caplog.text


def test_a_no_copy_checkpoint_stays_bare(tmp_path):
    save(tmp_path / "stock", tiny.backbone(), tiny.unigram_tokenizer())
    model, tokenizer = load(tmp_path / "stock", no_copy=True, prefix="copy: ")
    pipeline("pointer-generator", model, tokenizer=tokenizer).save_pretrained(tmp_path / "bare")
    assert type(AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "bare")) is transformers.T5ForConditionalGeneration
    assert not isinstance(AutoTokenizer.from_pretrained(tmp_path / "bare"), PointerGeneratorTokenizer)
    model, tokenizer = load(tmp_path / "bare")
    assert (model(**tiny.batch(tokenizer, targets=tiny.TARGETS)).p_gen == 1).all()
    with pytest.raises(ValueError, match=r"no copy head\. Leave out `force_p_gen`"):
        model.generate(**tiny.batch(tokenizer), force_p_gen=0.5)
    assert model.config.prefix == "copy: "
    assert tokenizer("李")["source_oovs"] == "[]"
    assert tokenizer.find_oovs("a 李") == ["李"]


@pytest.mark.parametrize("class_name", ["MBartTokenizer", "MBart50Tokenizer"])
def test_languages_reach_the_tokenizer_the_pointer_and_the_checkpoint(class_name, tmp_path):
    vocab = [(token, -1.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "▁", "▁a", "a", "▁cat")]
    plain = getattr(transformers, class_name)(vocab=vocab)
    model, tokenizer = add_copy_head(tiny.backbone("mbart", len(plain), pad_token_id=1, eos_token_id=2), plain)
    set_languages(model, tokenizer, "zh_CN", "de_DE")
    model, tokenizer = load(save(tmp_path, model, tokenizer))
    rows = tiny.batch(tokenizer, ["a 李 cat"], ["李"])
    assert "zh_CN" in tokenizer.convert_ids_to_tokens(rows["input_ids"][0])
    assert "de_DE" in tokenizer.convert_ids_to_tokens(rows["labels"][0])
    assert "de_DE" in tokenizer.convert_ids_to_tokens(model.generate(**rows, max_new_tokens=3)[0, :2])
    assert not model(**rows).pointer[0, :, rows["input_ids"][0] == tokenizer.convert_tokens_to_ids("zh_CN")].any()
    with pytest.raises(ValueError, match=r"no language 'zh-TW'.*zh_CN"):
        set_languages(model, tokenizer, "zh-TW", None)
