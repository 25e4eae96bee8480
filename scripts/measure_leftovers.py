"""Counts the human translations that the check of the language takes for untranslated, and the copies that it catches.

python scripts/measure_leftovers.py /usr/share/locale zh_CN ja ko de
"""

import argparse
import random
from contextlib import suppress
from pathlib import Path

from babel.messages.mofile import read_mo

from pgn_hf.documents.units import Unit
from pgn_hf.tasks.translation.hiding import Hider
from pgn_hf.tasks.translation.leftovers import leftovers
from pgn_hf.tasks.translation.splitting import UnitSplitter, sentences_in


def translations(folder: Path) -> list[tuple[str, str]]:
    """Of gettext catalogues, without the lists of countries and languages, and without what the translators skipped."""
    pairs = set()
    for path in folder.glob("LC_MESSAGES/*.mo"):
        if not path.name.startswith("iso_"):
            with path.open("rb") as file, suppress(UnicodeDecodeError):  # A few declare a wrong charset.
                pairs |= {(each.id, each.string) for each in read_mo(file) if each.id and not each.pluralizable}
    return sorted(pair for pair in pairs if pair[0] != pair[1])


def as_the_model_reads(text: str, language: str) -> str | None:
    """None unless it is one sentence."""
    sentences = list(sentences_in(UnitSplitter(Hider(), language, fits=lambda _: True)(Unit(text))))
    return sentences[0].text if len(sentences) == 1 else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with a folder for each language")
    parser.add_argument("languages", nargs="+")
    parser.add_argument("--pairs", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each human translation that gets a note")
    args = parser.parse_args()
    for language in args.languages:
        candidates, pairs = translations(args.folder / language), []
        random.Random(args.seed).shuffle(candidates)
        while candidates and len(pairs) < args.pairs:
            source, target = map(as_the_model_reads, candidates.pop(), ("en", language[:2]))
            if source and target:
                pairs.append((source, target))
        rejected = noted = caught = 0
        for source, target in pairs:
            left = leftovers(source, target, "en", language)
            rejected += left == [(0, len(target))]
            noted += bool(left)
            caught += bool(leftovers(source, source, "en", language))
            if left and args.show:
                print(f"  {source} -> {target} {[target[start:end] for start, end in left]}")
        print(f"{language}: of {len(pairs)}, {rejected} rejected and {noted - rejected} noted; {caught} copies caught")


if __name__ == "__main__":
    main()
