import copy

import pytest
import tiny
import torch
from torch.testing import assert_close
from transformers import AutoModelForSeq2SeqLM

from pgn_hf import add_copy_head
from pgn_hf.modeling.copy_math import coverage_loss

every_type = pytest.mark.parametrize("model_type", tiny.MODEL_TYPES)
main_types = pytest.mark.parametrize("model_type", ["t5", "bart", "encoder-decoder"])
pytestmark = pytest.mark.filterwarnings("ignore:Version v4.12.0 introduces")  # From a bare EncoderDecoderModel.
CLOSE = {"atol": 2e-4, "rtol": 1e-4}


def gradients(model, rows):
    model.zero_grad()
    model(**rows).loss.backward()
    return {name: weight.grad.clone() for name, weight in model.named_parameters() if weight.grad is not None}


@every_type
def test_steps_sum_to_one_and_skip_padding_and_start_tokens(model_type):
    model, tokenizer = tiny.wrapped(model_type)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    output = model(**rows)
    assert output.logits.shape[-1] == model.config.vocab_size == tokenizer.first_oov_id + 8
    assert_close(output.logits.exp().sum(-1), torch.ones(rows["labels"].shape))
    assert_close(output.pointer.sum(-1), torch.ones(rows["labels"].shape))
    skipped = (rows["attention_mask"] == 0) | (rows["input_ids"] == tokenizer.bos_token_id)
    assert torch.equal(output.pointer.sum(1) == 0, skipped)
    dead = output.logits[1, :, tokenizer.first_oov_id :]
    assert ((dead > -75) & (dead < -65)).all()


@every_type
def test_an_open_gate_gives_the_backbones_own_distribution_and_loss(model_type):
    bare = tiny.backbone(model_type)
    model, tokenizer = add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = tiny.batch(tokenizer, ["the cat sat on a mat", "a dog"], ["the dog sat", "the cat went"])
    del rows["source_oovs"]
    ours, stock = model(**rows, force_p_gen=1), bare(**rows)
    assert_close(ours.logits[..., : len(tokenizer)], stock.logits.log_softmax(-1), **CLOSE)
    assert_close(ours.loss, stock.loss)
    assert_close(model(**rows).p_gen, torch.full_like(ours.p_gen, 0.99))


@every_type
def test_a_fresh_pointer_is_the_mean_of_the_upper_layers_cross_attention(model_type):
    bare = tiny.backbone(model_type)
    bare.set_attn_implementation("eager")
    model, tokenizer = add_copy_head(copy.deepcopy(bare), tiny.unigram_tokenizer())
    rows = tiny.batch(tokenizer, ["the cat sat on a mat", "a dog"], ["the dog sat", "the cat went"])
    del rows["source_oovs"]
    ours, stock = model(**rows, output_attentions=True), bare(**rows, output_attentions=True)
    assert_close(model(**rows).pointer, torch.cat(stock.cross_attentions[1:], 1).mean(1), **CLOSE)
    for name in ("encoder_attentions", "decoder_attentions", "cross_attentions"):
        assert_close(ours[name], stock[name], **CLOSE)


@every_type
def test_batched_equals_alone_and_cached_equals_uncached(model_type):
    model, tokenizer = tiny.wrapped(model_type)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    inputs = model.prepare_decoder_input_ids_from_labels(rows.pop("labels"))
    whole = model(**rows, decoder_input_ids=inputs).logits
    for row, source in enumerate(tiny.SOURCES):
        alone = model(**tiny.batch(tokenizer, [source]), decoder_input_ids=inputs[[row]]).logits
        assert_close(alone[0], whole[row], **CLOSE)
    cache = None
    for step in range(inputs.shape[1]):
        output = model(**rows, decoder_input_ids=inputs[:, [step]], cache=cache, use_cache=True)
        assert_close(output.logits[:, 0], whole[:, step], **CLOSE)
        cache = output.cache


@main_types
def test_the_loss_is_the_labels_log_probability_plus_coverage(model_type):
    model, tokenizer = tiny.wrapped(model_type, coverage_weight=0.5)
    rows = tiny.batch(tokenizer, tiny.SOURCES[:2], tiny.TARGETS[:2])
    output, scored = model(**rows), rows["labels"] != -100
    expected = torch.nn.functional.nll_loss(output.logits.mT, rows["labels"])
    assert_close(output.loss, expected + 0.5 * coverage_loss(output.pointer)[scored].mean())
    trained = model.train()(**rows, num_items_in_batch=2 * scored.sum())
    assert trained.logits is None
    assert_close(trained.loss, output.loss / 2)
    assert_close(model(**rows, return_logits=True).logits, output.logits)


@main_types
def test_the_pointer_has_no_dropout(model_type):
    model, tokenizer = tiny.wrapped(model_type, dropout=0.5)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    assert (model.train()(**rows).pointer[0, :, 1:] > 1e-12).all()


@main_types
@pytest.mark.parametrize("precision", ["float32", "autocast", "bfloat16"])
@pytest.mark.parametrize("bias", [-1e4, 1e4])
def test_a_saturated_gate_keeps_loss_and_gradients_finite(model_type, precision, bias):
    model, tokenizer = tiny.wrapped(model_type, coverage_weight=1.0)
    model.copy_head.gate_bias.data.fill_(bias)
    model.train().to(torch.bfloat16 if precision == "bfloat16" else torch.float32)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast"):
        output = model(**tiny.batch(tokenizer, targets=tiny.TARGETS))
    output.loss.backward()
    assert output.loss.isfinite()
    assert_close(output.p_gen, torch.full_like(output.p_gen, 0.001 if bias < 0 else 0.999))
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    assert model.copy_head.mix.grad.any()


@main_types
def test_checkpointing_is_exact_and_the_reentrant_kind_is_refused(model_type):
    model, tokenizer = tiny.wrapped(model_type, coverage_weight=1.0)
    rows = tiny.batch(tokenizer, targets=tiny.TARGETS)
    expected = gradients(model.train(), rows)
    model.activation_checkpointing_enable()
    assert_close(gradients(model, rows), expected)
    model.activation_checkpointing_enable(activation_checkpointing_kwargs={"use_reentrant": True})
    with pytest.raises(ValueError, match="use_reentrant"):
        model(**rows)


def test_layerdrop_may_skip_every_pointer_layer():
    model, tokenizer = add_copy_head(tiny.backbone("bart", decoder_layerdrop=1.0), tiny.unigram_tokenizer())
    assert model.train()(**tiny.batch(tokenizer, targets=tiny.TARGETS)).loss.isfinite()


@pytest.mark.parametrize("extra", [-1, 5])
def test_either_the_tokenizer_or_the_output_layer_may_be_wider(extra):
    plain = tiny.unigram_tokenizer()
    plain.add_special_tokens({"mask_token": "<mask>"})
    model, tokenizer = add_copy_head(tiny.backbone("bart", len(plain) + extra), plain)
    assert model.config.first_oov_id == tokenizer.first_oov_id == len(plain) + max(extra, 0)
    output = model(**tiny.batch(tokenizer, ["a <mask> 李"], ["李 <mask>"]))
    assert output.loss < 30
    assert_close(output.logits.exp().sum(-1), torch.ones(output.logits.shape[:2]))


def test_bad_calls_name_the_value_and_the_fix():
    model, tokenizer = tiny.wrapped("bart")
    with pytest.raises(ValueError, match=r"102 tokens.*max_length=64"):
        model(**tiny.batch(tokenizer, ["cat " * 100], ["a"]))
    with pytest.raises(ValueError, match=r"102 tokens.*at most 64"):
        model(**tiny.batch(tokenizer, ["a"], ["cat " * 100]))
    with pytest.raises(ValueError, match="no tokens"):
        model.generate(**tokenizer([""], add_special_tokens=False, return_tensors="pt"))
    with pytest.raises(ValueError, match="labels or decoder_input_ids"):
        model(**tiny.batch(tokenizer))
    with pytest.raises(ValueError, match="before add_copy_head"):
        model.resize_token_embeddings(len(tokenizer) + 1)
    assert model.resize_token_embeddings(len(tokenizer)) is model.get_input_embeddings()
    model.set_attn_implementation("eager")
    with pytest.raises(ValueError, match="switched to 'eager'"):
        model(**tiny.batch(tokenizer, targets=tiny.TARGETS))


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-base"])
def test_real_backbones_keep_their_output_through_wrapping_and_saving(name, tmp_path):
    model, tokenizer = add_copy_head(name)
    model.tie_weights()
    model.save_pretrained(tmp_path)
    texts = ["translate English to German: The house is small.", "summarize: It rained all day, so we stayed in."]
    rows = tokenizer.backbone_tokenizer(texts, padding=True, return_tensors="pt")
    assert torch.equal(tiny.batch(tokenizer, texts)["input_ids"], rows["input_ids"])
    expected = AutoModelForSeq2SeqLM.from_pretrained(name).generate(**rows, max_new_tokens=12)
    for ours in model, AutoModelForSeq2SeqLM.from_pretrained(tmp_path):
        assert torch.equal(ours.generate(**rows, max_new_tokens=12, force_p_gen=1), expected)
