"""A model's records beside the labelled ones, and the threshold at which they agree best."""

import math
from collections.abc import Iterable
from typing import Any

from datasets.utils import tqdm

from ..data.fields import DECODER
from ..data.pairs import Pairs
from ..records.entries import Entry, leaves
from ..records.labels import find_labels, missing
from ..records.schema import Schema, pointer
from ..tasks.base import Result, TaskPipeline
from ..text.values import TYPED, read_values
from .record_metrics import Record, record_report

_THRESHOLDS = [step / 20 for step in range(20)]
_STANDARD_ERRORS = 1.5


def extracted(pipe: TaskPipeline, pairs: Pairs, schema: Schema, **options: Any) -> list[Result]:
    with tqdm(desc="Extracting", total=len(pairs.rows), unit="text", leave=False, delay=1) as progress:
        return list(pipe.stream(pairs.rows["source"][:], schema=schema, on_batch=progress.update, **options))


def references(pairs: Pairs, schema: Schema) -> list[Record]:
    """Each row's labels by field, as a result would have them: `9,50` is 9.5, and a date is in ISO form."""
    return [_labels(schema, row["source"], DECODER.decode(row["target"])) for row in pairs.rows]


def score_records(records: list[Record], pairs: Pairs, schema: Schema) -> dict[str, Any]:
    return record_report(records, references(pairs, schema)) | _out_of_reach(pairs, schema)


def at_the_best_threshold(pipe: TaskPipeline, pairs: Pairs, schema: Schema, **options: Any) -> dict[str, Any]:
    """The scores, with their `threshold`. It rises only for a gain above chance, since there may be few rows."""
    results, wanted = extracted(pipe, pairs, schema, threshold=0, **options), references(pairs, schema)
    reports = [
        record_report([_above(threshold, result["record"], result["scores"]) for result in results], wanted)
        | {"threshold": threshold}
        for threshold in _THRESHOLDS
    ]
    whole = reports[0]

    def sure_f1(report: dict[str, Any]) -> float:
        error = 100 * math.sqrt(whole["values"] - report["values"]) / max(whole["values"] + whole["labels"], 1)
        return (report["f1"] or 0) - _STANDARD_ERRORS * error

    return max(reports, key=sure_f1) | {"f1_without_threshold": whole["f1"]} | _out_of_reach(pairs, schema)


def _out_of_reach(pairs: Pairs, schema: Schema) -> dict[str, int]:
    rows = (find_labels(schema, row["source"], DECODER.decode(row["target"])) for row in pairs.rows)
    return {"labels_not_in_text": sum(map(len, map(missing, rows)))}


def _above(threshold: float, value: Any, scores: dict[str, float], path: Iterable[str | int] = ()) -> Any:
    if isinstance(value, dict):
        return {name: _above(threshold, part, scores, (*path, name)) for name, part in value.items()}
    if isinstance(value, list):
        return [_above(threshold, part, scores, (*path, at)) for at, part in enumerate(value)]
    return value if value is not None and scores[pointer(path)] >= threshold else None


def _labels(schema: Schema, text: str, record: Record) -> Record:
    labels: dict[str, list[Any]] = {}
    for leaf in leaves(find_labels(schema, text, record)):
        labels.setdefault(".".join(leaf.field.path), []).append(_value(leaf, text))
    return labels


def _value(leaf: Entry, text: str) -> Any:
    kind = leaf.field.kind
    if kind not in TYPED or isinstance(leaf.value, int | float):
        return str(leaf.value) if kind == "string" else leaf.value
    read = read_values(str(leaf.value), kind)
    readings = read[0].readings if len(read) == 1 else []
    if len(readings) != 1 and leaf.span:  # `03/04/2018` means what it does in its text.
        in_text = next(value.readings for value in read_values(text, kind) if value.span == leaf.span)
        readings = [each for each in in_text if each in readings] or in_text
    return readings[0] if readings else leaf.value
