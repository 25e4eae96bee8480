"""Files of point sets: one set a line, as `x1 y1 x2 y2 ...`, or one set as a table with a point a row."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pgn_hf.data.columns import Record, Wanted, listed
from pgn_hf.data.delimited import DECLARED_SEPARATOR, read_delimited
from pgn_hf.data.headers import HEADER_SEARCH_ROWS
from pgn_hf.data.reader import TABLE_SUFFIXES, UNREAD_SUFFIXES, read_records
from pgn_hf.data.text import MAX_ROW_CHARACTERS, display_name, read_pieces, too_long
from pgn_hf.hull.geometry import first_occurrences, on_one_line

_ONE_NUMBER_WITH_COMMAS = re.compile(r"[-+]?\d+(,\d+)*(\.\d+)?")
_WORD = re.compile(r'[^\s,;"]+')
# A spreadsheet's #N/A or #DIV/0! stands where a number should, and is no comment.
_COMMENT = re.compile(r'(?:^"?|\s)#(?!N/A|[A-Z/0]+[!?]).*')
_AXES = Wanted(("x", "y"))

# Where a line or a row is, and its numbers.
Numbers = tuple[str, list[float]]


def read_sets(path: str, max_points: int, encoding: str | None = None) -> list[np.ndarray]:
    """Every set of a file, each (points, 2) in float64. `-` is standard input."""
    name = display_name(path)
    if Path(path).suffix.lower() in {*TABLE_SUFFIXES, *UNREAD_SUFFIXES} - {".csv", ".tsv"}:
        return [_one_set(_named_points(read_records(path, _AXES, encoding), name), max_points, name)]
    lines = _lines(path, encoding, max_points)
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    lines = _noting_blocks(chain(head, lines), name)
    if any(_AXES.evidence(words) and len(words) == len(set(words)) for words in map(_WORD.findall, head)):
        records = read_delimited((re.sub(" +", " ", line.strip(" ")) for line in lines), " ", _AXES, name)
        return [_one_set(_named_points(records, name), max_points, name)]

    rows = _numbers(lines, name)
    if (first := next(rows, None)) is None:
        raise ValueError(f"{name} holds no points. Write one set a line, x1 y1 x2 y2 ..., or one point a line.")
    if len(first[1]) == 2:
        if head[0] == "0,1" and "." in "".join(head[1:2]):
            message = f"{first[0]} is read as the point (0, 1). If it is pandas' header, change it to x,y."
            warnings.warn(message, stacklevel=2)
        return [_one_set(chain([first], rows), max_points, name)]
    sets = []
    for place, values in chain([first], rows):
        with _at(place):
            sets.append(_checked(values, max_points))
    return sets


def parse_set(line: str, max_points: int) -> np.ndarray:
    return _checked(_parse(_narrow(line)), max_points)


def _lines(path: str, encoding: str | None, max_points: int) -> Iterator[str]:
    """Without their comments, and with semicolons for an unusual separator that a `sep=` line names."""
    separator = ","
    for number, piece in enumerate(read_pieces(path, encoding), 1):
        line = _narrow(piece.removesuffix("\n"))
        if len(line) > MAX_ROW_CHARACTERS:
            place = f"{display_name(path)}, line {number}"
            raise _too_many(place, max_points) if len(_WORD.findall(line)) > 2 * max_points else too_long(place)
        if declared := DECLARED_SEPARATOR.fullmatch(line):
            separator, line = declared[1], ""
        line = _COMMENT.sub("", line)
        yield line if separator in ",\t " else line.replace(separator, ";")


def _noting_blocks(lines: Iterable[str], name: str) -> Iterator[str]:
    """Some programs write several sets with a point a line, and a gap between them."""
    blocks = points = 0
    for line in lines:
        points = points + 1 if 2 <= len(_WORD.findall(line)) < 6 and re.search(r"\d", line) else 0
        blocks += points == 3
        yield line
    if blocks > 1:
        message = f"{name} has {blocks} blocks of points, read as one set. To part them, put each on one line."
        warnings.warn(message, stacklevel=3)


def _narrow(text: str) -> str:
    """A Chinese input method types full-width commas and digits."""
    return re.sub("[！-～]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), text).replace("−", "-")


def _numbers(lines: Iterable[str], name: str) -> Iterator[Numbers]:
    """Those of each line. The lines at the top that have none are a header, and joined files repeat them."""
    headers: set[str] = set()
    ambiguous: list[int] = []
    has_started = False
    for number, line in enumerate(lines, 1):
        place, words = f"{name}, line {number}", _WORD.findall(line)
        if not words or line in headers:
            continue
        if not has_started and not any(re.match(r"\W*\d|(?i:[-+]?(nan|inf)$)", word) for word in words):
            headers.add(line)
            initials = "".join(word[0] for word in words).lower()
            if len(words) != 2 and not re.fullmatch("(xy)+", initials):
                warnings.warn(f"{place} is skipped. The numbers below it are read as x y x y ...", stacklevel=3)
            continue
        has_started = True
        with _at(place):
            values = _parse(line)
        if _commas_may_be_inside_numbers(line):
            ambiguous.append(number)
        yield place, values
    if ambiguous:
        warnings.warn(
            f"{name}, line {ambiguous[0]} ({len(ambiguous)} in all): each comma is read as parting "
            "two numbers. If they are decimal commas, write points instead; if they group thousands, leave them out.",
            stacklevel=3,
        )


def _named_points(records: Iterable[Record], name: str) -> Iterator[Numbers]:
    axes: tuple[str, ...] = ()
    for place, cells in records:
        if not axes:
            axes, _ = _AXES.choose(list(cells), name)
            if others := [column for column in cells if column not in (*axes, "column_1", "index")]:
                warnings.warn(f"{name}: all rows are read as one set, without {listed(others)}.", stacklevel=3)
        with _at(place):
            values = [_number("" if cells.get(axis) is None else str(cells[axis]).strip()) for axis in axes]
        yield place, values


def _one_set(rows: Iterable[Numbers], max_points: int, name: str) -> np.ndarray:
    values: list[float] = []
    for place, point in rows:
        if len(point) != 2:
            raise ValueError(f"{place}: it has {len(point)} number(s), and the lines above it have one point each.")
        values += point
        if len(values) > 2 * max_points:
            raise _too_many(name, max_points)
    with _at(name):
        return _checked(values, max_points)


def _too_many(place: str, max_points: int) -> ValueError:
    return ValueError(f"{place}: the set is past this model's limit of {max_points:,} points.")


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _commas_may_be_inside_numbers(line: str) -> bool:
    """Whether the line is also a set if each word, such as `0,25` or `1,000`, is one number."""
    words = line.partition("output")[0].split()
    return (
        "," in line and len(words) >= 6 and len(words) % 2 == 0 and all(map(_ONE_NUMBER_WITH_COMMAS.fullmatch, words))
    )


def _parse(line: str) -> list[float]:
    text = line.partition("output")[0]
    if "," in text and ";" in text:
        raise ValueError("it has both commas and semicolons. Part numbers by one of them, and write decimal points.")
    text = text.replace(";", ",")
    text = ",".join(field.strip() for field in text.split(",")).rstrip(",")  # A spreadsheet pads short rows.
    return [_number(word) for word in re.split(r",|\s+", text)] if text else []


def _checked(values: list[float], max_points: int) -> np.ndarray:
    if len(values) % 2:
        raise ValueError(f"it has {len(values)} numbers, an odd count. Each point needs an x and a y.")
    if len(values) > 2 * max_points:
        raise ValueError(f"it has {len(values) // 2:,} points, past this model's limit of {max_points:,}.")
    points = np.array(values).reshape(-1, 2)
    if (distinct := len(first_occurrences(points))) < 3:
        raise ValueError(f"a hull needs at least three different points, and it has {distinct}.")
    if on_one_line(points):
        raise ValueError("all its points lie on one line, so they have no hull with an area.")
    return points


def _number(word: str) -> float:
    if not word:
        raise ValueError("a number is missing.")
    try:
        value = float(word[1:-1] if word[0] == word[-1] == '"' else word)
    except ValueError:
        raise ValueError(
            f"{word[:40]!r} is not a number. Write x1 y1 x2 y2 ..., split by spaces or commas, with decimal points."
        ) from None
    if not math.isfinite(value):
        raise ValueError(f"{word[:40]!r} is not a finite number.")
    return value
