#!/usr/bin/env bash
# Translates with t5-small, stock and wrapped, side by side: the given sentences, or a few of its own.
# Any CPU will do. The first run installs into .venv and downloads t5-small (240 MB); later runs take seconds.
set -euo pipefail
source "$(dirname "$0")/environment.sh" ""
python "$root/scripts/demo.py" "$@"
