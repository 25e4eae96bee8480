"""Check that real files survive translation, with no model: python scripts/measure_documents.py FILE...

A translator that returns its input must give each file back byte for byte, unless it has entries to fill. One that
writes capitals, and one that writes markup and moves marks about, must leave its elements, links and code as they
were, and a catalogue must pass `msgfmt`. A catalogue is emptied first.
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import polib

from pgn_hf.documents.reader import read_document

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from structure import html_structure, markdown_structure
from translators import hostile, shouting, translated


def emptied(path: Path) -> str:
    catalogue = polib.pofile(str(path))
    for entry in catalogue:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    return str(catalogue)


def compiles(text: str) -> bool:
    with tempfile.NamedTemporaryFile() as output:
        command = ["msgfmt", "--check", "--use-fuzzy", "-o", output.name, "-"]
        return subprocess.run(command, input=text.encode(), capture_output=True).returncode == 0


def check(path: Path) -> dict[str, bool]:
    document = read_document(path)
    source = document.write(document.units).text
    is_filled = document.format == "po" and bool(document.units)
    results = {} if is_filled else {"identity": document.encode(source) == path.read_bytes()}
    for name, translator in {"capitals": shouting, "hostile": hostile(random.Random(0))}.items():
        if document.format == "po":
            results[name] = compiles(translated(emptied(path), "po", translator, "de"))
        else:
            structure = {"html": html_structure, "markdown": markdown_structure}[document.format]
            results[name] = structure(translated(source, document.format, translator)) == structure(source)
    return results


def main() -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for path in map(Path, sys.argv[1:]):
        for name, passed in {"files": True, **check(path)}.items():
            counts[path.suffix, name] += passed
            if not passed:
                print(f"{path}: fails with {name}")
    for (suffix, name), count in counts.items():
        print(suffix, name, count)


if __name__ == "__main__":
    main()
