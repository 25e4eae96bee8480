"""Files of point sets: one set a line, as `x1 y1 x2 y2 ...`, or one set as a table with a point a row."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..data.columns import Record, Wanted
from ..data.delimited import DECLARED_SEPARATOR, read_delimited
from ..data.headers import HEADER_SEARCH_ROWS
from ..data.reader import TABLE_SUFFIXES, UNREAD_SUFFIXES, read_records
from ..data.text import display_name, read_lines
from .geometry import first_occurrences, on_one_line

_WORD = re.compile(r'[^\s,;"]+')
_NUMERIC = re.compile(r"\W*\d|(?i:[-+]?(nan|inf)$)")
_NUMBER_WITH_COMMAS = re.compile(r"[-+]?\d+(,\d+)*(\.\d+)?")
# A spreadsheet's #N/A or #DIV/0! stands where a number should, and is no comment.
_COMMENT = re.compile(r'(?:^"?|\s)#(?!N/A|[A-Z/0]+[!?]).*')
_AXES = Wanted(("x", "y"), repeated_headers="skip", pad_rows=True)
_SEVERAL_SETS = "Write each set on one line, or"

# Where a line or a row is, and its numbers.
Numbers = tuple[str, list[float]]


def read_sets(path: str, max_points: int, encoding: str | None = None) -> list[np.ndarray]:
    """Every set of a file, each (points, 2) in float64. `-` is standard input."""
    rows = _rows(path, encoding)
    if (first := next(rows, None)) is None:
        raise ValueError(f"{display_name(path)} holds no points. Write one set a line, x1 y1 x2 y2, or a point a line.")
    if len(first[1]) != 2:
        return [_checked(place, values, max_points) for place, values in chain([first], rows)]
    values = first[1]
    for place, point in islice(rows, max_points):
        if len(point) != 2:
            raise ValueError(f"{place}: it has {len(point)} number(s), and the lines above it have one point each.")
        values += point
    return [_checked(display_name(path), values, max_points)]


def _rows(path: str, encoding: str | None) -> Iterator[Numbers]:
    name = display_name(path)
    if Path(path).suffix.lower() in {*TABLE_SUFFIXES, *UNREAD_SUFFIXES} - {".csv", ".tsv"}:
        return _of_table(read_records(path, _AXES, encoding), name)
    lines = _tidied(read_lines(path, encoding), name)
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    if any(_AXES.evidence(words) and len(words) == len(set(words)) for words in map(_WORD.findall, head)):
        return _of_table(read_delimited(chain(head, lines), " ", _AXES, name), name)
    if head[:1] == ["0,1"] and "." in "".join(head[1:2]):
        raise ValueError(f"{name}, line 1: 0,1 could be pandas' header or a point. Change it to x,y or to 0.0,1.0.")
    return _of_lines(chain(head, lines), name)


def _tidied(lines: Iterator[str], name: str) -> Iterator[str]:
    """Without comments, and with semicolons for an unusual separator that a `sep=` line names."""
    separator, blocks, points = ",", 0, 0
    for number, line in enumerate(lines, 1):
        # A Chinese input method types full-width commas and digits.
        line = re.sub("[！-～]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), line).replace("−", "-")
        if declared := DECLARED_SEPARATOR.fullmatch(line):
            separator, line = declared[1], ""
        line = re.sub(" +", " ", _COMMENT.sub("", line)).strip(" ")
        # Some programs write several sets with a point a line, and a gap between them.
        points = points + 1 if 2 <= len(_WORD.findall(line)) < 6 and re.search(r"\d", line) else 0
        if (blocks := blocks + (points == 3)) > 1:
            raise ValueError(f"{name}, line {number - 2} could start a second set. {_SEVERAL_SETS} close the gap.")
        yield line if separator in ",\t " else line.replace(separator, ";")


def _of_table(records: Iterator[Record], name: str) -> Iterator[Numbers]:
    labels: dict[str, Counter[str]] = {}
    axes: tuple[str, ...] = ()
    for place, cells in records:
        axes = axes or _AXES.choose(list(cells), name)[0]
        for column in cells.keys() - axes:
            labels.setdefault(column, Counter())[str(cells[column])] += 1
        yield place, [_number(place, "" if cells.get(axis) is None else str(cells[axis]).strip()) for axis in axes]
    for column, sizes in labels.items():
        if len(sizes) > 1 and min(sizes.values()) >= 3:
            raise ValueError(f"{name}: {column!r} could part the rows into sets. {_SEVERAL_SETS} remove that column.")


def _of_lines(lines: Iterator[str], name: str) -> Iterator[Numbers]:
    """The lines at the top that have no number are a title or a header, and joined files repeat them."""
    titles, header, has_started = set(), "", False
    for number, line in enumerate(lines, 1):
        place, words = f"{name}, line {number}", _WORD.findall(line)
        if not words or line in titles:
            continue
        if not (has_started := has_started or any(map(_NUMERIC.match, words))):
            titles.add(line)
            header = "".join(word[0] for word in words).lower()
            continue
        values = _numbers(place, line.partition("output")[0])
        if len(header) == len(values) > 2 and header != "xy" * (len(header) // 2):
            raise ValueError(f"{place}: the header above doesn't say x1 y1 x2 y2 ... Put the columns in that order.")
        yield place, values


def _numbers(place: str, line: str) -> list[float]:
    if "," in line and ";" in line:
        raise ValueError(f"{place}: it has both commas and semicolons. Part numbers by one, and write decimal points.")
    words = line.split()
    if "," in line and len(words) >= 6 and len(words) % 2 == 0 and all(map(_NUMBER_WITH_COMMAS.fullmatch, words)):
        raise ValueError(
            f"{place}: its commas could part numbers, or be decimal or thousands marks. "
            "Part the numbers by spaces alone, and write decimal points."
        )
    line = ",".join(cell.strip() for cell in re.split("[,;]", line)).rstrip(",")  # A spreadsheet pads short rows.
    return [_number(place, word) for word in re.split(r",|\s+", line)] if line else []


def _number(place: str, word: str) -> float:
    if not word:
        raise ValueError(f"{place}: a number is missing.")
    try:
        value = float(word[1:-1] if word[0] == word[-1] == '"' else word)
    except ValueError:
        raise ValueError(f"{place}: {word[:40]!r} is not a number. Write it as 1234.5, with a decimal point.") from None
    if not math.isfinite(value):
        raise ValueError(f"{place}: {word[:40]!r} is not a finite number.")
    return value


def _checked(place: str, values: list[float], max_points: int) -> np.ndarray:
    if len(values) % 2:
        raise ValueError(f"{place}: it has {len(values)} numbers, an odd count. Each point needs an x and a y.")
    if len(values) > 2 * max_points:
        raise ValueError(f"{place}: the set is past this model's limit of {max_points:,} points.")
    points = np.array(values).reshape(-1, 2)
    if (distinct := len(first_occurrences(points))) < 3:
        raise ValueError(f"{place}: a hull needs at least three different points, and it has {distinct}.")
    if on_one_line(points):
        raise ValueError(f"{place}: all its points lie on one line, so they have no hull with an area.")
    return points
