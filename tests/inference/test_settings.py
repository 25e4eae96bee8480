import json
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from transformers import AutoModel, GenerationConfig, pipeline

from pgn_hf import add_copy_head
from pgn_hf.cli import main
from pgn_hf.loading.languages import set_languages

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("of_pipeline", "of_call", "gate", "length"),
    [
        ({}, {}, 0.1, 9),
        ({"force_p_gen": 0.2, "max_length": 5}, {}, 0.2, 4),
        ({"force_p_gen": 0.2, "max_new_tokens": 3}, {"force_p_gen": 0.3, "max_length": 7}, 0.3, 6),
        ({"force_p_gen": 0.2, "max_length": 5}, {"force_p_gen": None, "max_length": None}, None, 4),
        ({"max_new_tokens": 3}, {"generation_config": GenerationConfig(force_p_gen=0.4, max_length=7)}, 0.4, 6),
        ({}, {"generation_config": GenerationConfig(force_p_gen=0.4, max_new_tokens=2), "max_length": 7}, 0.4, 6),
    ],
)
def test_the_call_beats_the_pipeline_and_that_the_checkpoint(of_pipeline, of_call, gate, length):
    model, tokenizer = tiny.wrapped()
    model.generation_config.update(force_p_gen=0.1, max_new_tokens=9, allow_custom_entries=True)
    pipe = pipeline("pointer-generator", model, tokenizer=tokenizer, suppress_tokens=[0, 1], **of_pipeline)
    (result,) = pipe("a dog", trace=True, notes=True, **of_call)
    assert len(result["trace"]) == length
    assert result["notes"][0]["message"].startswith(f"The output was cut at {length} tokens")
    gates = {round(step["p_gen"], 5) for step in result["trace"]}
    assert len(gates) > 1 if gate is None else gates == {gate}


@pytest.mark.parametrize("class_name", ["MBartTokenizer", "MBart50Tokenizer"])
def test_languages_come_from_the_call_then_the_tokenizer_then_the_checkpoint(class_name):
    plain = getattr(transformers, class_name)(vocab=[(t, -1.0) for t in ("<s>", "<pad>", "</s>", "<unk>", "▁", "a")])
    model, tokenizer = add_copy_head(tiny.backbone("mbart", len(plain), pad_token_id=1, eos_token_id=2), plain)
    pipe = pipeline("pointer-generator", model, tokenizer=tokenizer, max_new_tokens=3)

    def codes(**options):
        settings = pipe.settings(**options)
        ((output,),) = pipe.generator.write([settings.prompt("a")], settings)
        sides = map(tokenizer.convert_ids_to_tokens, (output.source_ids, output.ids))
        return [next(token for token in side if "_" in token) for side in sides]

    set_languages(model, tokenizer, "en_XX", "ro_RO")
    assert codes() == ["en_XX", "ro_RO"]
    tokenizer.tgt_lang = "de_DE"
    assert codes(src_lang="zh_CN", tgt_lang="fr_XX") == ["zh_CN", "fr_XX"]
    assert codes() == ["en_XX", "de_DE"]
    tokenizer.tgt_lang = tokenizer.src_lang  # As mBART-50's tokenizer does by itself.
    assert codes() == ["en_XX", "ro_RO"]
    with pytest.raises(ValueError, match=r"no language 'kw'.*de_DE"):
        pipe("a", tgt_lang="kw")


def test_renormalizing_keeps_the_coverage_penalty():
    model, tokenizer = tiny.wrapped()
    options = {"num_beams": 3, "max_new_tokens": 20, "output_scores": True, "return_dict_in_generate": True}
    plain, penalised, both = (
        model.generate(**tiny.batch(tokenizer), **options, **more).sequences_scores.tolist()
        for more in ({}, {"coverage_penalty": 5}, {"coverage_penalty": 5, "renormalize_logits": True})
    )
    assert both == pytest.approx(penalised, abs=1e-4)
    assert both != pytest.approx(plain, abs=0.01)


def test_the_lstms_beams_do_without_an_end_token():
    model = AutoModel.from_pretrained(Path(__file__).parents[1] / "stored/v1/lstm")
    assert model.generate(torch.tensor([[7, 8, 3]]), num_beams=2, eos_token_id=None, max_new_tokens=6).shape == (1, 7)


@pytest.mark.parametrize("name", ["assistant_model", "assistant_early_exit"])
def test_an_assistant_is_refused_by_name(name):
    model, tokenizer = tiny.wrapped()
    with pytest.raises(ValueError, match=rf"{name}.*num_draft_tokens"):
        model.generate(**tiny.batch(tokenizer, ["a"]), **{name: tiny.backbone() if name == "assistant_model" else 1})


@pytest.mark.parametrize("limit", [True, False])
def test_the_limit_on_a_slots_repeats_can_be_set(limit):
    model, tokenizer = tiny.wrapped("bart", trained=limit, share_threshold=0.0)
    model.backbone.final_logits_bias[0, tokenizer.unk_token_id] = 50
    model.copy_head.gate_bias.data.fill_(10)
    ids = model.generate(**tiny.batch(tokenizer, ["the 李"]), max_new_tokens=12, limit_slot_repeats=limit)
    assert (ids == tokenizer.first_oov_id).sum() in ((1, 2) if limit else (12,))


@pytest.mark.parametrize("flags", [[], ["--no-copy"]], ids=str)
def test_idle_settings_of_a_backbone_are_saved_and_kept(flags, tmp_path):
    stock, idle = tmp_path / "stock", {"temperature": 0.7, "length_penalty": 2.0}
    for part in tiny.backbone(), tiny.unigram_tokenizer():
        part.save_pretrained(stock)
    file = stock / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | idle))
    for part in add_copy_head(stock):
        part.save_pretrained(tmp_path / "wrapped")
    (tmp_path / "rows.csv").write_text("source,target\na cat,cat\na dog,dog\nthe mat,mat\n")
    command = f"--train-file {tmp_path}/rows.csv --output-dir {tmp_path}/out --max-steps 1 --max-target-length 4"
    assert main(["train", "--model", str(stock if flags else tmp_path / "wrapped"), *command.split(), *flags]) == 0
    for name in "wrapped", "out":
        assert GenerationConfig.from_pretrained(tmp_path / name).to_dict().items() >= idle.items()
