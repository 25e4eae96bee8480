"""The public home of the metrics."""

from ..evaluation.metrics import EVALUATE_MODULE, Statistics, baselines, quick_scores, report, statistics

__all__ = ["EVALUATE_MODULE", "Statistics", "baselines", "quick_scores", "report", "statistics"]
