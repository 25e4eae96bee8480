"""Which row of a sheet names its columns. A cell of data may well say `article` or `title`."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from .columns import USUAL_PAIRS, Record, Wanted, column_key, has_usual_pair, unused_name

HEADER_SEARCH_ROWS = 30
_USUAL_NAMES = set(chain(*USUAL_PAIRS))
_NUMBER = re.compile(r"[\s\d.,:/+-]*\d\s*")

Cells = Sequence[str]
# Rows, each with where it is.
Placed = Iterator[tuple[str, list[str]]]


class Header(NamedTuple):
    """`evidence` is that of `Wanted`, and 0 where no row has a name that we know. `row` counts from 0."""

    evidence: int
    row: int
    width: int

    def rank(self) -> tuple[bool, int, int, int]:
        """To compare separators by. With a wrong one, a header is one cell and a sentence may fall into names."""
        is_table = self.evidence > 0 and self.width > 1
        return is_table, -self.row if is_table else 0, self.evidence, self.width


def find_header(rows: Sequence[Cells], wanted: Wanted) -> Header:
    """The first of a table's first rows that names a wanted column, unless it is a title."""
    widths = list(map(filled_width, rows))
    found: Header | None = None
    for index, row in enumerate(rows):
        header = Header(wanted.evidence(row), index, widths[index])
        if not header.evidence:
            continue
        if found is None:
            if _starts_a_table(rows, index, wanted):
                found = header
        elif not has_number(row) and _is_a_title(rows, found, header, wanted):
            found = header
    # With none, the table starts at the first row that is as wide as most, or at its first row of data.
    filled = [width for width in widths if width]
    usual = max(filled, key=filled.count, default=0)
    least = 2 if wanted.header_is_optional else usual
    return found or Header(0, next((index for index, width in enumerate(widths) if width >= least), 0), usual)


def has_number(row: Cells) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def filled_width(row: Cells) -> int:
    """Up to the last filled cell: pandas leaves the first of its header empty."""
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def _follows_a_gap(rows: Sequence[Cells], index: int) -> bool:
    """An empty row is above it and none below: some files have one after every row."""
    return not filled_width(rows[index - 1]) and any(map(filled_width, rows[index + 1 : index + 2]))


def _starts_a_table(rows: Sequence[Cells], index: int, wanted: Wanted) -> bool:
    """A usual name in a row like those above it is data, under a header that we don't know."""
    row, above = rows[index], list(map(filled_width, rows[:index]))
    if filled_width(row) > max(above, default=0):
        return True
    is_named = wanted.evidence(row) == 2 and (bool(wanted.sources) or wanted.target is not None)
    is_pair = has_usual_pair(row) and above.count(filled_width(row)) < 2
    return not has_number(row) and (_follows_a_gap(rows, index) or is_named or is_pair)


def _is_a_title(rows: Sequence[Cells], earlier: Header, later: Header, wanted: Wanted) -> bool:
    """Whether `earlier` can't head the table of which `later` is a row."""
    if wanted.target is not None and later.evidence > earlier.evidence:
        return True
    if later.width > max(map(filled_width, rows[: later.row])):  # The table is wider than all above it.
        below = next(filter(None, map(filled_width, rows[later.row + 1 :])), 0)
        has_only_names = later.evidence == 2 and not _has_a_phrase(rows[later.row][: earlier.width])
        return below > earlier.width and (has_only_names or _follows_a_gap(rows, later.row))
    # `Source,a newspaper` just above `source,target`.
    names, repeated = ({column_key(cell) for cell in rows[each.row]} - {""} for each in (later, earlier))
    is_next = not any(map(filled_width, rows[earlier.row + 1 : later.row]))
    repeats_a_name = later.evidence > earlier.evidence and names <= _USUAL_NAMES and bool(names & repeated)
    return is_next and repeats_a_name and _has_a_phrase(rows[earlier.row])


def _has_a_phrase(row: Cells) -> bool:
    return any(len(cell.split()) > 1 for cell in row)


def under_header(rows: Placed, found: Header, wanted: Wanted, name: str) -> Iterator[Record]:
    """Name the cells of a table's rows. Empty rows are left out, and so are columns with neither a name nor a value."""
    titles = [_folded(cells) for _, cells in islice(rows, found.row) if filled_width(cells)]
    place, header = next(rows, (name, []))
    if not filled_width(header):
        return
    if wanted.header_is_optional and not found.evidence:
        rows, header = chain([(place, header)], rows), [""] * len(header)
    names = _names(header, wanted, name)
    if titles:
        warnings.warn(f"{name}: skipped {len(titles)} row(s) above the header.", stacklevel=2)

    folded = _folded(header)
    by_key, starts = dict(zip(folded, header, strict=False)), {*folded, *_USUAL_NAMES}
    may_be_lower = wanted.evidence(header) == 1
    for place, cells in rows:
        # A table of one column spells an empty cell as `""`, which is not a blank line.
        if not (any(map(str.strip, cells)) or len(cells) == len(names) == 1):
            continue
        if may_be_lower and _is_a_better_header(cells, header, wanted):
            raise ValueError(f"{place} could be data, or the header. Name the text's column with `source_columns`.")
        may_be_lower = False
        if wanted.repeated_headers == "skip" and _folded(cells) in titles:
            continue
        if wanted.repeated_headers != "keep" and cells[0].strip().casefold() in starts and _is_like(cells, header):
            _check_repeated(place, cells, header, wanted)
            names = _names([by_key[key] for key in _folded(cells)], wanted, name)
            continue
        named = enumerate(zip_longest(names, cells, fillvalue=""), 1)
        yield place, {key or unused_name(f"column_{n}", names): cell for n, (key, cell) in named if key or cell.strip()}


def _names(header: Cells, wanted: Wanted, name: str) -> list[str]:
    """A repeated name gets a number. This fails at once if the wanted columns are missing, however long the file."""
    header, names = list(map(str.strip, header)), list[str]()
    for cell in header:
        names.append(cell and unused_name(cell, names))
    if not wanted.header_is_optional:
        sources, target = wanted.choose(list(filter(None, names)), name)
        unsaid = {"source_columns": not wanted.sources and sources[0], "target_column": wanted.need_target and target}
        for argument, column in unsaid.items():
            if column and header.count(column) > 1 and column != wanted.target:
                raise ValueError(f"{name} has two columns {column!r}. Give `{argument}` {column!r} or '{column}_2'.")
    return names


def _folded(row: Cells) -> list[str]:
    return [cell.strip().casefold() for cell in row[: filled_width(row)]]


def _is_a_better_header(row: Cells, header: Cells, wanted: Wanted) -> bool:
    is_wider = wanted.evidence(row) > 0 and filled_width(row) > filled_width(header)
    return not has_number(row) and (is_wider or has_usual_pair(row))


def _is_like(row: Cells, header: Cells) -> bool:
    """Whether a row could head a second table, as in files that were joined."""
    keys, names = set(_folded(row)) - {""}, set(_folded(header)) - {""}
    if len(names) == 1:  # `Text` under `text` is a text.
        return "".join(row).strip() == "".join(header).strip()
    return len(keys & names) > 1 or (keys <= _USUAL_NAMES | names and has_usual_pair(keys))


def _check_repeated(place: str, row: Cells, header: Cells, wanted: Wanted) -> None:
    as_data = "If it is data, give `repeated_headers` keep."
    if sorted(_folded(row)) != sorted(_folded(header)):
        raise ValueError(f"{place} could head a second table. If so, give it the names of the first. {as_data}")
    if wanted.repeated_headers is None:
        raise ValueError(f"{place} repeats the header. If files were joined, give `repeated_headers` skip. {as_data}")
