# Sourced by the other scripts: makes .venv with the tested versions, installs pgn_hf there, and activates it.
# $1 names extras, such as "[test]". Set PYTHON to choose the interpreter, which must be 3.11 or newer.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
extras=${1:-}
stamp="$root/.venv/installed$extras"
wanted=$(cat "$root/setup.py" "$root/constraints.txt" | cksum)$root

[ -x "$root/.venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
export PATH="$root/.venv/bin:$PATH"
unset PYTHONDONTWRITEBYTECODE # Few of the installed modules are ever imported, so each is compiled only then.
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
  echo "Installing pgn_hf$extras into .venv. The first time, this takes a few minutes." >&2
  install=(python -m pip install --quiet --no-compile --constraint "$root/constraints.txt")
  "${install[@]}" torch >&2
  "${install[@]}" --editable "$root$extras" >&2
  echo "$wanted" > "$stamp"
fi
