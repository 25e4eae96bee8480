#!/usr/bin/env bash
# Shows a chat model's cited answer, and translates with t5-small, stock and wrapped. Given sentences, it translates those.
# Any CPU will do. The first run installs into .venv and downloads two models (510 MB); later runs take seconds.
set -euo pipefail
source "$(dirname "$0")/environment.sh" ""
python "$root/scripts/demo.py" "$@"
