"""Lets a checkpoint load where pgn_hf is not installed."""

from typing import Any

from transformers import PreTrainedModel


class SelfContainedModel(PreTrainedModel):
    """Saving copies a registered class's code, but records it under one Auto class. Ours answer to two."""

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        model, config = (
            f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}" for cls in (type(self), type(self.config))
        )
        self.config.auto_map = {"AutoConfig": config, "AutoModel": model, "AutoModelForSeq2SeqLM": model}
        # Trainer resumes by the weights' present names, and would skip any that were saved under older ones.
        return super().save_pretrained(*args, **{"save_original_format": False} | kwargs)
