"""The metrics as a module for `evaluate.load`, which copies this file away: imports are absolute, one to a line."""

from typing import Any

import datasets
import evaluate

from pgn_hf.training import metrics

_INPUTS = """
Args:
    predictions: a string for each row.
    references: a string for each row.
    sources: optional, a string for each row. New n-grams need them.
    target_oovs: optional, a list of strings for each row. OOV recall needs them.
    stem: whether ROUGE-1, ROUGE-2 and ROUGE-L compare Porter stems (default: False).
Returns:
    Each metric's score, from 0 to 100. A metric with nothing to count is left out.
"""


class PointerGeneratorMetrics(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="ROUGE, BLEU, chrF, exact match, OOV recall, repeated trigrams and new n-grams, in any script.",
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features({"predictions": text, "references": text}),
        )

    def _compute(self, *, predictions: Any, references: Any, **rows: Any) -> dict[str, float]:
        scores = metrics.statistics(predictions, references, **rows).scores()
        # `Trainer` can log only numbers.
        return {metric: score for metric, score in scores.items() if score is not None}
