"""Names the file of a checkpoint that is cut short, empty or missing. The libraries that read them don't."""

import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer, PreTrainedTokenizerBase
from transformers.modeling_utils import load_state_dict

Name = str | os.PathLike[str]

_VOCABULARIES = ("tokenizer.json", "vocab.json", "spiece.model", "sentencepiece*.model", "tokenizer.model", "*.spm")
MODEL_FILES = (
    *("config.json", "generation_config.json", "adapter_config.json", "*model.*.index.json"),
    *("model.safetensors", "model-*-of-*.safetensors", "pytorch_model*.bin", "adapter_model.*"),
    *("tf_model.h5", "flax_model.msgpack", "chat_template.jinja"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", *_VOCABULARIES),
)
"""What Transformers may take for part of the model, if it finds it in a model's folder."""

_LFS_START = b"version https://git-lfs"


def _open_json(path: Path) -> None:
    if not isinstance(json.loads(path.read_text(encoding="utf-8")), dict):
        raise ValueError("it holds no JSON object")


def _open_pickled_weights(path: Path) -> None:
    try:
        load_state_dict(str(path), map_location="meta", weights_only=True)
    except OSError:  # The file has just been read, so this is a seek past its end.
        raise ValueError("its archive has no end") from None
    except UnpicklingError:  # Its text advises loading without the guard.
        raise ValueError("it holds something other than weights, which is never unpickled") from None


# Each raises if its file isn't whole.
_OPENERS: dict[str, Callable[[Path], object]] = {
    ".json": _open_json,
    ".safetensors": lambda path: safe_open(path, "pt"),
    ".bin": _open_pickled_weights,
    **dict.fromkeys((".pt", ".pth"), lambda path: zipfile.ZipFile(path).close()),
    **dict.fromkeys((".model", ".spm"), lambda path: SentencePieceProcessor(str(path))),
}


def check_files(name: Name, patterns: Iterable[str], fix: str | None = None) -> None:
    """Refuse the first damaged file among those of `patterns`, in a folder or in what the cache has of a Hub model."""
    folder = folder_of(name)
    for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))) if folder else ():
        if fault := _fault(path):
            raise OSError(f"{path} {fault}. {fix or _fix(name, path.name)}") from None


@contextmanager
def naming_damage(name: Name) -> Iterator[None]:
    """Around code that loads `name`. The files are looked at only if it fails."""
    try:
        yield
    except Exception:
        check_files(name, MODEL_FILES)
        raise


def check_generation_config(name: Name) -> None:
    """Transformers takes a damaged one for a missing one, and goes on without it."""
    check_files(name, ["generation_config.json"])


def load_tokenizer(name: Name, kind: Any = AutoTokenizer, **options: Any) -> PreTrainedTokenizerBase:
    """With no file of its vocabulary, Transformers asks for other packages, or makes an empty tokenizer."""
    try:
        with naming_damage(name):
            tokenizer = kind.from_pretrained(name, **options)
    except (ValueError, TypeError) as error:
        _check_vocabulary(name, [*_VOCABULARIES, "vocab.txt"])
        if isinstance(error, TypeError):  # It opened the path of a file that it hadn't found, None.
            raise OSError(f"A file of the tokenizer at {name} is missing. {_fix(name, '')} ({error})") from None
        raise
    if files := getattr(tokenizer, "backbone_tokenizer", tokenizer).vocab_files_names:
        _check_vocabulary(name, ["tokenizer.json", *files.values()])
    return tokenizer


def folder_of(name: Name) -> Path | None:
    if os.fspath(name) and Path(name).is_dir():
        return Path(name)
    with suppress(HFValidationError):
        if isinstance(config := try_to_load_from_cache(os.fspath(name), "config.json"), str):
            return Path(config).parent
    return None


def _check_vocabulary(name: Name, patterns: Iterable[str]) -> None:
    if (folder := folder_of(name)) and not any(path for pattern in patterns for path in folder.glob(pattern)):
        fault = f"{folder / 'tokenizer.json'} is missing, and no other file there has the vocabulary."
        raise OSError(f"{fault} {_fix(name, 'tokenizer.json')}") from None


def _fault(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            start = file.read(len(_LFS_START))
        if start == _LFS_START:
            return "is only a Git LFS pointer, which `git lfs pull` replaces"
        if not start:
            return "is empty"
        if opener := _OPENERS.get(path.suffix):
            opener(path)
    except Exception as error:  # Each library has errors of its own.
        if isinstance(error, OSError) and error.strerror:
            return f"cannot be read ({error.strerror})"
        return f"is cut short or damaged ({error})"
    return None


def _fix(name: Name, file: str) -> str:
    if Path(name).is_dir():
        return "Copy or download it again."
    return f"Download it again: hf download {name} {file} --force-download"
