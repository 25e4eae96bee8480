"""Train the LSTM without copying, with it, with coverage and with matching, and print its table of benchmarks.

    python scripts/lstm_table.py OUTPUT_DIR DATA_DIR [DATA_DIR ...]

Each DATA_DIR holds train.jsonl and validation.jsonl. With 2,000 to 10,000 rows, a run takes 5 to 20 minutes on one CPU
core, and there are four to a set. Finished runs are kept, and an interrupted one goes on when it is started again.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from pgn_hf.training.output_dir import FACTS_NAME

VARIANTS = {
    "no-copy": "--no-copy --match-length 0",
    "textbook": "--match-length 0",
    # As in the paper, a short last phase for the textbook model.
    "coverage": "--coverage-weight 1 --num-train-epochs 1 --learning-rate 1e-3 --per-device-train-batch-size 32 "
    "--eval-steps 1000",
    "matching": "",
}
BASELINES = {"source": "source unchanged", "lead_1": "first sentence"}
SHOWN = {
    "rougeL": "ROUGE-L",
    "exact_match": "exact",
    "oov_recall": "OOV recall",
    "repeated_trigrams": "repeated trigrams",
}


def trained(data: Path, variant: str, output_dir: Path) -> dict[str, Any]:
    folder = output_dir / f"{data.name}-{variant}"
    facts = folder / FACTS_NAME
    if not facts.exists() or json.loads(facts.read_bytes())["scores"] is None:
        model = "lstm"
        if variant == "coverage":
            trained(data, "textbook", output_dir)
            model = str(output_dir / f"{data.name}-textbook")
        files = ["--train-file", data / "train.jsonl", "--validation-file", data / "validation.jsonl"]
        flags = ["--model", model, *files, "--output-dir", folder, "--resume"]
        flags += VARIANTS[variant].split()
        subprocess.run([sys.executable, "-m", "pgn_hf", "train", *flags], check=True, stdout=subprocess.DEVNULL)
    return json.loads(facts.read_bytes())


def row(data: Path, name: str, scores: dict[str, Any]) -> str:
    cells = ["" if scores.get(metric) is None else f"{scores[metric]:.1f}" for metric in SHOWN]
    cells[0] += " ({:.1f} to {:.1f})".format(*scores["intervals"]["rougeL"])
    return "| " + " | ".join([data.name, name, *cells]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("data_dirs", type=Path, nargs="+")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()

    header = ["set", "model", *SHOWN.values()]
    lines = ["| " + " | ".join(header) + " |", "| --- " * len(header) + "|"]
    for data in map(Path.resolve, arguments.data_dirs):
        runs = {variant: trained(data, variant, arguments.output_dir) for variant in arguments.variants}
        baselines = runs[arguments.variants[-1]]["scores"]["baselines"]
        lines += [row(data, name, baselines[key]) for key, name in BASELINES.items()]
        lines += [row(data, variant, run["scores"]) for variant, run in runs.items()]
    print("\n".join(lines))


if __name__ == "__main__":
    main()
