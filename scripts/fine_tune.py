"""Fine-tune a backbone with and without the copy head, at equal steps, and compare the two on the validation rows.

    python scripts/fine_tune.py TRAIN_FILE VALIDATION_FILE OUTPUT_DIR --max-steps 300 --bf16

Any other flag goes to `pgn-hf train`. With t5-small on short texts, a step takes one CPU core a second or two.
The models end up in OUTPUT_DIR/copy and OUTPUT_DIR/no-copy. An interrupted run goes on when it is started again.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pgn_hf import PointerGeneratorTokenizer
from pgn_hf.data.reader import read_rows
from pgn_hf.training import metrics

VARIANTS = {"no-copy": ["--no-copy"], "copy": []}
SHOWN = ("exact_match", "rougeL", "oov_recall")


def pgn_hf(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pgn_hf", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("train_file")
    parser.add_argument("validation_file")
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--side-by-side", action="store_true", help="train both at once; set OMP_NUM_THREADS to suit")
    arguments, train_flags = parser.parse_known_args()
    validation = read_rows(arguments.validation_file, need_target=True).pairs()[:]

    def train_and_predict(variant: str) -> list[str]:
        model, outputs = arguments.output_dir / variant, arguments.output_dir / f"{variant}.jsonl"
        files = ["--train-file", arguments.train_file, "--validation-file", arguments.validation_file]
        flags = ["--resume", *VARIANTS[variant], *train_flags]
        pgn_hf("train", "--model", arguments.model, *files, "--output-dir", model, *flags)
        flags = ["--output", outputs, "--overwrite", "--batch-size", "32"]
        pgn_hf("generate", "--model", model, "--input", arguments.validation_file, *flags)
        return read_rows(outputs, source_columns=["generated_text"]).pairs()[:]["source"]

    with ThreadPoolExecutor(2 if arguments.side_by_side else 1) as pool:
        predictions = dict(zip(VARIANTS, pool.map(train_and_predict, VARIANTS), strict=True))

    tokenizer = PointerGeneratorTokenizer.from_pretrained(arguments.output_dir / "copy")
    oovs = [tokenizer.find_oovs(target) for target in validation["target"]]
    in_source = sum(oov in source for row, source in zip(oovs, validation["source"], strict=True) for oov in row)
    print(f"{len(oovs):,} rows. Their targets have {sum(map(len, oovs))} OOVs, and {in_source} are in the source.\n")
    counted = {
        variant: metrics.statistics(texts, validation["target"], target_oovs=oovs)
        for variant, texts in predictions.items()
    }
    without, with_head = counted["no-copy"].scores(), counted["copy"].scores()
    differences = counted["copy"].intervals(minus=counted["no-copy"])
    print("| score | without the head | with it | difference, 95% interval |\n| --- | --- | --- | --- |")
    for name in SHOWN:
        if interval := differences[name]:
            print(
                f"| {name} | {without[name]:.1f} | {with_head[name]:.1f} | {interval[0]:+.1f} to {interval[1]:+.1f} |"
            )


if __name__ == "__main__":
    main()
