"""Counts the false alarms of the check of numbers and units on human translations, and what it catches once corrupted.

python scripts/measure_quantities.py markup/eurlex.en-fr.jsonl --tgt-lang fr
"""

import argparse
import json
import random
import re
import time
from pathlib import Path

from pgn_hf.text.number_changes import changes

TAG = re.compile(r"<[^<>]+>")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# German and French units that follow a number, and another for each. The check itself knows nothing of this list.
OTHER_UNIT = {"%": "kg", "EUR": "USD", "Euro": "Dollar", "euros": "dollars", "€": "$", "km": "mi", "kg": "lb"}
OTHER_UNIT |= {"Jahre": "Monate", "Jahren": "Monaten", "Monate": "Wochen", "Monaten": "Wochen", "Tage": "Stunden"}
OTHER_UNIT |= {"Tagen": "Stunden", "Tonnen": "kg", "ans": "mois", "mois": "semaines", "jours": "heures", "tonnes": "kg"}
UNIT = re.compile(rf"(?:(?<=\d\s)|(?<=Mio\.\s)|(?<=Mrd\.\s)|(?<=ns\sd’)|(?<=ds\sd’))(?:{'|'.join(OTHER_UNIT)})(?!\w)")


def corruptions(text: str, draw: random.Random) -> dict[str, str]:
    def replaced(found: re.Match[str], new: str) -> str:
        return text[: found.start()] + new + text[found.end() :]

    corrupted = {"number invented": f"{draw.randrange(2, 3000)} {text}"}
    if digits := list(re.finditer(r"\d", text)):
        digit = draw.choice(digits)
        corrupted["digit changed"] = replaced(digit, draw.choice("0123456789".replace(digit[0], "")))
        corrupted["number lost"] = replaced(draw.choice(list(NUMBER.finditer(text))), "")
    if units := list(UNIT.finditer(text)):
        unit = draw.choice(units)
        corrupted["unit changed"] = replaced(unit, OTHER_UNIT[unit[0]])
    return corrupted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="JSON Lines with `source` and `target`")
    parser.add_argument("--src-lang", default="en")
    parser.add_argument("--tgt-lang", required=True)
    parser.add_argument("--show", action="store_true", help="print each human translation that gets a note")
    args = parser.parse_args()
    languages = args.src_lang, args.tgt_lang
    changes("1", "2", *languages)  # Reads the languages' names.
    for path in args.files:
        rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        pairs = [(TAG.sub("", row["source"]), TAG.sub("", row["target"])) for row in rows]
        # The translator sends no text without a word to the model. In EUR-Lex those are table cells, often misaligned.
        pairs = [pair for pair in pairs if any(map(str.isalpha, pair[0]))]
        start = time.process_time()
        notes = [changes(*pair, *languages) for pair in pairs]
        each = (time.process_time() - start) / len(pairs)
        with_digits = sum(bool(NUMBER.search(source + target)) for source, target in pairs)
        print(f"{path.name}: notes on {sum(map(bool, notes))} of {len(pairs)} pairs ({with_digits} have digits)")
        print(f"  {each * 1000:.2f} ms of CPU a pair")
        draw, caught = random.Random(0), dict[str, list[bool]]()
        for (source, target), found in zip(pairs, notes, strict=True):
            if found and args.show:
                print(source, target, *(each.message for each in found), sep="\n    ")
            for name, corrupted in {} if found else corruptions(target, draw).items():
                caught.setdefault(name, []).append(bool(changes(source, corrupted, *languages)))
        for name, results in sorted(caught.items()):
            print(f"  {name}: caught {sum(results)} of {len(results)}")


if __name__ == "__main__":
    main()
