"""Time and memory of `read_rows(path).pairs()`, by format and size. Linux only. It takes a few minutes.

python scripts/measure_reading.py disflqa/train.jsonl
"""

import argparse
import json
import multiprocessing
import re
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas

from pgn_hf.data.reader import read_rows

WRITERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def own_memory() -> int:
    """In MiB, without the mapped Arrow files, which the system can drop at any time."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def write(source: Path, rows: int, path: Path) -> None:
    frame = pandas.read_json(source, lines=True).sample(rows, replace=True, random_state=0, ignore_index=True)
    WRITERS[path.suffix[1:]](frame.reset_index(names="id"), path)


def read(path: Path) -> dict[str, float]:
    sizes, done = [own_memory()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(own_memory())

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    rows = len(read_rows(path).pairs())
    done.set()
    return {"rows": rows, "seconds": round(time.process_time() - start, 1), "MiB": max(sizes) - sizes[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="JSON Lines with `source` and `target`, to draw rows from")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    arguments = parser.parse_args()
    for suffix in arguments.formats:
        for rows in arguments.rows:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"rows.{suffix}")
                # Each step has a process of its own, so that none reuses memory that another has freed.
                for step in (write, arguments.source, rows, path), (read, path):
                    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                        result = process.submit(*step).result()
            print(suffix, json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
