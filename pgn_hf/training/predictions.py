"""A user's file of predictions, matched to the rows that they are for."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..data.columns import RESULT_COLUMNS, Wanted, column_key, listed
from ..data.reader import Rows, read_records
from ..data.store import store_records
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
    table, not_text = store_records(read_records(path, wanted, encoding), name, keep_fields=False)
    (column,), _ = wanted.choose(table.column_names, name)
    if column in not_text:
        raise ValueError(f"{not_text[column]}: {column!r} holds a list or bytes, not text. Give each row one string.")
    _check_count(len(table), name, inputs)
    _check_order(Rows(table, (column,), None, name), inputs)
    return [cell.strip() for cell in table[:][column]]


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


def _check_order(predictions: Rows, inputs: Rows) -> None:
    """A table that a verb wrote has its sources, which show whether it has been sorted since."""
    for column in set(inputs.source_columns) & set(predictions.table.column_names):
        for number, (its, wanted) in enumerate(zip(predictions.table[column], inputs.table[column], strict=True), 1):
            if its.split() != wanted.split():
                warnings.warn(
                    f"{predictions.name} and {inputs.name} differ in {column!r}, first in data row {number:,}. "
                    "Predictions are matched by position. Leave out `input` to score the table's own rows.",
                    stacklevel=2,
                )
                return
