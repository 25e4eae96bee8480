"""The one reader behind every command: a user's file, or a Hub data set, as a `datasets.Dataset` of text."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
from datasets import Dataset

from ..text.messages import turns_of
from .arrow_rows import batches_of, in_batches, on_disk, read_dataset, read_parquet
from .columns import MESSAGES, Record, Wanted
from .delimited import read_delimited
from .fields import DECODER, FIELDS, Row, as_text
from .json_rows import read_json
from .plain import read_plain
from .text import FilePath, display_name, read_lines, read_pieces

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers", ".doc", ".docx", ".pdf", ".arrow", ".zip", ".gz", ".bz2", ".xz", ".zst")
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Rows:
    """An input's rows. `table` has the input's own columns, every cell a string; `name` is for messages."""

    table: Dataset
    source_columns: tuple[str, ...]
    target_column: str | None
    name: str
    fields: Dataset | None = None

    def __iter__(self) -> Iterator[Mapping[str, object]]:
        """The rows of `table`. If they were read with `keep_fields`, a JSON output gives them back as they were."""
        if self.fields is None:
            return iter(self.table)
        return map(Row, self.table, map(DECODER.decode, self.fields[FIELDS]))

    def pairs(self) -> Dataset:
        """The same rows as `source` and, if there is one, `target`, without the white space around them.

        Rows of messages also have a `history`, as `pair_of` gives it.
        """
        return self._pairs

    @cached_property
    def _pairs(self) -> Dataset:
        if self.source_columns == (self.target_column,) == (MESSAGES,):
            rows = (pair_of(row[MESSAGES], f"{self.name}, data row {at:,}") for at, row in enumerate(self.table, 1))
            return on_disk(in_batches(rows), self.name)
        sides = {"source": self.source_columns} | ({"target": (self.target_column,)} if self.target_column else {})
        pairs = ({side: _joined(batch, columns) for side, columns in sides.items()} for batch in batches_of(self.table))
        return on_disk(map(pa.table, pairs), self.name)


def pair_of(messages: object, name: str) -> dict[str, str]:
    """A conversation's last two messages, and as `history` the turns before them in JSON. It may be JSON itself."""
    with suppress(ValueError, RecursionError):
        messages = json.loads(messages) if isinstance(messages, str) else messages
    *history, (_, source), (_, target) = turns_of(messages, name, "user", "assistant")
    return {"source": source.strip(), "target": target.strip(), "history": json.dumps(history)}


def read_rows(
    path: FilePath | None = None,
    *,
    dataset: str | None = None,
    dataset_config: str | None = None,
    split: str | None = None,
    target_path: FilePath | None = None,
    source_columns: Sequence[str] = (),
    target_column: str | None = None,
    need_target: bool = False,
    may_be_plain: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    repeated_headers: str | None = None,
    pad_rows: bool = False,
    keep_fields: bool = False,
    kind: Callable[..., Wanted] = Wanted,
) -> Rows:
    """Read `path` (`-` is standard input), the line-aligned `path` and `target_path`, or a Hub `dataset`.

    Rows with an empty side are kept. Bad or ambiguous input raises `ValueError` or `OSError`.
    """
    sources = (source_columns,) if isinstance(source_columns, str) else tuple(source_columns)
    wanted = kind(sources, target_column, need_target, sheet, repeated_headers, pad_rows, may_be_plain)
    if path is not None and dataset is None:
        if dataset_config is not None or split is not None:
            raise ValueError(f"`dataset_config` and `split` go with `dataset`, not with the file {path}.")
        name = display_name(path)
        records = _read_aligned(path, target_path, encoding) if target_path else read_records(path, wanted, encoding)
    elif dataset is not None and path is None and target_path is None:
        name, records = read_dataset(dataset, dataset_config, split)
    else:
        raise ValueError("Give either a file or `dataset`.")
    return rows_of(records, wanted, name, keep_fields=keep_fields)


def rows_of(records: Iterator[Record], wanted: Wanted, name: str, *, keep_fields: bool = False) -> Rows:
    """Store the records, and find the wanted columns among theirs."""
    not_text: dict[str, str] = {}
    table = on_disk(in_batches(as_text(records, not_text, keep_fields)), name)
    fields, table = (table.select_columns(FIELDS), table.remove_columns(FIELDS)) if keep_fields else (None, table)
    sources, target = wanted.choose(table.column_names, name)
    if target in not_text and not wanted.uses_target:
        target = None
    for column in (*sources, target):
        if column in not_text and not sources == (target,) == (MESSAGES,):
            argument = "source_columns" if column in sources else "target_column"
            raise ValueError(f"{not_text[column]} Or name another column with `{argument}`.")
    sample = {column: cells for column, cells in table[:_SAMPLE_ROWS].items() if column not in not_text}
    wanted.check_source(sample, sources[0], target, name)
    return Rows(table, sources, target, name, fields)


def read_records(path: FilePath, wanted: Wanted, encoding: str | None) -> Iterator[Record]:
    suffix, name = Path(path).suffix.lower(), display_name(path)
    if suffix in UNREAD_SUFFIXES:
        raise ValueError(f"{name}: cannot read {suffix} files. Unpack it, or save it as .xlsx, .csv, .jsonl or .txt.")
    if suffix in (".csv", ".tsv") or (wanted.header_is_optional and suffix not in TABLE_SUFFIXES):
        return read_delimited(read_lines(path, encoding), "," if suffix == ".csv" else "\t", wanted, name)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(read_pieces(path, encoding), wanted, name, may_be_wrapped=suffix == ".json")
    if suffix == ".parquet":
        return read_parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        from .workbook import read_workbook  # openpyxl is slow to import.

        return read_workbook(path, wanted)
    return read_plain(read_lines(path, encoding), wanted, name)


def _joined(batch: pa.Table, columns: Sequence[str]) -> list[str]:
    rows = zip(*(batch[column].to_pylist() for column in columns), strict=True)
    return [" ".join(filter(None, map(str.strip, cells))) for cells in rows]


def _read_aligned(path: FilePath, target_path: FilePath, encoding: str | None) -> Iterator[Record]:
    for file in (path, target_path):
        if Path(file).suffix.lower() in TABLE_SUFFIXES + UNREAD_SUFFIXES:
            raise ValueError(f"{file} is not plain text. A separate file of targets needs two line-aligned text files.")
    name = display_name(path)
    sources = targets = 0
    unmatched = False
    for source, target in zip_longest(read_lines(path, encoding), read_lines(target_path, encoding)):
        sources, targets = sources + (source is not None), targets + (target is not None)
        if source is not None and target is not None:
            yield f"{name}, line {sources}", {"source": source, "target": target}
        elif (source or target or "").strip():  # Blank lines at the end of one file shift nothing.
            unmatched = True
    if unmatched:
        raise ValueError(
            f"{name} has {sources:,} lines and {display_name(target_path)} has {targets:,}. "
            "Each source needs its target on the same line."
        )
