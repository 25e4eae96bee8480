"""The layouts of `DataFrame.to_json` that make one object of a table. `pandas.read_json` would change its cells."""

from collections.abc import Iterable, Iterator
from typing import Any

from .columns import Wanted, unused_name

Cells = dict[str, object]


def table_rows(table: dict[str, Any], wanted: Wanted | None) -> Iterator[Cells] | None:
    """The rows of `table`, or None if it is one row itself, with nested fields.

    With no `wanted`, it could be a file of interface strings too, so only what can't be mistaken is a table.
    """
    data, columns = table.get("data"), table.get("columns")
    if table.keys() == {"schema", "data"} and _is_list_of(dict, data):  # orient="table"
        return iter(table["data"])
    if table.keys() <= {"columns", "index", "data"} and isinstance(columns, list) and _is_list_of(list, data):
        index = table.get("index", range(len(table["data"])))  # orient="split"
        if not isinstance(index, list | range) or len(index) != len(table["data"]):
            return None
        if any(len(cells) != len(columns) for cells in table["data"]) or len(set(map(str, columns))) < len(columns):
            return None
        return _indexed(index, (dict(zip(map(str, columns), cells, strict=True)) for cells in table["data"]))
    if not table or not _is_list_of(dict, list(table.values())):
        return None
    inner = list(dict.fromkeys(key for part in table.values() for key in part))
    if wanted is None:
        wanted = Wanted()
        if not (_only_counts(inner) and wanted.evidence(table)):
            return None
    if all(map(str.isdecimal, inner)) or wanted.evidence(table):  # orient="columns", the default
        return _indexed(inner, ({name: part[key] for name, part in table.items() if key in part} for key in inner))
    if all(map(str.isdecimal, table)) or wanted.evidence(inner):  # orient="index"
        return _indexed(table, table.values())
    return None


def _is_list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _indexed(index: Iterable[object], rows: Iterable[Cells]) -> Iterator[Cells]:
    """An index that does more than count the rows becomes a column."""
    labels = list(index)
    only_counts = _only_counts(labels)
    for label, row in zip(labels, rows, strict=True):
        yield row if only_counts else {unused_name("index", list(row)): label} | row


def _only_counts(labels: Iterable[object]) -> bool:
    return all(str(label) == str(number) for number, label in enumerate(labels))
