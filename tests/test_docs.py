"""Runs the examples of the README, the docs and the cards as pasted: each page's in order, in an empty folder."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "model_cards/t5-small-wrapped.md"])
ALL_PAGES = sorted({*PAGES, *ROOT.glob("model_cards/*.md")})


def page_name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return re.findall(r"^```(python|bash)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.pretrained
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch, warm_command):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            done = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.pretrained
def test_the_readmes_show_the_demos_output(warm_python):
    done = subprocess.run([*warm_python, ROOT / "scripts/demo.py"], capture_output=True, text=True, check=True)
    answer, copying, translating = re.split(r"\n\nWith .*:\n\n", done.stdout.strip())
    for readme in ROOT.glob("README*.md"):
        for shown in answer, copying, translating:
            assert f"```text\n{shown}\n```" in readme.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", ALL_PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(
        r"^```.*?^```$|`[^`\n]*\]\([^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE
    )
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
