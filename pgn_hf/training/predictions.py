"""A user's file of predictions, matched to the rows that they are for."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from datasets import Dataset

from ..data.columns import RESULT_COLUMNS, Wanted, column_key, listed
from ..data.reader import Rows, read_records, rows_of
from ..data.text import FilePath, display_name, read_lines


@dataclass(frozen=True)
class _Predictions(Wanted):
    """`sources` has the names that the column of predictions may have."""

    def evidence(self, cells: Iterable[str]) -> int:
        return 2 * bool(self._found(cells))

    def choose(self, columns: Sequence[str], name: str) -> tuple[tuple[str, ...], None]:
        found = [column for column in columns if (column,) == self.sources] or self._found(columns)
        if not found:
            raise ValueError(
                f"{name} has no column {' or '.join(map(repr, self.sources))}. "
                f"Its columns are {listed(columns)}. Give one to `prediction_column`."
            )
        if len(self.sources) > 1:  # A verb that finds its column's name taken adds a number.
            found += [column for column in columns if column == f"{found[0]}_2"]
        if len(found) > 1:
            raise ValueError(f"{name} has both {found[0]} and {found[1]}. Name one with `prediction_column`.")
        return (found[0],), None

    def _found(self, columns: Iterable[str]) -> list[str]:
        keys = set(map(column_key, self.sources))
        return [column for column in columns if column_key(column) in keys]


def read_table(path: FilePath, column: str | None, inputs: Rows, encoding: str | None) -> list[str]:
    """With no `column`, take the one that a verb wrote. A target may have such a name too, and is never taken."""
    usual = tuple(name for name in RESULT_COLUMNS if name not in (*inputs.source_columns, inputs.target_column))
    renamed = tuple(f"{name}_2" for name in RESULT_COLUMNS if name not in usual)
    wanted, name = _Predictions((*usual, *renamed) if column is None else (column,)), display_name(path)
    rows = rows_of(read_records(path, wanted, encoding), wanted, name)
    table, (column,) = rows.table, rows.source_columns
    _check_count(len(table), name, inputs)
    _check_rows({other: _cells(table, other) for other in table.column_names if other != column}, name, inputs)
    return [cell.strip() for cell in table[column][:]]


def read_plain(path: FilePath, inputs: Rows, encoding: str | None) -> list[str]:
    predictions = list(read_lines(path, encoding))
    while len(predictions) > len(inputs.table) and not predictions[-1].strip():
        predictions.pop()
    _check_count(len(predictions), display_name(path), inputs)
    return predictions


def _check_count(count: int, name: str, inputs: Rows) -> None:
    if count != len(inputs.table):
        raise ValueError(
            f"{name} has {count:,} predictions and {inputs.name} has {len(inputs.table):,} rows. "
            "Give one for each row, in order, even if it is empty."
        )


def _check_rows(theirs: dict[str, list[str]], name: str, inputs: Rows) -> None:
    """The other columns of a table show which rows it is for: their sources or, failing those, an id or a target."""
    ours = {column: _cells(inputs.table, column) for column in inputs.table.column_names}
    namesakes = [(mine, its) for mine in ours for its in theirs if column_key(mine) == column_key(its)]
    twins = [(mine, its) for mine, its in namesakes if mine in inputs.source_columns]
    if not twins and len(inputs.source_columns) == 1:
        # A command calls the lines of a plain text `source`, and a user may have renamed a column.
        (mine,) = inputs.source_columns
        sources = set(ours[mine])
        twins = [(mine, its) for its in theirs if its == "source" or 2 * len(sources & set(theirs[its])) > len(sources)]
    for mine, its in twins or namesakes:
        for number, (wanted, found) in enumerate(zip(ours[mine], theirs[its], strict=True), 1):
            if wanted != found:
                raise ValueError(
                    f"{name} is not for the rows of {inputs.name}: in data row {number:,}, its {its!r} is "
                    f"{found[:60]!r}, and not {wanted[:60]!r}. Give both the same rows in the same order, "
                    "or leave out `input` to score the table's own rows."
                )


def _cells(table: Dataset, column: str) -> list[str]:
    return [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in table[column][:]]
