import re
from pathlib import Path

import copy_task
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "training.md"
quick = copy_task.quick


@pytest.mark.parametrize(("dropped", "exact_match"), [("+", 0), ("-", 100)], ids=["before", "after"])
def test_both_sides_of_the_diff_run_and_only_the_new_one_copies(tmp_path, monkeypatch, quick, dropped, exact_match):
    (diff,) = re.findall(r"```diff\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    script = "\n".join(line[1:] for line in diff.splitlines() if not line.startswith(dropped))
    tiny_model = repr(str(copy_task.save_backbone(tmp_path / "tiny")))
    script = script.replace('"google-t5/t5-small"', tiny_model).replace("3e-4", "1e-2, use_cpu=True")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    # No amount of training lets the stock model write a character that it has no id for.
    copy_task.write_rows(tmp_path / "train.jsonl", copy_task.pairs(400 if exact_match else 16))
    copy_task.write_rows(tmp_path / "validation.jsonl", copy_task.pairs(20, first=0x6000, seed=1))
    names = {}
    exec(script, names)
    assert names["scores"]["eval_exact_match"] == exact_match
    assert (tmp_path / "model" / "model.safetensors").is_file()
