"""CSV and TSV files, as spreadsheets and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

from .columns import Record, Wanted, is_an_output
from .headers import HEADER_SEARCH_ROWS, Placed, filled_width, find_header, under_header
from .text import MAX_ROW_CHARACTERS, too_long

SEPARATORS = ",\t;|"
DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[\s,;]*', re.IGNORECASE)
# What a spreadsheet would run as a formula: not a plain signed number. The writer puts an apostrophe in front, and
# does so too where there are apostrophes already, so that taking one off always gives the text back.
FORMULA = re.compile(r"(?![+-]\d+(?:\.\d+)?\Z)'*\s*[=+\-@]")


def read_delimited(lines: Iterator[str], separator: str, wanted: Wanted, name: str) -> Iterator[Record]:
    """`separator` is the one that the file's name suggests. Another is used where it gives a better header."""
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    candidates = separator + SEPARATORS
    if declared := DECLARED_SEPARATOR.fullmatch("".join(head[:1])):
        candidates, head[0] = declared[1], ""

    heads = {candidate: parse_head(head, candidate) for candidate in candidates}
    found = {candidate: find_header([cells for _, cells in rows], wanted) for candidate, rows in heads.items()}
    separator = max(found, key=lambda candidate: found[candidate].rank())
    top = heads[separator][: found[separator].row + 1]
    if not top:
        return
    end, header = top[-1]

    body: Iterator[tuple[int, str]] = enumerate(chain(head[end:], lines), end + 1)
    if declared:  # Joined files each have this line.
        body = (line for line in body if line[1] != declared[0])
    is_ours = is_an_output(header)
    rows = _rows(body, separator, len(header), name, trust_quotes=is_ours or head[end - 1].endswith('"'))
    rows = _as_wide_as([cells for _, cells in top], rows, wanted, separator)
    if is_ours or "notes" in header:  # The other columns of extraction are named by the user.
        rows = ((place, [_without_guard(cell) for cell in cells]) for place, cells in rows)
    above = ((f"{name}, line {number}", cells) for number, cells in top)
    yield from under_header(chain(above, rows), found[separator], wanted, name)


def _as_wide_as(top: list[list[str]], rows: Placed, wanted: Wanted, separator: str) -> Placed:
    """`top` has the titles, which joined files repeat, and then the header."""
    width = len(top[-1])
    least = 0 if wanted.pad_rows else filled_width(top[-1])
    for place, cells in rows:
        is_short = len(cells) < least and any(map(str.strip, cells))
        if (is_short or any(map(str.strip, cells[width:]))) and not (wanted.repeated_headers and cells in top):
            fix = "a line break, or give `pad_rows` to read the rest as empty" if is_short else repr(separator)
            raise ValueError(
                f"{place}: the row has {len(cells)} cell(s) and the header {width}. "
                f"Put double quotes around a cell that holds {fix}."
            )
        yield place, cells


def _without_guard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def parse_head(head: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the number of its last line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    reader = csv.reader((line[:10_000] + "\n" for line in head), delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader]


def _rows(lines: Iterator[tuple[int, str]], separator: str, width: int, name: str, *, trust_quotes: bool) -> Placed:
    put_back: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> str | None:
        line = put_back.popleft() if put_back else next(lines, None)
        if line is None:
            return None
        taken.append(line)
        return line[1] + "\n"

    while (first := take()) is not None:
        place = f"{name}, line {taken[0][0]}"
        cells = first[:-1].split(separator)
        if '"' in first:
            following = chain([first], iter(take, None))
            try:
                quoted = next(csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                if separator != "\t":
                    raise _broken_quotes(place, error) from None
                quoted = None
            if quoted and (separator != "\t" or trust_quotes or _quotes_are_syntax(quoted, taken, width)):
                cells = quoted
            else:
                put_back.extendleft(reversed(taken[1:]))
        taken.clear()
        if first.strip():
            yield place, cells


def _quotes_are_syntax(cells: list[str], lines: list[tuple[int, str]], width: int) -> bool:
    """Spreadsheets quote a TSV's cells as they do a CSV's, but scripts mostly write quotes as ordinary characters."""
    if any(line.count("\t") + 1 != width for _, line in lines if line.strip()):
        return True
    if width == 1 and len(lines) > 1:
        return True
    if len(lines) > 1 or len(cells) != width:
        return False
    # No writer quotes a cell without need, unless it quotes the header too.
    changed = [cell for cell, raw in zip(cells, lines[0][1].split("\t"), strict=True) if raw.lstrip().startswith('"')]
    return all(not cell or '"' in cell or "," in cell for cell in changed)


def _broken_quotes(place: str, error: csv.Error) -> ValueError:
    if "field limit" in str(error):
        return ValueError(f"{too_long(place)} Or is a closing quote missing?")
    return ValueError(
        f'{place}: a cell starts with a double quote and does not end with one. Inside a quoted cell, write " as "".'
    )
