import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_docs_hold_the_current_table():
    table = runpy.run_path(str(ROOT / "scripts/backbone_table.py"))["table"]()
    assert f"\n\n{table}\n\n" in (ROOT / "docs/backbones.md").read_text(encoding="utf-8")
