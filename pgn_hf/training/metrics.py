"""Scores for generated text, from 0 to 100, with bootstrap intervals and baselines. See docs/training.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..text.names import unsupported_names
from ..text.number_changes import invented_numbers
from .row_statistics import count_row, is_exact_match, rouge_l, score_counts, scored_sentences

# For `evaluate.load`.
EVALUATE_MODULE = str(Path(__file__).with_name("pointer_generator_metrics.py"))

Texts = Sequence[str]
# Each row's OOVs. `None`, for all rows or for one, means that there are none.
Oovs = Sequence[Sequence[str] | None]


@dataclass(frozen=True)
class Statistics:
    """Each metric's counts, as an array (row, count). Counting is the slow part, so it is done once."""

    counts: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.counts["rougeL"])

    def scores(self) -> dict[str, float | None]:
        """The corpus scores. A metric with nothing to count, such as OOV recall with no OOVs, is `None`."""
        scores = {metric: score_counts(metric, counts.sum(axis=0)) for metric, counts in self.counts.items()}
        return {metric: None if np.isnan(score) else score for metric, score in scores.items()}

    def intervals(
        self, *, resamples: int = 1000, seed: int = 0, minus: "Statistics | None" = None
    ) -> dict[str, list[float] | None]:
        """95% percentile intervals over rows. With `minus`, of the difference from another system on the same rows."""
        if resamples < 1:
            raise ValueError(f"resamples must be 1 or more, not {resamples}.")
        if minus is not None and len(minus) != len(self):
            raise ValueError(f"The systems must have the same rows, but have {len(self)} and {len(minus)}.")
        samples = self._resampled(resamples, seed)
        if minus is not None:
            samples -= minus._resampled(resamples, seed)
        defined = (column[~np.isnan(column)] for column in samples.T)
        return {
            metric: np.percentile(column, [2.5, 97.5]).tolist() if len(column) else None
            for metric, column in zip(self.counts, defined, strict=True)
        }

    def _resampled(self, resamples: int, seed: int) -> np.ndarray:
        """Scores (resample, metric). Which rows are drawn depends only on the seed and on how many there are."""
        random, rows = np.random.default_rng(seed), len(self)
        samples = []
        for _ in range(resamples):
            times_drawn = np.bincount(random.integers(rows, size=rows), minlength=rows).astype(float)
            samples.append([score_counts(metric, times_drawn @ counts) for metric, counts in self.counts.items()])
        return np.array(samples)


def statistics(
    predictions: Texts,
    references: Texts,
    sources: Texts | None = None,
    target_oovs: Oovs | None = None,
    *,
    stem: bool = False,
) -> Statistics:
    """Count each row. New n-grams need `sources`, and OOV recall needs each target's OOVs.

    With `stem`, ROUGE-1, ROUGE-2 and ROUGE-L compare Porter stems, as papers on English do.
    """
    return _stacked([count_row(*row, stem) for row in _rows(predictions, references, sources, target_oovs)])


def baselines(source: str) -> dict[str, str]:
    """What a model has to beat: the source unchanged, and its first one and three sentences."""
    ends = [0, *(end for _, end in scored_sentences(source)[:3])]
    return {"source": source.strip(), "lead_1": source[: max(ends[:2])].strip(), "lead_3": source[: ends[-1]].strip()}


def report(
    predictions: Texts,
    references: Texts,
    sources: Texts | None = None,
    target_oovs: Oovs | None = None,
    *,
    resamples: int = 1000,
    seed: int = 0,
    stem: bool = False,
) -> dict[str, Any]:
    """`rows`, each score and `intervals`, ready for JSON. With `sources`, also what they lack, and `baselines`."""
    systems: dict[str, list[dict[str, Sequence[float]]]] = {}
    for prediction, reference, source, oovs in _rows(predictions, references, sources, target_oovs):
        texts = {"model": prediction} | ({} if source is None else baselines(source))
        # A short source is its own first three sentences.
        counted = {text: count_row(text, reference, source, oovs, stem) for text in set(texts.values())}
        for system, text in texts.items():
            systems.setdefault(system, []).append(counted[text])

    results = {system: _summary(_stacked(rows), resamples, seed) for system, rows in systems.items()}
    model = {"rows": len(predictions), **({"stemmed": True} if stem else {}), **results.pop("model")}
    if sources is None:
        return model
    invented = sum(map(len, map(invented_numbers, predictions, sources)))
    names = sum(map(len, map(unsupported_names, predictions, sources)))
    return model | {"invented_numbers": invented, "unsupported_names": names, "baselines": results}


def quick_scores(predictions: Texts, references: Texts) -> dict[str, float]:
    """Only `rougeL` and `exact_match`, for validation during training."""
    pairs = [row[:2] for row in _rows(predictions, references, None, None)]
    return {
        "rougeL": 100 * sum(rouge_l(*pair) for pair in pairs) / len(pairs),
        "exact_match": 100 * sum(is_exact_match(*pair) for pair in pairs) / len(pairs),
    }


def _rows(
    predictions: Texts, references: Texts, sources: Texts | None, target_oovs: Oovs | None
) -> Iterator[tuple[str, str, str | None, Sequence[str]]]:
    texts = {"predictions": predictions, "references": references} | ({} if sources is None else {"sources": sources})
    for name, column in (texts | ({} if target_oovs is None else {"target_oovs": target_oovs})).items():
        if isinstance(column, str):
            raise ValueError(f"{name} must be a list with an item for each row, not one string.")
        if len(column) != len(predictions):
            raise ValueError(f"There are {len(predictions):,} predictions and {len(column):,} {name}. They must match.")
    if len(predictions) == 0:
        raise ValueError("There are no rows to score.")

    all_oovs = [None] * len(predictions) if target_oovs is None else target_oovs
    for index, (oovs, *row) in enumerate(zip(all_oovs, *texts.values(), strict=True)):
        for name, text in zip(texts, row, strict=True):
            if not isinstance(text, str):
                raise ValueError(f"{name}[{index}] must be one string, not {text!r:.60}.")
        if isinstance(oovs, str):
            raise ValueError(f"target_oovs[{index}] must be a list of strings, not the string {oovs!r:.60}.")
        yield row[0], row[1], None if sources is None else row[2], () if oovs is None else oovs


def _stacked(rows: list[dict[str, Sequence[float]]]) -> Statistics:
    return Statistics({metric: np.array([row[metric] for row in rows], dtype=float) for metric in rows[0]})


def _summary(counted: Statistics, resamples: int, seed: int) -> dict[str, Any]:
    scores = {metric: None if score is None else round(score, 2) for metric, score in counted.scores().items()}
    intervals = counted.intervals(resamples=resamples, seed=seed)
    rounded = {metric: ends and [round(end, 2) for end in ends] for metric, ends in intervals.items()}
    return {**scores, "intervals": rounded}
