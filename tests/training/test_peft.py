import copy

import copy_task
import peft
import pytest
import tiny
import torch

from pgn_hf import PointerGeneratorCallback

ROWS = copy_task.pairs(16)


def with_lora(model, **settings):
    config = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules="all-linear", **settings)
    return peft.get_peft_model(model, config)


@pytest.mark.parametrize("model_type", ["t5", "bart"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_lora_trains_the_head_and_reloads(tmp_path, model_type, checkpointing):
    base, tokenizer = tiny.wrapped(model_type, trained=False)
    base.save_pretrained(tmp_path / "base")
    batch, sources = tiny.batch(tokenizer, targets=tiny.TARGETS), tiny.batch(tokenizer)
    before = base(**batch)
    model = with_lora(copy.deepcopy(base), modules_to_save=["copy_head"])
    settings = {"optim": "adamw_torch", "activation_checkpointing": checkpointing, "predict_with_generate": True}
    trainer = copy_task.trainer(model, tokenizer, tmp_path, ROWS, callbacks=[PointerGeneratorCallback()], **settings)
    trainer.train()
    assert all(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
    after = model.eval()(**batch)
    assert (after.p_gen - before.p_gen).abs().max() > 1e-3
    model.save_pretrained(tmp_path / "adapter")

    reloaded = peft.PeftModel.from_pretrained(type(base).from_pretrained(tmp_path / "base"), tmp_path / "adapter")
    torch.testing.assert_close(reloaded(**batch).logits, after.logits)
    decoding = {"num_beams": 2, "max_new_tokens": 5}
    ids = model.generate(**sources, **decoding)
    assert torch.equal(reloaded.generate(**sources, **decoding), ids)
    merged = reloaded.merge_and_unload()
    torch.testing.assert_close(merged(**batch).logits, after.logits, atol=1e-3, rtol=1e-4)
    assert torch.equal(merged.generate(**sources, **decoding), ids)


def test_a_frozen_head_gets_a_warning(tmp_path):
    model, tokenizer = tiny.wrapped()
    trainer = copy_task.trainer(with_lora(model), tokenizer, tmp_path, ROWS, callbacks=[PointerGeneratorCallback()])
    with pytest.warns(UserWarning, match=r'modules_to_save=\["copy_head"\]'):
        trainer.train()
