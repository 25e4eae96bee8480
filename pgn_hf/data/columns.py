"""Which columns hold the source and the target, and which row of a sheet names them."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

USUAL_PAIRS = (
    ("source", "target"),
    ("text", "summary"),
    ("article", "highlights"),
    ("content", "title"),
    ("正文", "摘要"),
    ("document", "summary"),
    ("dialogue", "summary"),
    ("input", "output"),
    ("src", "tgt"),
    ("原文", "摘要"),
    ("内容", "标题"),
)
HEADER_SEARCH_ROWS = 30
ARGUMENTS = {"source": "`source_columns`", "target": "`target_column`"}

# Where a row is ("train.csv, line 7"), and its values by column.
Record = tuple[str, dict[str, object]]


@dataclass(frozen=True)
class Wanted:
    """What the user said about columns. What is left unsaid is found by its usual name."""

    sources: tuple[str, ...] = ()
    target: str | None = None
    need_target: bool = False

    def choose(self, columns: Sequence[str], name: str) -> tuple[tuple[str, ...], str | None]:
        """Return the source columns and the target column, spelled as in `columns`."""
        sources = tuple(_named(source, "source", columns, name) for source in self.sources)
        target = None if self.target is None else _named(self.target, "target", columns, name)
        free = [column for column in columns if column not in (*sources, target)]

        # A whole pair goes first: beside `text` and `summary`, a column `source` names a newspaper.
        source_keys = set(map(_key, sources or free))
        target_keys = set(map(_key, free if target is None else [target]))
        whole = [pair for pair in USUAL_PAIRS if pair[0] in source_keys and pair[1] in target_keys]
        usual_sources, usual_targets = zip(*whole[:1] or USUAL_PAIRS, strict=True)

        if not sources:
            sources = (_only([column for column in free if _key(column) in usual_sources], "source", columns, name),)
        if target is None:
            found = [column for column in free if _key(column) in usual_targets]
            if self.need_target or len(found) == 1:
                target = _only(found, "target", columns, name)
        return sources, target

    def evidence(self, cells: Iterable[str]) -> int:
        """How much a row looks like the header: 0, 1 for a usual source name, 2 for a pair or the user's own names."""
        keys = set(map(_key, cells))
        if self.sources:
            return 2 * keys.issuperset(map(_key, self.sources))
        if keys.isdisjoint(source for source, _ in USUAL_PAIRS):
            return 0
        targets = [target for _, target in USUAL_PAIRS] if self.target is None else [_key(self.target)]
        return 1 if keys.isdisjoint(targets) else 2


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """Return a score, to compare separators or sheets by, and the index of the header among a table's first rows."""
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    found = []
    for index, row in enumerate(rows):
        evidence = wanted.evidence(row)
        # One cell that says `text`, in a row like those above it, is data under a header that we don't know.
        stands_out = widths[index] > max(widths[:index], default=0) or widths[index - 1] == 0
        if evidence == 2 or (evidence and stands_out):
            found.append(((evidence, widths[index]), index))
    if found:
        return max(found, key=lambda candidate: candidate[0])
    # The caller will list this row's cells in an error, so take the first that is as wide as most.
    filled = [width for width in widths if width]
    usual = max(filled, key=filled.count, default=0)
    return (0, usual), next((index for index, width in enumerate(widths) if width >= usual), 0)


def under_header(
    above: Sequence[Sequence[str]],
    header: Sequence[str],
    rows: Iterable[tuple[str, list[str]]],
    wanted: Wanted,
    name: str,
) -> Iterator[Record]:
    """Name each row's cells. Empty rows are left out, and so are columns with neither a name nor a value."""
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

    for place, cells in rows:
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


def unused_name(name: str, taken: Sequence[str]) -> str:
    """`name`, or else `name_2`, `name_3` and so on."""
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _key(column: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", column).casefold())


def _named(column: str, side: str, columns: Sequence[str], name: str) -> str:
    found = [column] if column in columns else [other for other in columns if _key(other) == _key(column)]
    if len(found) != 1:
        raise ValueError(
            f"{name} has no column {column!r}. Its columns are {_listed(columns)}. Give one to {ARGUMENTS[side]}."
        )
    return found[0]


def _only(found: Sequence[str], side: str, columns: Sequence[str], name: str) -> str:
    if len(found) != 1:
        problem = f"any of {_listed(found)} could be the {side}" if found else f"found no {side} column"
        raise ValueError(f"{name}: {problem}. Its columns are {_listed(columns)}. Name one with {ARGUMENTS[side]}.")
    return found[0]


def _listed(columns: Sequence[str]) -> str:
    shown = ", ".join(repr(column if len(column) <= 60 else column[:60] + "…") for column in columns[:30])
    return shown + (f" and {len(columns) - 30} more" if len(columns) > 30 else "")
