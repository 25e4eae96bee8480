"""Scores for records, from 0 to 100, over exact pairs of a field and a value. See docs/training.md."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]


def record_report(predictions: Sequence[Record], references: Sequence[Record]) -> dict[str, Any]:
    """Precision, recall and F1, in all and by field. A value is `spurious` if its row has none for that field."""
    if len(predictions) != len(references):
        raise ValueError(f"There are {len(predictions):,} predictions and {len(references):,} references.")
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for given, wanted in zip(map(pairs_of, predictions), map(pairs_of, references), strict=True):
        labelled = {field for field, _ in wanted}
        spurious = Counter({pair: count for pair, count in given.items() if pair[0] not in labelled})
        for kind, pairs in ("labels", wanted), ("values", given), ("right", given & wanted), ("spurious", spurious):
            for (field, _), count in pairs.items():
                counts[field][kind] += count
    fields = {field: _summary(counts[field]) for field in sorted(counts)}
    return {"rows": len(references), **_summary(sum(counts.values(), Counter())), "fields": fields}


def pairs_of(record: Record) -> Counter[tuple[str, Hashable]]:
    """A field is named by its path, such as `items.name`, and the order of a list doesn't count."""
    return Counter(pair for name, value in record.items() for pair in _pairs(name, value))


def _pairs(field: str, value: Any) -> Iterator[tuple[str, Hashable]]:
    if isinstance(value, Mapping):
        yield from (pair for name, part in value.items() for pair in _pairs(f"{field}.{name}", part))
    elif isinstance(value, list | tuple):
        yield from (pair for part in value for pair in _pairs(field, part))
    elif isinstance(value, int | float):
        yield field, value
    elif value is not None and (text := "".join(unicodedata.normalize("NFC", str(value)).split())):
        yield field, text


def _summary(counts: Counter[str]) -> dict[str, float | None]:
    right, values, labels = counts["right"], counts["values"], counts["labels"]
    shares = {"precision": (right, values), "recall": (right, labels), "f1": (2 * right, values + labels)}
    scores = {name: round(100 * part / whole, 2) if whole else None for name, (part, whole) in shares.items()}
    return scores | {"labels": labels, "values": values, "spurious": counts["spurious"]}
