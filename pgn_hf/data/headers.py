"""Which row of a sheet names its columns. A cell of data may well say `article` or `title`."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from .columns import USUAL_PAIRS, Record, Wanted, column_key, has_usual_pair, unused_name

HEADER_SEARCH_ROWS = 30
_USUAL_NAMES = set(chain(*USUAL_PAIRS))
_NUMBER = re.compile(r"[\s\d.,:/+-]*\d\s*")

Cells = Sequence[str]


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
    widths = list(map(_width, rows))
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
    # With none, the caller will list a row's cells in an error, so take the first that is as wide as most.
    filled = [width for width in widths if width]
    usual = max(filled, key=filled.count, default=0)
    return found or Header(0, next((index for index, width in enumerate(widths) if width >= usual), 0), usual)


def has_number(row: Cells) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _width(row: Cells) -> int:
    """Up to the last filled cell: pandas leaves the first of its header empty."""
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def _follows_a_gap(rows: Sequence[Cells], index: int) -> bool:
    """An empty row is above it and none below: some files have one after every row."""
    return not _width(rows[index - 1]) and any(map(_width, rows[index + 1 : index + 2]))


def _starts_a_table(rows: Sequence[Cells], index: int, wanted: Wanted) -> bool:
    """A usual name in a row like those above it is data, under a header that we don't know."""
    row, above = rows[index], list(map(_width, rows[:index]))
    if _width(row) > max(above, default=0):
        return True
    is_named = wanted.evidence(row) == 2 and (bool(wanted.sources) or wanted.target is not None)
    return not has_number(row) and (_follows_a_gap(rows, index) or is_named or has_usual_pair(row))


def _is_a_title(rows: Sequence[Cells], earlier: Header, later: Header, wanted: Wanted) -> bool:
    """Whether `earlier` can't head the table of which `later` is a row."""
    if wanted.target is not None and later.evidence > earlier.evidence:
        return True
    if later.width > max(map(_width, rows[: later.row])):  # The table is wider than all above it.
        below = next(filter(None, map(_width, rows[later.row + 1 :])), 0)
        has_only_names = later.evidence == 2 and not _has_a_phrase(rows[later.row][: earlier.width])
        return below > earlier.width and (has_only_names or _follows_a_gap(rows, later.row))
    # `Source,a newspaper` just above `source,target`.
    names, repeated = ({column_key(cell) for cell in rows[each.row]} - {""} for each in (later, earlier))
    is_next = not any(map(_width, rows[earlier.row + 1 : later.row]))
    repeats_a_name = later.evidence > earlier.evidence and names <= _USUAL_NAMES and bool(names & repeated)
    return is_next and repeats_a_name and _has_a_phrase(rows[earlier.row])


def _has_a_phrase(row: Cells) -> bool:
    return any(len(cell.split()) > 1 for cell in row)


def under_header(
    above: Sequence[Cells],
    header: Cells,
    rows: Iterable[tuple[str, list[str]]],
    wanted: Wanted,
    name: str,
) -> Iterator[Record]:
    """Name each row's cells. Empty rows are left out, and so are columns with neither a name nor a value."""
    if wanted.has_no_header:
        for place, cells in chain(((f"{name}, at the top", list(row)) for row in (*above, header)), rows):
            if _width(cells):
                yield place, {f"column_{number}": cell for number, cell in enumerate(cells, 1)}
        return
    names: list[str] = []
    for cell in map(str.strip, header):
        names.append(unused_name(cell, names) if cell else "")
        if names[-1] != cell:
            warnings.warn(f"{name} has two columns {cell!r}. The later one is read as {names[-1]!r}.", stacklevel=2)
    if not any(names):
        return
    wanted.choose([column for column in names if column], name)
    if skipped := sum(any(map(str.strip, row)) for row in above):
        warnings.warn(f"{name}: skipped {skipped} row(s) above the header.", stacklevel=2)

    is_first = True
    for place, cells in _without_later_headers(above, header, rows):
        if is_first and _width(cells):
            is_first = False
            _warn_if_it_may_be_the_header(place, cells, header, wanted)
        # A table of one column spells an empty cell as `""`, which is not a blank line.
        if any(map(str.strip, cells)) or len(cells) == len(names) == 1:
            names += [""] * (len(cells) - len(names))
            cells += [""] * (len(names) - len(cells))
            yield (
                place,
                {
                    column or unused_name(f"column_{number}", names): cell
                    for number, (column, cell) in enumerate(zip(names, cells, strict=True), 1)
                    if column or cell.strip()
                },
            )


def _without_later_headers(
    above: Sequence[Cells], header: Cells, rows: Iterable[tuple[str, list[str]]]
) -> Iterator[tuple[str, list[str]]]:
    """Joined files each bring a title and a header, whose columns may be in another order."""
    names, titles = _folded(header), [_folded(row) for row in above if _width(row)]
    starts = {*names, *_USUAL_NAMES, *(title[0] for title in titles)}
    order: list[int] = []
    skipped, first, has_rows = 0, "", False
    for place, cells in rows:
        if cells and cells[0].strip().casefold() in starts and (row := _folded(cells)):
            # In a single column, `Text` under `text` is likelier a text.
            is_header = sorted(row) == sorted(names) and (len(row) > 1 or cells[0] == header[0])
            if is_header or row in titles:
                if is_header:
                    order = [] if row == names else _positions(names, row)
                skipped, first = skipped + 1, first or place
                continue
            shares_names = len(set(row).intersection(names) - {""}) > 1
            if has_rows and (shares_names or (_USUAL_NAMES.union(names).issuperset(row) and has_usual_pair(row))):
                message = f"{place} is read as data. If it heads a second table, give it the names of the first."
                warnings.warn(message, stacklevel=2)
        if order:
            cells += [""] * (len(order) - len(cells))
            cells[: len(order)] = [cells[position] for position in order]
        has_rows = has_rows or bool(_width(cells))
        yield place, cells
    if skipped:
        warnings.warn(f"Skipped {skipped:,} row(s) that repeat the header or title (first: {first}).", stacklevel=2)


def _folded(row: Cells) -> list[str]:
    return [cell.strip().casefold() for cell in row[: _width(row)]]


def _positions(names: Cells, row: Cells) -> list[int]:
    """Where `row` has each of `names`. Those that are alike keep their order."""
    here, there = (sorted(range(len(cells)), key=cells.__getitem__) for cells in (names, row))
    return [position for _, position in sorted(zip(here, there, strict=True))]


def _warn_if_it_may_be_the_header(place: str, row: Cells, header: Cells, wanted: Wanted) -> None:
    is_wider = wanted.evidence(row) > 0 and _width(row) > _width(header)
    if wanted.evidence(header) < 2 and not has_number(row) and (is_wider or has_usual_pair(row)):
        warnings.warn(
            f"{place} is read as data, under the header above it. If it is the header itself, delete the rows above.",
            stacklevel=3,
        )
