"""Check that real files survive translation, with no model: python scripts/measure_documents.py FILE...

A translator that returns its input must give each file back byte for byte, unless it has entries to fill. One that
writes capitals, and one that writes markup and moves marks about, must leave its elements, links and code as they
were, and a catalogue must pass `msgfmt`. A catalogue is emptied first. An update must find all that was written again.
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polib

from pgn_hf.documents.reader import DocumentFile, read_document
from pgn_hf.documents.units import Context
from pgn_hf.documents.updates import Update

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


def is_found_again(file: DocumentFile) -> bool:
    first = Update(file, Context("ru"), None, None)
    text, record, _ = first.merged(first.write([shouting(unit) for unit in first.units]))
    second = Update(file, Context("ru"), replace(file, text=text), record)
    return not second.units and not second.edited


def check(path: Path) -> dict[str, bool]:
    file = read_document(path)
    document = file.parse()
    source = document.write(document.units).text
    is_filled = file.format == "po" and bool(document.units)
    results = {} if is_filled else {"identity": file.encode(source) == path.read_bytes()}
    for name, translator in {"capitals": shouting, "hostile": hostile(random.Random(0))}.items():
        if file.format == "po":
            results[name] = compiles(translated(emptied(path), "po", translator, "de"))
        elif file.format in ("html", "markdown"):
            structure = {"html": html_structure, "markdown": markdown_structure}[file.format]
            results[name] = structure(translated(source, file.format, translator)) == structure(source)
    results["update"] = is_found_again(file)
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
