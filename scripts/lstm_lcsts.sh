#!/usr/bin/env bash
# Train the LSTM on LCSTS (Hu, Chen and Zhu, 2015), which you have to get from its authors.
#
#     scripts/lstm_lcsts.sh LCSTS_DIR OUTPUT_DIR [flags of pgn-hf train]
#
# LCSTS_DIR holds PART_I.txt, PART_II.txt and PART_III.txt. PART_I has 2.4 million pairs: that wants a GPU, and
# --max-train-samples 20000 gives a run for a laptop. An interrupted run goes on when it is started again.
set -euo pipefail
data=${1:?usage: $0 LCSTS_DIR OUTPUT_DIR [flags]} out=${2:?usage: $0 LCSTS_DIR OUTPUT_DIR [flags]}
shift 2

python "$(dirname "$0")/lcsts_to_jsonl.py" "$data" "$out/data"
pgn-hf train --model lstm --output-dir "$out/model" --resume \
    --train-file "$out/data/train.jsonl" --validation-file "$out/data/validation.jsonl" --max-eval-samples 1000 \
    --segment char --encoder-hidden-size 256 --max-source-length 160 --max-target-length 40 \
    --learning-rate 2e-3 --per-device-train-batch-size 64 "$@"
pgn-hf evaluate --model "$out/model" --input "$out/data/test.jsonl"
