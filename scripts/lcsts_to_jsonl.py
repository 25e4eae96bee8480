"""Turn LCSTS's three parts into train.jsonl, validation.jsonl and test.jsonl.

    python scripts/lcsts_to_jsonl.py LCSTS_DIR OUTPUT_DIR

Of the scored parts, pairs with a score of 3 or more are kept. A source that they have is left out of training.
"""

import argparse
import filecmp
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pgn_hf.data.text import read_lines

PARTS = {"test": "PART_III.txt", "validation": "PART_II.txt", "train": "PART_I.txt"}
LOWEST_SCORE = 3


def documents(path: Path) -> Iterator[dict[str, str]]:
    """The files look like XML, but `<doc id=0>` and a bare `&` in the text keep a parser from reading them."""
    lines: list[str] = []
    for number, line in enumerate(read_lines(path), 1):
        lines.append(line)
        if line.rstrip().endswith("</doc>"):
            found = re.findall(r"<(human_label|summary|short_text)>\s*(.*?)\s*</\1>", "\n".join(lines), re.DOTALL)
            if sorted(tag for tag, _ in found if tag != "human_label") != ["short_text", "summary"]:
                raise ValueError(f"{path}, line {number}: a <doc> must have one <summary> and one <short_text>.")
            yield dict(found)
            lines = []
    if any(map(str.strip, lines)):
        raise ValueError(f"{path} does not end with </doc>. It is cut short, or not in LCSTS's format.")


def convert(folder: Path, output_dir: Path) -> None:
    output_dir.mkdir(parents=True, exist_ok=True)
    held_out: set[str] = set()
    for split, name in PARTS.items():
        path = output_dir / f"{split}.jsonl"
        partial, kept, left_out = path.with_suffix(".partial"), 0, 0
        with partial.open("w", encoding="utf-8") as file:
            for document in documents(folder / name):
                source, score = document["short_text"], int(document.get("human_label", LOWEST_SCORE))
                if score < LOWEST_SCORE or (split == "train" and source in held_out):
                    left_out += 1
                    continue
                if split != "train":
                    held_out.add(source)
                print(json.dumps({"source": source, "target": document["summary"]}, ensure_ascii=False), file=file)
                kept += 1
        if path.exists() and not filecmp.cmp(path, partial, shallow=False):
            partial.unlink()
            raise FileExistsError(f"{path} exists and holds other rows. Name another output folder.")
        partial.replace(path)
        print(f"{path}: {kept:,} pairs, {left_out:,} left out", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output_dir", type=Path)
    try:
        convert(**vars(parser.parse_args()))
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
