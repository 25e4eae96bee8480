"""From texts to the page that shows what their outputs copied."""

from collections.abc import Iterable
from typing import Any

from ..alignment.explanation import Explanation, render
from .pipeline import PointerGeneratorPipeline


def explain(pipe: PointerGeneratorPipeline, texts: str | Iterable[str], **options: Any) -> Explanation:
    """Write an output for each text, and show what was copied. `options` are those of a call to the pipeline."""
    sources = [texts] if isinstance(texts, str) else list(texts)
    options["trace"] = True
    # The results go first, so that they run to their end and give their warnings.
    pairs = zip(pipe.stream(sources, **options), sources, strict=True)
    examples = (
        (source, result)
        for results, source in pairs
        for result in (results if isinstance(results, list) else [results])
    )
    return render(examples, pipe.tokenizer.all_special_ids)
