import logging
import shutil

import copy_task
import pytest
import torch
from copy_task import train, weights, write_rows

quick = copy_task.quick
pytestmark = pytest.mark.usefixtures("quick")


@pytest.mark.parametrize(
    ("model_type", "flags"), [("nllb-moe", []), ("t5gemma2", ["--no-copy"]), ("marian", []), ("marian", ["--no-copy"])]
)
def test_a_resumed_run_misses_no_weight_and_ends_as_an_unbroken_one(model_type, flags, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    backbone = copy_task.save_backbone(tmp_path / "stock", model_type)
    file = write_rows(tmp_path / "rows.jsonl", copy_task.pairs(40))
    flags = [*flags, "--save-steps", 1, "--eval-steps", 1, "--learning-rate", 1e-3, "--resume"]
    unbroken, resumed = tmp_path / "unbroken", tmp_path / "resumed"
    assert train(backbone, file, unbroken, *flags) == 0
    shutil.copytree(unbroken / "checkpoint-1", resumed / "checkpoint-1")
    assert train(backbone, file, resumed, *flags) == 0
    torch.testing.assert_close(weights(resumed / "checkpoint-2"), weights(unbroken / "checkpoint-2"), atol=0, rtol=0)
    assert "missing keys" not in caplog.text
