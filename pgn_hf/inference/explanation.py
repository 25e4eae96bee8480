"""From texts to the page that shows where their outputs came from."""

from collections.abc import Iterable, Mapping
from typing import Any

from transformers import Pipeline

from ..alignment.explanation import Explanation, render
from .generator import OnBatch


def explain(pipe: Pipeline, texts: Iterable[Any], *, on_batch: OnBatch = None, **options: Any) -> Explanation:
    """Write an output for each text, and show where it came from. `options` are those of a call to the pipeline."""
    return render(pipe.examples([texts] if isinstance(texts, str | Mapping) else texts, on_batch, **options))
