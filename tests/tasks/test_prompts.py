import pytest
import tiny

from pgn_hf import add_copy_head
from pgn_hf.loading.models import without_copy_head
from pgn_hf.tasks.prompts import PROMPTS, prompt_for

STORED = {"task_specific_params": {"summarization": {"prefix": "tl;dr: "}}}


@pytest.mark.parametrize("prepare", [add_copy_head, without_copy_head])
@pytest.mark.parametrize(
    ("model_type", "stock", "ours", "task", "prompt"),
    [
        ("t5", {}, {}, "extraction", PROMPTS["t5"]["extraction"]),
        ("t5", {"feed_forward_proj": "gated-gelu"}, {}, "extraction", PROMPTS["flan-t5"]["extraction"]),
        ("t5", {}, {}, "summarization", "summarize: "),
        ("t5", STORED, {}, "summarization", "tl;dr: "),
        ("t5", STORED, {"prefix": "describe: "}, "summarization", "describe: "),
        ("t5", STORED, {"max_target_length": 16}, "summarization", ""),
        ("t5", {}, {"max_target_length": 16, "prefix": "<{context}>"}, "extraction", "<{question} {context}>"),
        ("bart", {}, {}, "summarization", ""),
    ],
)
def test_the_checkpoint_wins_over_the_table(prepare, model_type, stock, ours, task, prompt):
    model, _ = prepare(tiny.backbone(model_type, **stock), tiny.unigram_tokenizer(), **ours)
    assert prompt_for(model, task) == prompt
