"""What a run's output comes from: the files that it must spare, and all that must be the same when it goes on."""

import argparse
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from xxhash import xxh3_64

from ..data.fields import to_json
from ..data.text import FilePath
from .flags import flag_name
from .jobs import Job

_MODEL_FILES = (
    *("config.json", "*_config.json", "*.safetensors", "pytorch_model*", "*.index.json", "*.model", "*.spm"),
    *("tokenizer.json", "vocab.*", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
)
_OTHER_SETTINGS = ("prefix", "max_source_length", "src_lang", "tgt_lang", "seed", "json", "question")
_ONLY_FOR_SPEED = ("batch_size", "tuned", "num_draft_tokens")
_LONGEST_SHOWN = 60


def input_files(arguments: argparse.Namespace) -> list[FilePath | None]:
    """Every file that the command reads. `-` is standard input."""
    terms, dataset = arguments.verbatim_terms, arguments.dataset
    return [
        arguments.input or "-",
        *getattr(arguments, "document", ()),
        getattr(arguments, "glossary", None),
        terms and terms.path,
        *_model_files(arguments.model),
        *(Path(dataset).rglob("*") if dataset else ()),
    ]


def origin_of(job: Job, inputs: Iterable[object]) -> dict[str, str]:
    """Files count by their content, so they may move. A model from the Hub counts by its name."""
    arguments, content, model = job.arguments, xxh3_64(), xxh3_64()
    for value in inputs:
        content.update(to_json(value).encode(errors="backslashreplace"))
    for path in (files := _model_files(arguments.model)):
        with path.open("rb") as file:
            model.update(hashlib.file_digest(file, xxh3_64).digest())
    settings = job.options | {name: getattr(arguments, name, None) for name in _OTHER_SETTINGS}
    return {
        "the task": job.task,
        "the input": f"checksum {content.hexdigest()}",
        "--model": f"checksum {model.hexdigest()}" if files else arguments.model,
        **{flag_name(name): _shown(value) for name, value in settings.items() if name not in _ONLY_FOR_SPEED},
    }


def _model_files(model: str) -> list[Path]:
    """Not all in its folder, where people also keep their results."""
    return sorted({path for pattern in _MODEL_FILES for path in Path(model).glob(pattern) if path.is_file()})


def _shown(value: object) -> str:
    text = "not given" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"checksum {xxh3_64(ascii(text).encode()).hexdigest()}"
