"""Imports point one way: a part of the package uses only those before it. docs/architecture.md has the map."""

import ast
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pgn_hf

PACKAGE = Path(pgn_hf.__file__).parent
WITHOUT_A_MODEL = ["text", "notes", "records", "data", "documents"]
ORDER = [
    *WITHOUT_A_MODEL,
    *("modeling", "output", "loading", "constraints", "engine", "alignment", "inference", "tasks"),
    *("jobs", "training", "deploy", "hull", "registration", "cli", "__main__", "__init__"),
]


def imports(file):
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", sorted({file.relative_to(PACKAGE).parts[0] for file in PACKAGE.rglob("*.py")}))
def test_imports_point_one_way(part):
    name = part.removesuffix(".py")
    allowed = ORDER[: ORDER.index(name) + 1]
    for file in [PACKAGE / part] if part != name else (PACKAGE / part).rglob("*.py"):
        for imported in imports(file):
            library, _, inner = imported.partition(".")
            assert library != "pgn_hf" or inner.partition(".")[0] in allowed, f"{file.name} imports {imported}"
            assert name not in WITHOUT_A_MODEL or library not in ("torch", "transformers"), file.name


def test_no_two_classes_have_one_name():
    modules = (ast.parse(file.read_text(encoding="utf-8")) for file in PACKAGE.rglob("*.py"))
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_program_that_only_decodes_loads_no_library_for_tables_or_training():
    code = (
        "import sys, pgn_hf\n"
        "assert not (loaded := {'datasets', 'pandas', 'peft', 'nltk'} & sys.modules.keys()), loaded\n"
        "assert all(hasattr(pgn_hf, name) for name in pgn_hf.__all__) and not hasattr(pgn_hf, 'nothing')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
