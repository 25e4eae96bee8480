#!/usr/bin/env bash
# Installs what the tests need into .venv, then runs ruff, mypy and pytest. Arguments go to pytest:
# `-m "not pretrained"` leaves out the tests that download models.
set -euo pipefail
source "$(dirname "$0")/environment.sh" "[test]"
cd "$root"
ruff check .
ruff format --check .
mypy &
# The test models are tiny, so two processes of one thread beat one process of two.
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist worksteal "$@" || failed=$?
wait $!
exit "${failed:-0}"
