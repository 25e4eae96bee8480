import copy

import copy_task
import pytest
import tiny
import torch
from transformers import AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq, Trainer, TrainingArguments

from pgn_hf import add_copy_head

ROWS = copy_task.pairs(32)
quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


def trained(folder, model_type="t5", config=None, **settings):
    torch.manual_seed(0)
    model, tokenizer = tiny.wrapped(model_type, **config or {})
    start = copy.deepcopy(model.state_dict())
    copy_task.trainer(model, tokenizer, folder, ROWS, **settings).train()
    return {name: weight - start[name] for name, weight in model.state_dict().items()}


def test_learns_to_copy_unseen_pieces_and_decodes_each_row_with_its_own_map(tmp_path):
    model, tokenizer = add_copy_head(tiny.backbone("t5", num_layers=1), tiny.unigram_tokenizer(), max_oovs=8)
    model.generation_config.max_new_tokens = 8
    unseen = copy_task.pairs(30, first=0x6000, seed=1)
    settings = {"optim": "adamw_torch", "learning_rate": 1e-2, "max_steps": 150, "per_device_train_batch_size": 16}
    trainer = copy_task.trainer(
        model, tokenizer, tmp_path, copy_task.pairs(400), predict_with_generate=True, **settings
    )
    rows = copy_task.encoded(tokenizer, unseen)

    def right():
        ids = trainer.predict(rows).predictions
        texts = tokenizer.batch_decode(ids, source_oovs=rows["source_oovs"], skip_special_tokens=True)
        return sum(text == row["target"] for text, row in zip(texts, unseen, strict=True))

    assert right() == 0
    trainer.train()
    assert right() == 30


@pytest.mark.parametrize("model_type", ["t5", "bart"])
@pytest.mark.parametrize(
    ("config", "settings"), [({"coverage_weight": 1.0}, {}), ({}, {"label_smoothing_factor": 0.1})], ids=str
)
def test_four_accumulated_steps_equal_one_large_batch(tmp_path, model_type, config, settings):
    large = trained(tmp_path, model_type, config, per_device_train_batch_size=16, **settings)
    small = trained(
        tmp_path, model_type, config, per_device_train_batch_size=4, gradient_accumulation_steps=4, **settings
    )
    assert large["copy_head.gate_weight"].abs().max() > 1e-3
    torch.testing.assert_close(small, large, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("model_type", ["t5", "bart"])
def test_checkpointing_changes_no_weight(tmp_path, model_type):
    config = {"coverage_weight": 1.0, "dropout": 0.1}
    plain = trained(tmp_path, model_type, config)
    torch.testing.assert_close(trained(tmp_path, model_type, config, activation_checkpointing=True), plain)


def test_checkpointing_reaches_the_backbone(tmp_path):
    model, tokenizer = tiny.wrapped()
    calls = []
    model.backbone.decoder.block[0].layer[0].register_forward_pre_hook(lambda *_: calls.append(1))
    copy_task.trainer(model, tokenizer, tmp_path, ROWS, max_steps=1, activation_checkpointing=True).train()
    assert len(calls) == 2


def test_bf16_takes_nearly_the_same_step(tmp_path):
    steps = [trained(tmp_path, config={"coverage_weight": 1.0}, max_steps=1, bf16=bf16) for bf16 in (False, True)]
    full, half = (torch.cat([change.flatten() for change in step.values()]) for step in steps)
    assert 0 < (full - half).norm() < 0.1 * full.norm()


def test_unused_columns_may_stay(tmp_path):
    torch.testing.assert_close(trained(tmp_path, remove_unused_columns=False), trained(tmp_path))
    model, tokenizer = tiny.wrapped()
    model.generation_config.max_new_tokens = 4
    rows = copy_task.encoded(tokenizer, ROWS[:5])
    kept, removed = (
        copy_task.trainer(model, tokenizer, tmp_path, ROWS, remove_unused_columns=remove, predict_with_generate=True)
        .predict(rows)
        .predictions
        for remove in (False, True)
    )
    assert (kept == removed).all()


def test_label_smoothing_refuses_coverage(tmp_path):
    with pytest.raises(ValueError, match="set label_smoothing_factor or coverage_weight to 0"):
        trained(tmp_path, config={"coverage_weight": 1.0}, label_smoothing_factor=0.1)


def test_plain_trainer_predicts_only_logits(tmp_path):
    model, tokenizer = tiny.wrapped()
    rows = copy_task.encoded(tokenizer, ROWS[:10])
    args = TrainingArguments(tmp_path, use_cpu=True, max_steps=1, save_strategy="no", disable_tqdm=True)
    trainer = Trainer(model, args, DataCollatorForSeq2Seq(tokenizer), rows)
    trainer.train()
    output = trainer.predict(rows)
    assert output.predictions.shape == (*output.label_ids.shape, model.config.vocab_size)


def test_best_model_is_loaded_at_the_end(tmp_path):
    model, tokenizer = tiny.wrapped()
    scores = iter([1, 3, 2])
    every_step = {"eval_strategy": "steps", "eval_steps": 1, "save_strategy": "steps", "save_steps": 1, "max_steps": 3}
    best = {"load_best_model_at_end": True, "metric_for_best_model": "score"}
    scoring = {"validation": ROWS[:2], "compute_metrics": lambda _: {"score": next(scores)}}
    copy_task.trainer(model, tokenizer, tmp_path, ROWS, **scoring, **every_step, **best).train()
    second, third = (AutoModelForSeq2SeqLM.from_pretrained(tmp_path / f"checkpoint-{step}") for step in (2, 3))
    torch.testing.assert_close(model.state_dict(), second.state_dict(), atol=0, rtol=0)
    assert not torch.equal(model.copy_head.gate_weight, third.copy_head.gate_weight)


def test_resuming_gives_the_weights_of_an_unbroken_run(tmp_path):
    def run(checkpoint):
        model, tokenizer = tiny.wrapped(dropout=0.1, coverage_weight=1.0)
        settings = {"optim": "adamw_torch", "max_steps": 7, "save_strategy": "steps", "save_steps": 5}
        copy_task.trainer(model, tokenizer, tmp_path, ROWS, **settings).train(checkpoint)
        return model.state_dict()

    unbroken = run(None)
    torch.testing.assert_close(run(str(tmp_path / "checkpoint-5")), unbroken, atol=0, rtol=0)


def test_coverage_can_be_switched_on_later(tmp_path):
    model, tokenizer = tiny.wrapped()
    model.save_pretrained(tmp_path)
    batch, left = tiny.batch(tokenizer, targets=tiny.TARGETS), {}
    for weight in (0.0, 5.0):
        model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path, coverage_weight=weight)
        rows = [{"source": source, "target": target} for source, target in zip(tiny.SOURCES, tiny.TARGETS, strict=True)]
        copy_task.trainer(model, tokenizer, tmp_path, rows, optim="adamw_torch", max_steps=30).train()
        left[weight] = model.eval()(**batch).coverage_loss
    assert left[5.0] < 0.8 * left[0.0]
