"""Files of point sets: one set a line, as `x1 y1 x2 y2 ...`."""

import math
import re
import unicodedata
import warnings

import numpy as np

from pgn_hf.data.text import display_name, read_lines
from pgn_hf.hull.geometry import first_occurrences, on_one_line

_ONE_NUMBER_WITH_COMMAS = re.compile(r"[-+]?\d+(,\d+)*(\.\d+)?")


def read_sets(path: str, max_points: int, encoding: str | None = None) -> list[np.ndarray]:
    """Every set of a file, each (points, 2) in float64. Blank lines hold none. `-` is standard input."""
    sets, ambiguous = [], []
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not re.search(r"[^\s,;]", line):
            continue
        try:
            sets.append(parse_set(line, max_points))
        except ValueError as error:
            raise ValueError(f"{display_name(path)}, line {number}: {error}") from None
        if _commas_may_be_inside_numbers(line):
            ambiguous.append(number)
    if not sets:
        raise ValueError(f"{display_name(path)} holds no points. Write one set a line: x1 y1 x2 y2 ...")
    if ambiguous:
        warnings.warn(
            f"{display_name(path)}, line {ambiguous[0]} ({len(ambiguous)} in all): each comma is read as parting "
            "two numbers. If they are decimal commas, write points instead; if they group thousands, leave them out.",
            stacklevel=2,
        )
    return sets


def _commas_may_be_inside_numbers(line: str) -> bool:
    """Whether the line is also a set if each word, such as `0,25` or `1,000`, is one number."""
    words = line.partition("output")[0].split()
    return (
        "," in line and len(words) >= 6 and len(words) % 2 == 0 and all(map(_ONE_NUMBER_WITH_COMMAS.fullmatch, words))
    )


def parse_set(line: str, max_points: int) -> np.ndarray:
    # A Chinese input method types full-width commas and digits. A spreadsheet pads short rows with commas.
    text = re.sub("[！-～]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), line)
    text = text.replace("−", "-").partition("output")[0]
    if "," in text and ";" in text:
        raise ValueError("it has both commas and semicolons. Part numbers by one of them, and write decimal points.")
    text = text.replace(";", ",")
    text = ",".join(field.strip() for field in text.split(",")).rstrip(",")
    values = [_number(word) for word in re.split(r",|\s+", text)] if text else []
    if len(values) % 2:
        raise ValueError(f"it has {len(values)} numbers, an odd count. Each point needs an x and a y.")
    if len(values) > 2 * max_points:
        raise ValueError(f"it has {len(values) // 2:,} points, past this model's limit of {max_points:,}.")
    points = np.array(values).reshape(-1, 2)
    if (distinct := len(first_occurrences(points))) < 3:
        raise ValueError(f"a hull needs at least three different points, and it has {distinct}. Put a set on one line.")
    if on_one_line(points):
        raise ValueError("all its points lie on one line, so they have no hull with an area.")
    return points


def _number(word: str) -> float:
    if not word:
        raise ValueError("a number is missing before a comma.")
    try:
        value = float(word[1:-1] if word[0] == word[-1] == '"' else word)
    except ValueError:
        raise ValueError(
            f"{word[:40]!r} is not a number. Write x1 y1 x2 y2 ..., split by spaces or commas, with decimal points."
        ) from None
    if not math.isfinite(value):
        raise ValueError(f"{word[:40]!r} is not a finite number.")
    return value
