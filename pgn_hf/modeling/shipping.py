"""Lets a checkpoint load where pgn_hf is not installed."""

import json
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel
from transformers.utils import GENERATION_CONFIG_NAME, cached_file


class SelfContainedModel(PreTrainedModel):
    """Saving copies a registered class's code, but records it under one Auto class. Ours answer to two."""

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(name, *args, **kwargs)
        if name is not None and kwargs.get("generation_config") is None:
            _check_decoding(name, {key: kwargs[key] for key in ("subfolder", "revision", "cache_dir") if key in kwargs})
        return loaded

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        model, config = (
            f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}" for cls in (type(self), type(self.config))
        )
        self.config.auto_map = {"AutoConfig": config, "AutoModel": model, "AutoModelForSeq2SeqLM": model}
        # Trainer resumes by the weights' present names, and would skip any that were saved under older ones.
        return super().save_pretrained(*args, **{"save_original_format": False} | kwargs)


def _check_decoding(name: Any, where: dict[str, Any]) -> None:
    """Transformers takes a damaged generation config for a missing one, and goes on without it."""
    try:
        path = cached_file(name, GENERATION_CONFIG_NAME, local_files_only=True, **where)
    except OSError:
        return
    try:
        if path is not None:
            json.loads(Path(path).read_text(encoding="utf-8"))
    except ValueError as error:
        raise OSError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None
