"""Peak memory of `pgn-hf train` as the training file grows. Linux only; a million rows take a few minutes.

    python scripts/measure_training_memory.py 100000 1000000

Rows are random words. The model is a new LSTM, so that its own memory hides little, and it trains for 200 steps.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

WORDS = [f"w{number}" for number in range(10_000)]


def measure(rows: int, folder: Path) -> str:
    file, rng = folder / "rows.jsonl", random.Random(0)
    with file.open("w") as lines:
        for _ in range(rows):
            words = rng.choices(WORDS, k=rng.randint(6, 14))
            lines.write(json.dumps({"source": " ".join(words), "target": " ".join(words[:4])}) + "\n")

    flags = ["--model", "lstm", "--vocab-size", "4000", "--max-steps", "200", "--eval-steps", "200"]
    flags += ["--max-eval-samples", "50", "--max-target-length", "8", "--swap-share", "0", "--disable-tqdm"]
    command = [sys.executable, "-m", "pgn_hf", "train", "--train-file", file, "--output-dir", folder / "model", *flags]
    own = resident = 0
    start = time.monotonic()
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            # `shared` is pages of mapped files (libraries, Arrow rows), which the system takes back when it needs them.
            own, resident = max(own, memory.rss - memory.shared), max(resident, memory.rss)
            time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    sizes = " | ".join(f"{size / 1e6:,.0f} MB" for size in (file.stat().st_size, own, resident))
    return f"| {rows:,} | {sizes} | {time.monotonic() - start:.0f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=int, nargs="+")
    counts = parser.parse_args().rows
    print("| rows | file | peak memory | with mapped files | time |\n| --- | --- | --- | --- | --- |")
    for rows in counts:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(rows, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
