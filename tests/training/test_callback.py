import copy_task
import pytest
import tiny
import torch

from pgn_hf import PointerGeneratorCallback

ROWS = copy_task.pairs(8)


def test_logs_means_over_target_tokens(tmp_path):
    model, tokenizer = tiny.wrapped(dropout=0.1)
    trainer = copy_task.trainer(
        model, tokenizer, tmp_path, ROWS, callbacks=[PointerGeneratorCallback()], logging_steps=1
    )
    trainer.train()
    # A row alone has no padding to leave out.
    outputs = [model.eval()(**tiny.batch(tokenizer, [row["source"]], [row["target"]])) for row in ROWS]
    p_gen = torch.cat([output.p_gen.flatten() for output in outputs])
    coverage = sum(output.coverage_loss * output.p_gen.numel() for output in outputs) / len(p_gen)
    first, last = (entry for entry in trainer.state.log_history if "loss" in entry)
    assert last["p_gen"] == pytest.approx(p_gen.mean().item(), abs=1e-5) != first["p_gen"]
    assert last["coverage_loss"] == pytest.approx(coverage.item(), abs=1e-5)


@pytest.mark.parametrize("streamed", [False, True])
def test_leaves_training_as_it_was(tmp_path, streamed):
    def run(callbacks):
        torch.manual_seed(0)
        model, tokenizer = tiny.wrapped(dropout=0.1)
        rows = copy_task.encoded(tokenizer, copy_task.pairs(20))
        rows = rows.to_iterable_dataset() if streamed else rows
        trainer = copy_task.trainer(model, tokenizer, tmp_path, rows, callbacks=callbacks, logging_steps=1, max_steps=4)
        trainer.train()
        return model.state_dict(), sum("p_gen" in entry for entry in trainer.state.log_history)

    (watched, logs), (alone, _) = run([PointerGeneratorCallback()]), run([])
    assert logs == 4
    torch.testing.assert_close(watched, alone, atol=0, rtol=0)


def test_refuses_a_model_with_no_head(tmp_path):
    callbacks = [PointerGeneratorCallback()]
    trainer = copy_task.trainer(tiny.backbone(), tiny.unigram_tokenizer(), tmp_path, ROWS, callbacks=callbacks)
    with pytest.raises(ValueError, match="T5ForConditionalGeneration has no copy head"):
        trainer.train()
