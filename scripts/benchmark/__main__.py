"""Time pgn_hf beside stock Transformers, CTranslate2, llama.cpp and OpenNMT-py. All rows together take hours.

    python scripts/benchmark file-greedy --translations en-de.jsonl --ctranslate2 ct2-env/bin/python

Each contestant has a process of its own. They take turns on one batch after another, the first of which is not timed.
A row without its data is skipped, and so is a contestant without its Python. docs/benchmarks.md has the set-up.
"""

import argparse
import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from chat_rows import CHAT_ROWS
from reports import report
from rows import SEQ2SEQ_ROWS, Contestant, Results, Row

ROWS = SEQ2SEQ_ROWS | CHAT_ROWS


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


def race(row: Row, rounds: int, common: dict[str, Any]) -> Results:
    """Each contestant's results, a round each."""
    with ExitStack() as stack:
        entered = {name: contestant for name, contestant in row.contestants.items() if contestant.python}
        workers: dict[str, Any] = {name: stack.enter_context(start(c, common)) for name, c in entered.items()}
        results: Results = {name: [] for name in workers}
        for name, worker in workers.items():
            answer(name, worker)
        for number in range(rounds * row.parts + 1):
            batch = json.dumps(row.batch(number) if number or not row.warm_up else row.batch(0)[: row.warm_up])
            for name in list(workers)[:: -1 if number % 2 else 1]:
                print(batch, file=workers[name].stdin, flush=True)
                results[name].append(answer(name, workers[name]))
    return {name: timed for name, (_warm_up, *timed) in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--model", default="google-t5/t5-small", help="a stock T5")
    parser.add_argument("--chat-model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument(
        "--precision", choices=["float32", "bfloat16", "int8"], default="float32", help="the chat model's"
    )
    parser.add_argument("--translations", metavar="FILE", help="JSON Lines with English `source` and German `target`")
    parser.add_argument(
        "--paragraphs", metavar="FILE", help="JSON Lines whose `source` is to be summarised or corrected"
    )
    parser.add_argument("--questions", metavar="FILE", help="JSON Lines with `context`, `question` and `answer`")
    parser.add_argument("--fine-tuned", metavar="DIR", help="a T5 that pgn-hf train wrote")
    parser.add_argument("--sentences", metavar="FILE", help="JSON Lines with a `source` for --fine-tuned")
    parser.add_argument("--ctranslate2", metavar="PYTHON", help="the Python of an environment with CTranslate2")
    parser.add_argument("--opennmt", metavar="PYTHON", help="the Python of an environment with OpenNMT-py 2.3.0")
    parser.add_argument("--llama-server", metavar="PROGRAM", help="llama.cpp's server")
    parser.add_argument("--llama-flags", metavar="FLAGS", default="", help="more options for that server")
    parser.add_argument(
        "--gguf-converter", metavar="FILE", help="llama.cpp's convert_hf_to_gguf.py, which imports gguf"
    )
    parser.add_argument(
        "--converted",
        metavar="DIR",
        default=str(Path.home() / ".cache/pgn-hf-benchmark"),
        help="keeps the rivals' chat models",
    )
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, a server's too, on a busy machine")
    parser.add_argument("--apart", action="store_true", help="load one contestant at a time, where memory is short")
    parser.add_argument(
        "--texts", type=int, default=256, help="the sentences of a file, and 16 times bart's paragraphs"
    )
    parser.add_argument("--prompts", type=int, default=32, help="a chat model's file, and 8 times its single texts")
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
        rounds, results = arguments.rounds or row.rounds, {}
        row.batch(rounds * row.parts)  # If the data is too short, this says so before anything is timed.
        for heat in [dict([each]) for each in row.contestants.items()] if arguments.apart else [row.contestants]:
            results |= race(row._replace(contestants=heat), rounds, common)
        if results:
            (row.report or report)(row, results)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
