"""A row's results as a Markdown table."""

import statistics
from collections.abc import Sequence
from typing import Any

from rows import Results, Row
from sacrebleu import corpus_chrf


def ratio(above: Sequence[dict[str, Any]], below: Sequence[dict[str, Any]]) -> str:
    """Of the total times, then the lowest and highest of any round."""
    rounds = [a["seconds"] / b["seconds"] for a, b in zip(above, below, strict=True)]
    total = sum(a["seconds"] for a in above) / sum(b["seconds"] for b in below)
    return f"{total:.2f} ({min(rounds):.2f} to {max(rounds):.2f})"


def texts_of(rounds: Sequence[dict[str, Any]]) -> list[str]:
    return [text for result in rounds for text in result["texts"]]


def same_text(above: Sequence[dict[str, Any]], below: Sequence[dict[str, Any]]) -> str:
    pairs = list(zip(texts_of(above), texts_of(below), strict=True))
    return f"{sum(a == b for a, b in pairs)} of {len(pairs)}" if pairs else "none"


def report(row: Row, results: Results) -> None:
    baseline = next(iter(results.values()))
    references = row.references and [text for number in range(len(baseline)) for text in row.references(number + 1)]
    print(f"\n{row.title}, {len(baseline)} rounds\n")
    print("| contestant | seconds a round | times as fast | peak MiB | same text | chrF |\n" + "| --- " * 6 + "|")
    seconds = {name: statistics.mean(result["seconds"] for result in rounds) for name, rounds in results.items()}
    for name, rounds in results.items():
        chrf = f"{corpus_chrf(texts_of(rounds), [references]).score:.1f}" if references else ""
        cells = f"{seconds[name]:.3f}", ratio(baseline, rounds), rounds[-1]["peak_mib"], same_text(baseline, rounds)
        print("|", " | ".join(map(str, [name, *cells, chrf])), "|")
    fastest = {name.split(", batch ")[0]: name for name in sorted(results, key=seconds.__getitem__, reverse=True)}
    for pair in row.comparisons:
        if set(pair) <= fastest.keys():
            above, below = (results[fastest[name]] for name in pair)
            memory = above[-1]["peak_mib"] / below[-1]["peak_mib"]
            print(f"\n{' / '.join(fastest[name] for name in pair)}: time {ratio(above, below)}, ", end="")
            print(f"memory {memory:.2f}, same text {same_text(above, below)}")


def report_second(row: Row, results: Results) -> None:
    """Each round has a first question and a second."""
    baseline = next(iter(results.values()))
    print(f"\n{row.title}, {len(baseline) // 2} rounds\n")
    print(
        "| contestant | first: seconds | second: seconds | second / first | peak MiB | same text |\n"
        + "| --- " * 6
        + "|"
    )
    for name, rounds in results.items():
        first, second = rounds[::2], rounds[1::2]
        seconds = (f"{statistics.mean(result['seconds'] for result in part):.3f}" for part in (first, second))
        cells = name, *seconds, ratio(second, first), rounds[-1]["peak_mib"], same_text(baseline, rounds)
        print("|", " | ".join(map(str, cells)), "|")


def report_agreement(row: Row, results: Results) -> None:
    """In place of texts, a contestant gives whether each step agreed."""
    print(f"\n{row.title}\n")
    for name, rounds in results.items():
        steps = [step for result in rounds for step in result["texts"]]
        print(f"{name}: {sum(steps)} of {len(steps)} ({statistics.mean(steps):.1%})")
