import copy
import subprocess
import sys

import peft
import pytest
import tiny_chat
import torch
from torch.testing import assert_close
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    DataCollatorWithFlattening,
    Trainer,
    TrainingArguments,
)

import pgn_hf

each_family = pytest.mark.parametrize("family", tiny_chat.FAMILIES)
SEARCHES = [{"repetition_penalty": 1.3}, {"num_beams": 3}, {"do_sample": True, "num_return_sequences": 2}]


def generated(model, batch, **options):
    torch.manual_seed(1)
    return model.generate(**batch, max_new_tokens=8, pad_token_id=0, **options)


def labelled(tokenizer):
    batch = tiny_chat.batch(tokenizer, "right")
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    batch["labels"][0, :5] = -100
    return batch


@each_family
def test_fresh_it_writes_what_the_bare_model_writes(family):
    bare = tiny_chat.backbone(family)
    model, tokenizer = pgn_hf.add_copy_head(copy.deepcopy(bare), tiny_chat.tokenizer())
    assert isinstance(model, pgn_hf.PointerGeneratorForCausalLM)
    batch = tiny_chat.batch(tokenizer)
    for search in SEARCHES:
        assert torch.equal(generated(model, batch, **search), generated(bare, batch, **search))
    with torch.no_grad():
        ours, theirs = model(**labelled(tokenizer)), bare(**labelled(tokenizer))
    assert_close(ours.logits, theirs.logits.log_softmax(-1))
    assert_close(ours.loss, theirs.loss)


@each_family
@torch.no_grad()
def test_the_pointer_is_the_heads_own_attention_on_the_source(family):
    model, tokenizer = tiny_chat.wrapped(family, trained=False)
    ids = tokenizer(tiny_chat.TEXTS[0], return_tensors="pt")["input_ids"]
    output = model(ids, source_mask=torch.tensor([[0, 0, 1, 1, 1, 1, 1, 1, 1, 1]]), force_p_gen=0.5)
    model.backbone.set_attn_implementation("eager")
    bare = model.backbone(ids, output_attentions=True)
    mean = torch.stack([bare.attentions[layer][0, head] for layer, head in model.config.pointer_heads]).mean(0)
    mean[:, :2] = mean[:, 10:] = 0
    pointer = (mean / mean.sum(-1, keepdim=True)).nan_to_num()
    assert_close(output.pointer[0], pointer, atol=1e-4, rtol=1e-4)
    p_gen = 1 - pointer.sum(-1, keepdim=True) / 2
    mixture = (p_gen * bare.logits[0].softmax(-1)).index_add(1, ids[0], (1 - p_gen) * pointer)
    assert_close(output.logits[0].exp(), mixture, atol=1e-4, rtol=1e-4)


@each_family
def test_cached_and_padded_equal_uncached_and_alone(family):
    model, tokenizer = tiny_chat.wrapped(family)
    batch = tiny_chat.batch(tokenizer)
    beams = generated(model, batch, num_beams=2)
    assert torch.equal(beams, generated(model, batch, num_beams=2, use_cache=False))
    greedy = generated(model, batch, eos_token_id=None)
    assert not torch.equal(greedy, generated(model, batch, eos_token_id=None, force_p_gen=1))
    assert torch.equal(greedy, generated(model, batch, eos_token_id=None, cache_implementation="static"))
    alone = tokenizer(tiny_chat.TEXTS[1], return_tensors="pt")
    for drafts in None, 3:
        written = generated(model, alone, eos_token_id=None, prompt_lookup_num_tokens=drafts)
        assert torch.equal(greedy[1, -8:], written[0, -8:])


@torch.no_grad()
def test_a_users_own_loop_needs_only_the_cache():
    model, tokenizer = tiny_chat.wrapped()
    ids = tokenizer(tiny_chat.TEXTS[0], return_tensors="pt")["input_ids"]
    step = model(ids[:, -2:], cache=model(ids[:, :-2], use_cache=True).cache)
    assert_close(step.logits, model(ids).logits[:, -2:], atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="filled without the copy head"):
        model(ids[:, -2:], cache=model.backbone(ids[:, :-2], use_cache=True).cache)


def test_with_the_gate_shut_it_writes_only_the_source():
    model, tokenizer = tiny_chat.wrapped(trained=False)
    batch = tokenizer(tiny_chat.TEXTS[0], return_tensors="pt")
    source_mask = torch.zeros_like(batch["input_ids"]).index_fill(1, torch.tensor([2, 3]), 1)
    written = generated(model, batch, source_mask=source_mask, force_p_gen=0, do_sample=True, num_beams=2)
    assert set(written[0, -8:].tolist()) <= set(batch["input_ids"][0, 2:4].tolist())


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "mixtral"])
def test_the_training_loss_is_that_of_the_logits_with_checkpointing_too(family):
    model, tokenizer = tiny_chat.wrapped(family)
    batch = labelled(tokenizer)
    logits = model(**batch).logits[:, :-1]
    expected = torch.nn.functional.nll_loss(logits.mT, batch["labels"][:, 1:])
    weights = list(model.parameters())
    gradients = torch.autograd.grad(expected, weights)
    model.train().activation_checkpointing_enable()
    output = model(**batch)
    assert output.logits is None
    assert_close(output.loss, expected)
    assert_close(torch.autograd.grad(output.loss, weights), gradients, atol=1e-3, rtol=1e-3)
    assert all(gradient.any() for gradient in gradients[-3:])


def test_a_mixture_of_experts_keeps_its_routers_loss():
    model, tokenizer = tiny_chat.wrapped("mixtral")
    plain, routed = (model(**labelled(tokenizer), output_router_logits=on) for on in (False, True))
    assert_close(routed.loss, plain.loss + model.backbone.config.router_aux_loss_coef * routed.aux_loss)


@pytest.mark.parametrize("lora", [False, True])
def test_trainer_trains_the_head_and_the_checkpoint_reloads(tmp_path, lora):
    model, tokenizer = tiny_chat.wrapped(trained=False)
    if lora:
        config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", modules_to_save=["copy_head"])
        model = peft.get_peft_model(model, config)
    rows = [{"input_ids": ids, "labels": ids} for ids in tokenizer(tiny_chat.TEXTS)["input_ids"]]
    arguments = TrainingArguments(tmp_path, max_steps=8, learning_rate=1e-2, save_strategy="no", use_cpu=True)
    trainer = Trainer(model, arguments, DataCollatorForSeq2Seq(tokenizer), rows, rows, processing_class=tokenizer)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before and not model.head_is_untrained
    batch = tiny_chat.batch(tokenizer)
    expected = generated(model, batch)
    (model.merge_and_unload() if lora else model).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    reloaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert torch.equal(generated(reloaded, tiny_chat.batch(AutoTokenizer.from_pretrained(tmp_path))), expected)


@pytest.mark.parametrize(
    ("options", "packed"),
    [
        ({"label_smoothing_factor": 0.1}, False),
        ({"per_device_train_batch_size": 1, "gradient_accumulation_steps": 3}, False),
        ({}, True),
    ],
)
def test_trainer_gets_the_bare_models_loss_from_an_idle_head(tmp_path, options, packed):
    bare = tiny_chat.backbone()
    model, tokenizer = pgn_hf.add_copy_head(copy.deepcopy(bare), tiny_chat.tokenizer())
    model.copy_head.requires_grad_(False)
    rows = [{"input_ids": ids, "labels": ids} for ids in tokenizer(tiny_chat.TEXTS)["input_ids"]]
    collator = DataCollatorWithFlattening() if packed else DataCollatorForSeq2Seq(tokenizer)
    arguments = TrainingArguments(tmp_path, max_steps=1, save_strategy="no", use_cpu=True, **options)
    trainers = (Trainer(each, arguments, collator, rows, rows) for each in (model, bare))
    ours, theirs = ([each.evaluate()["eval_loss"], each.train().training_loss] for each in trainers)
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_the_attention_can_be_switched_to_show_its_weights():
    model, tokenizer = tiny_chat.wrapped()
    batch = tiny_chat.batch(tokenizer, "right")
    fused = model(**batch)
    model.set_attn_implementation("eager")
    eager = model(**batch, output_attentions=True)
    assert len(eager.attentions) == 2
    assert_close(eager.pointer, fused.pointer, atol=1e-4, rtol=1e-4)


def test_an_assistant_is_refused():
    model, tokenizer = tiny_chat.wrapped()
    with pytest.raises(ValueError, match="can't take assistant_model"):
        generated(model, tokenizer("a dog", return_tensors="pt"), assistant_model=tiny_chat.backbone())


def test_a_checkpoint_loads_without_the_package(tmp_path, monkeypatch):
    model, tokenizer = tiny_chat.wrapped(tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    code = (
        "import sys; sys.modules['pgn_hf'] = None\n"
        "from transformers import pipeline\n"
        "pipe = pipeline('text-generation', 'model', trust_remote_code=True)\n"
        "print(pipe('a dog', return_tensors=True, do_sample=False, max_new_tokens=8)[0]['generated_token_ids'])"
    )
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == str(generated(model, tokenizer("a dog", return_tensors="pt"))[0].tolist()), (
        done.stderr
    )


def test_tokens_can_be_added(tmp_path):
    model, _ = tiny_chat.wrapped()
    model.resize_token_embeddings(310)
    model.save_pretrained(tmp_path)
    assert AutoModelForCausalLM.from_pretrained(tmp_path)(torch.tensor([[5, 309]])).logits.shape == (1, 2, 310)


@pytest.mark.parametrize(("family", "reason"), [("mamba", "has no attention"), ("bloom", "AttentionInterface")])
def test_a_model_whose_attention_cant_be_read_is_refused(family, reason):
    from transformers import AutoConfig

    config = AutoConfig.for_model(family, vocab_size=304, hidden_size=16, num_hidden_layers=1)
    with pytest.raises(ValueError, match=reason):
        pgn_hf.add_copy_head(AutoModelForCausalLM.from_config(config), tiny_chat.tokenizer())
