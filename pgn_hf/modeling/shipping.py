"""Lets a checkpoint load where pgn_hf is not installed, and only if it is whole."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel
from transformers.utils import GENERATION_CONFIG_NAME, cached_file


class SelfContainedModel(PreTrainedModel):
    """Saving copies a registered class's code, but records it under one Auto class. Ours answer to two."""

    auto_classes = ("AutoModel", "AutoModelForSeq2SeqLM")

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, output_loading_info: bool = False, **kwargs: Any) -> Any:
        model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        check_weights(name, info["missing_keys"])
        # An adapter's folder only names its model.
        if name is not None and kwargs.get("generation_config") is None and not hasattr(model, "peft_config"):
            check_decoding(
                name, **{key: kwargs[key] for key in ("subfolder", "revision", "cache_dir") if key in kwargs}
            )
        return (model, info) if output_loading_info else model

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        model, config = (
            f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}" for cls in (type(self), type(self.config))
        )
        self.config.auto_map = {"AutoConfig": config} | dict.fromkeys(self.auto_classes, model)
        # Trainer resumes by the weights' present names, and would skip any that were saved under older ones.
        return super().save_pretrained(*args, **{"save_original_format": False} | kwargs)


def check_weights(name: Any, missing: Collection[str]) -> None:
    """Transformers would fill them in at random, and the model would write nonsense."""
    if missing:
        raise ValueError(
            f"{name} lacks {len(missing)} of the model's weights, such as {', '.join(sorted(missing)[-3:])}. Restore "
            "the whole checkpoint. To put a fresh head on a stock model, call pgn_hf.add_copy_head(name)."
        )


def check_decoding(name: Any, **where: Any) -> None:
    """Transformers would go on without the generation config, and so without the output's length and language."""
    path, fix = Path(name, GENERATION_CONFIG_NAME), "Copy or download it again."
    try:
        path = Path(cached_file(name, GENERATION_CONFIG_NAME, local_files_only=True, **where) or path)
        json.loads(path.read_text(encoding="utf-8"))
    except OSError:
        raise OSError(f"{path} is missing, and it holds the model's decoding settings. {fix}") from None
    except ValueError as error:
        raise OSError(f"{path} is cut short or damaged ({error}). {fix}") from None
