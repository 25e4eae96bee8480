"""Texts with their records: an object, JSON in a cell, or a column for each field, as `extract` writes them."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..records.labels import find_labels
from ..records.schema import Field, Schema
from .arrow_rows import in_batches, on_disk
from .columns import Wanted, column_key, listed, unused_name
from .fields import DECODER, fields_of, flat, to_json
from .reader import Rows, read_rows
from .text import FilePath

_PLAIN = ""
"""The group of the columns that have their fields' own names. Any other is named by its prefix, such as `record`."""
_GROUP = re.compile(r"(?i)(?:input_record|record(?:_\d+)?)(?=\.|$)")
_WRITTEN = ("notes", "notes_2", "spans", "scores")


def read_labelled(path: FilePath | None, schema: Schema, **reader: Any) -> Rows:
    """`reader` goes to `read_rows`. In the result's `pairs()`, the `target` is a record as JSON."""
    table = LabelledTable(path, schema, **reader)
    return table.rows(table.groups[-1])


def columns_for(schema: Schema, taken: Sequence[str]) -> dict[str, Field]:
    """Where to write records beside the columns `taken`, so that they are read back as the newest group.

    If one name is taken, all get a prefix: a reader could not tell our `address_2` from a user's.
    """
    named = list(_named(schema.root))
    if twice := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise ValueError(f"Two of the schema's fields would be the column {twice[0]!r}. Rename one, or write JSON.")
    groups = [int(found[0].lower().partition("record_")[2] or 1) for found in map(_GROUP.match, taken) if found]
    clashes = {column_key(name) for name, _ in named} & set(map(column_key, taken))
    prefix = f"record_{max(groups) + 1}." if groups else "record." if clashes else ""
    return {prefix + name: field for name, field in named if field.is_list or not field.fields}


class LabelledTable:
    """It may have several `groups` of records, oldest first: `extract` keeps an input's labels beside its own."""

    def __init__(self, path: FilePath | None, schema: Schema, target_column: str | None = None, **reader: Any) -> None:
        if reader.get("target_path"):
            raise ValueError("Records go in one table with their texts. Leave out the file of targets.")
        self.schema, self.fields = schema, dict(_named(schema.root))
        wanted = partial(_WithLabels, names=tuple(self.fields), group=target_column)
        self.input = read_rows(path, **reader, keep_fields=True, kind=wanted)
        self.columns = [name for name in self.input.table.column_names if name not in self.input.source_columns]
        self.groups = wanted().groups(self.columns)
        if not self.groups:
            names = listed([target_column] if target_column else ["record", *self.fields])
            raise ValueError(
                f"{self.input.name} has no records: its columns are {listed(self.input.table.column_names)}. "
                f"Name a column {names}, or give one to `target_column`."
            )

    def labels(self) -> Rows:
        """The records to learn from or to score against, which must not be a model's own by mistake."""
        if len(self.groups) > 1 and "notes" in self.columns:
            plain = next(iter(_WithLabels(names=tuple(self.fields)).plain(self.columns)), "")
            raise ValueError(
                f"{self.input.name} has its own records beside those that `extract` wrote. "
                f"Give `target_column` one of {listed([group or plain for group in self.groups])}."
            )
        return self.rows(self.groups[-1])

    def rows(self, group: str) -> Rows:
        """The source columns, and one with the group's records."""
        sources, name = self.input.source_columns, self.input.name
        if group not in (*self.groups, *_WithLabels(group=group).groups(self.columns)):
            raise ValueError(f"{name} has no records under {group!r}. Its columns are {listed(self.columns)}.")
        columns, target = self._columns(group), unused_name(group or "record", sources)

        def rows() -> Iterator[dict[str, str]]:
            for number, row in enumerate(self.input, 1):
                try:
                    record = _record(dict(flat(fields_of(row))), group, columns)
                    find_labels(self.schema, "", record)
                except ValueError as error:
                    raise ValueError(f"{name}, data row {number:,}: {error}") from None
                yield {source: str(row[source]) for source in sources} | {target: to_json(record)}

        return Rows(on_disk(in_batches(rows()), name), sources, target, name)

    def _columns(self, group: str) -> dict[str, Field]:
        """Those that each hold one field, an object's before its members'."""
        exact = {f"{group}.{name}" if group else name: field for name, field in self.fields.items()}
        alike = {column_key(name): field for name, field in exact.items() if name not in self.columns}
        found = {name: field for name in self.columns if (field := exact.get(name) or alike.get(column_key(name)))}
        paths = {field.path for field in found.values()}
        lacking = [
            ".".join(leaf.path)
            for leaf in self.schema.root.leaves()
            if not any(leaf.path[: len(path)] == path for path in paths)
        ]
        if lacking and group == _PLAIN:
            warnings.warn(f"{self.input.name} has no column {listed(lacking)}, so no row has a value.", stacklevel=2)
        return dict(sorted(found.items(), key=lambda pair: len(pair[1].path)))


@dataclass(frozen=True)
class _WithLabels(Wanted):
    """`names` are the fields' dotted paths, and `group` is the one that the user named."""

    names: tuple[str, ...] = ()
    group: str | None = None

    def groups(self, columns: Sequence[str]) -> list[str]:
        if self.group is not None and self.plain([self.group]) and not _GROUP.match(self.group):
            return [_PLAIN] * bool(self.plain(columns))  # One field's column stands for all.
        if self.group is not None:
            heads = (head for column in columns for head in (column, column.partition(".")[0]))
            return [head for head in heads if column_key(head) == column_key(self.group)][:1]
        plain = self.plain(columns)
        prefixes = {found[0] for column in columns if column not in plain and (found := _GROUP.match(column))}
        in_order = sorted(prefixes, key=lambda prefix: (not prefix.startswith("input"), len(prefix), prefix))
        return [_PLAIN] * bool(plain) + in_order

    def choose(self, columns: Sequence[str], name: str) -> tuple[tuple[str, ...], None]:
        skipped = self.plain(columns) if self.groups(columns) == [_PLAIN] else []
        free = [column for column in columns if self.sources or column not in skipped]
        # `extract` writes what it read as `source`, beside the input's own column or a document's path.
        if not self.sources and "source" in free and "notes" in columns:
            return ("source",), None
        if not free:
            raise ValueError(f"{name} has only the fields {listed(columns)}. Add a column `source`, with their texts.")
        return super().choose(free, name)[0], None

    def evidence(self, cells: Iterable[str]) -> int:
        cells = [cell.strip() for cell in cells]
        has_source = super().evidence(cells) or "context" in map(column_key, cells)
        return 2 if has_source and self.groups(cells) else super().evidence(cells)

    def check_source(self, sample: dict[str, list[str]], source: str, target: str | None, name: str) -> None:
        labels = {*self.plain(list(sample)), *filter(_GROUP.match, sample)}
        labels |= {column for column in sample if column.partition(".")[0] in (self.group, *_WRITTEN)}
        labels |= {"document"} if "notes" in sample else set()
        super().check_source({key: sample[key] for key in sample.keys() - labels | {source}}, source, None, name)

    def plain(self, columns: Sequence[str]) -> list[str]:
        keys = set(map(column_key, self.names))
        return [column for column in columns if column_key(column) in keys]


def _named(parent: Field) -> Iterator[tuple[str, Field]]:
    """The fields that a column can hold: all but those inside a list."""
    for field in parent.fields:
        yield ".".join(field.path), field
        yield from () if field.is_list else _named(field)


def _record(cells: Mapping[str, Any], group: str, columns: Mapping[str, Field]) -> Any:
    if group != _PLAIN and not _is_blank(cells.get(group)):
        return _without_nan(_parsed(cells[group], group))
    record: dict[str, Any] = {}
    for column, field in columns.items():
        if _is_blank(cell := cells.get(column)):
            continue
        is_json = field.fields or (field.is_list and str(cell).lstrip().startswith("["))
        parent: Any = record
        for name in field.path[:-1]:
            parent = parent.setdefault(name, {}) if isinstance(parent, dict) else None
        if isinstance(parent, dict):  # Any other is refused with the record's shape.
            parent[field.name] = _parsed(cell, column) if is_json else cell
    return record


def _is_blank(cell: object) -> bool:
    """pandas writes a missing value as NaN."""
    return cell is None or (isinstance(cell, float) and math.isnan(cell)) or not str(cell).strip()


def _without_nan(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    return {name: None if _is_blank(value) else _without_nan(value) for name, value in record.items()}


def _parsed(cell: object, column: str) -> Any:
    try:
        return DECODER.decode(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        raise ValueError(f"{column!r} is {cell!r:.60}, which is not JSON. Write it with `json.dumps`.") from None
