"""Time pgn_hf beside stock Transformers, CTranslate2 and OpenNMT-py. All rows take about 80 minutes on 2 cores.

    python scripts/benchmark file-greedy --translations en-de.jsonl --ctranslate2 ct2-env/bin/python

Each contestant has a process of its own. They take turns on one batch after another, the first of which is not timed.
A row without its data is skipped, and so is a contestant without its Python. docs/benchmarks.md has the set-up.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rows import ROWS, Contestant, Row
from sacrebleu import corpus_chrf


def against(row: Row, checkout: str) -> Row:
    """Each of our contestants, beside the same one in another checkout's code."""
    contestants, comparisons = {}, []
    for name, contestant in row.contestants.items():
        if contestant.function.startswith("ours."):
            other = contestant._replace(settings=contestant.settings | {"checkout": checkout})
            contestants |= {f"baseline: {name}": other, name: contestant}
            comparisons.append((name, f"baseline: {name}"))
    return row._replace(contestants=contestants, comparisons=comparisons)


def start(contestant: Contestant, common: dict[str, Any]) -> subprocess.Popen[str]:
    worker = Path(__file__).with_name("worker.py")
    command = [contestant.python, worker, contestant.function, json.dumps(contestant.settings | common)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def answer(name: str, worker: Any) -> dict[str, Any]:
    if not (line := worker.stdout.readline()):
        raise SystemExit(f"The contestant {name!r} failed. Its error is above.")
    return json.loads(line)


def race(row: Row, rounds: int, common: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Each contestant's results, a round each."""
    with ExitStack() as stack:
        entered = {name: contestant for name, contestant in row.contestants.items() if contestant.python}
        workers: dict[str, Any] = {name: stack.enter_context(start(c, common)) for name, c in entered.items()}
        results: dict[str, list[dict[str, Any]]] = {name: [] for name in workers}
        for name, worker in workers.items():
            answer(name, worker)
        for number in range(rounds + 1):
            batch = json.dumps(row.batch(number) if number or not row.warm_up else row.batch(0)[: row.warm_up])
            for name in list(workers)[:: -1 if number % 2 else 1]:
                print(batch, file=workers[name].stdin, flush=True)
                results[name].append(answer(name, workers[name]))
    return {name: timed for name, (_warm_up, *timed) in results.items()}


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


def report(row: Row, results: dict[str, list[dict[str, Any]]]) -> None:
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
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--model", default="google-t5/t5-small", help="a stock T5")
    parser.add_argument("--translations", metavar="FILE", help="JSON Lines with English `source` and German `target`")
    parser.add_argument("--paragraphs", metavar="FILE", help="JSON Lines whose `source` is to be summarised")
    parser.add_argument("--fine-tuned", metavar="DIR", help="a T5 that pgn-hf train wrote")
    parser.add_argument("--sentences", metavar="FILE", help="JSON Lines with a `source` for --fine-tuned")
    parser.add_argument("--ctranslate2", metavar="PYTHON", help="the Python of an environment with CTranslate2")
    parser.add_argument("--opennmt", metavar="PYTHON", help="the Python of an environment with OpenNMT-py 2.3.0")
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="count the process's CPU time, on a busy machine")
    parser.add_argument(
        "--texts", type=int, default=256, help="the sentences of a file, and 16 times bart's paragraphs"
    )
    parser.add_argument("--only", metavar="REGEX", default="", help="leave out contestants whose names don't match")
    parser.add_argument("--against", metavar="DIR", help="another checkout, to race in place of the rivals")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.rows) - ROWS.keys()):
        parser.error(f"There is no row {unknown[0]!r}. Choose from {', '.join(ROWS)}.")
    for name in arguments.rows or ROWS:
        build, needs = ROWS[name]
        if missing := [f"--{need.replace('_', '-')}" for need in needs if getattr(arguments, need) is None]:
            print(f"Skipped {name}, which needs {' and '.join(missing)}.", file=sys.stderr)
            continue
        row = build(arguments)
        chosen = {name: each for name, each in row.contestants.items() if re.search(arguments.only, name)}
        row = row._replace(contestants=chosen)
        row = against(row, arguments.against) if arguments.against else row
        common = {"threads": arguments.threads, "cpu_time": arguments.cpu_time}
        report(row, race(row, arguments.rounds or row.rounds, common))


if __name__ == "__main__":
    main()
