#!/usr/bin/env bash
# Runs the tests on the lowest versions that setup.py allows, in an environment of their own. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv-lowest}
"${PYTHON:-python3}" -m venv --clear "$venv"
source "$venv/bin/activate"

# torch comes from pip, which may be set to find a build without CUDA. Without its dependencies, which it would take at
# their highest.
pip install --quiet --no-compile --no-deps uv "$(grep -o 'torch>=[0-9.]*' setup.py | sed 's/>=/==/')"
uv pip install --quiet --resolution lowest-direct --editable ".[peft,jieba,onnx,serve]"
# The tools of the tests have no floors. What is installed stays as it is.
uv pip install --quiet --constraint <(uv pip freeze --exclude-editable) --editable ".[test]"
OMP_NUM_THREADS=1 pytest "$@"
