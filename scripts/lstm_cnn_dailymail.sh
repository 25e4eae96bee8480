#!/usr/bin/env bash
# Train the LSTM with the settings of See, Liu and Manning (2017). Their scores have not been reproduced with it.
#
#     scripts/lstm_cnn_dailymail.sh OUTPUT_DIR [flags of pgn-hf train]
#
# It needs a GPU and the Hub: 230,000 steps, then 3,000 with coverage. DATASET names another data set or a local folder.
# An interrupted run goes on when it is started again.
set -euo pipefail
out=${1:?usage: $0 OUTPUT_DIR [flags]}
shift
data=(--dataset "${DATASET:-abisee/cnn_dailymail}")
[[ -n ${DATASET:-} ]] || data+=(--dataset-config 3.0.0)

common=(
    "${data[@]}" --resume --max-source-length 400 --max-target-length 100 --per-device-train-batch-size 16
    --optim adagrad --optim-args initial_accumulator_value=0.1 --learning-rate 0.15 --lr-scheduler-type constant
    --warmup-steps 0 --weight-decay 0 --max-grad-norm 2 --generation-num-beams 4 --metric-for-best-model loss
    --swap-share 0
)
pgn-hf train --model lstm --output-dir "$out/pointer" "${common[@]}" --max-steps 230000 --patience 10 \
    --vocab-size 50000 --embedding-size 128 --encoder-hidden-size 256 --decoder-hidden-size 256 \
    --attention additive --match-length 0 --tie-word-embeddings false --dropout 0 --word-dropout 0 "$@"
pgn-hf train --model "$out/pointer" --output-dir "$out/coverage" "${common[@]}" --max-steps 3000 \
    --coverage-weight 1 "$@"
pgn-hf evaluate --model "$out/coverage" "${data[@]}" --split test \
    --min-new-tokens 35 --max-new-tokens 120 --length-penalty 1
