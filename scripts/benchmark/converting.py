"""A chat model in a rival's format, converted once by the rival's own tool and kept in a folder."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import snapshot_download


def converted(name: str, folder: str, kind: str, arguments: Callable[[str, str], list[str]]) -> str:
    """`arguments(model, output)` are Python's. In a process of its own, converting isn't in a contestant's memory."""
    path = Path(folder, name.replace("/", "--"), kind)
    if not path.exists():
        model = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, kind)
            subprocess.run([sys.executable, *arguments(model, str(draft))], check=True, stdout=sys.stderr)
            draft.rename(path)
    return str(path)
