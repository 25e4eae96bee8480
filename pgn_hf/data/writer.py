"""Writing results as they come, so that an interrupted run keeps what it had."""

import csv
import json
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol, TextIO

from .columns import unused_name
from .delimited import FORMULA
from .text import STANDARD_INPUT, FilePath

_UNWRITTEN_SUFFIXES = (".parquet", ".arrow", ".xls", ".xlsm", ".ods", ".docx", ".pdf", ".gz", ".zip")
_LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


class _Sheet(Protocol):
    def append(self, cells: list[str]) -> None: ...


class Results:
    """Takes one result at a time, in the input's order."""

    is_json = False

    def write(self, input_row: Mapping[str, object], source: str, added: Mapping[str, object]) -> None:
        """`input_row` has the input's own columns. `added` has the text first, and any further JSON values."""
        raise NotImplementedError


@contextmanager
def open_results(
    path: FilePath | None, *, as_json: bool = False, overwrite: bool = False, inputs: Iterable[FilePath | None] = ()
) -> Iterator[Results]:
    """Write to `path` in the format that its extension names. `None` and `-` are standard output.

    Enter this before loading a model: it checks that `path` can be written and is none of `inputs`.
    A run that fails before its first result leaves the place as it was.
    """
    if path is None or os.fspath(path) in ("-", "/dev/stdout"):
        with _lines(_Output(sys.stdout), as_json) as results:
            yield results
        return

    path = Path(path)
    suffix = path.suffix.lower()
    _check_place(path, overwrite, inputs)
    is_new = not path.exists()
    with ExitStack() as stack:
        try:
            # Appending proves that the file can be written, and destroys nothing yet.
            file = path.open("x" if is_new else "a", encoding="utf-8", errors="backslashreplace", newline="")
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}. Choose another --output.") from None
        if is_new:
            stack.callback(_remove_if_empty, path)
        output = _Output(stack.enter_context(file), replace=path.is_file() and not _is_stream(path))

        if suffix == ".xlsx":
            from .workbook_writer import open_sheet  # openpyxl is slow to import.

            file.close()
            yield _Table(stack.enter_context(open_sheet(path)))
        elif suffix in (".csv", ".tsv"):
            yield _Table(stack.enter_context(_delimited(output, "," if suffix == ".csv" else "\t")))
        else:
            yield stack.enter_context(_lines(output, as_json or suffix in (".json", ".jsonl", ".ndjson")))


def _check_place(path: Path, overwrite: bool, inputs: Iterable[FilePath | None]) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give --output a file name, such as {path / 'results.csv'}.")
    if path.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise ValueError(f"Cannot write {path.suffix} files. Give --output a .csv, .tsv, .xlsx, .jsonl or .txt file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.is_file() and not _is_stream(path):
        if any(other is not None and _same_file(path, other) for other in inputs):
            raise ValueError(f"{path} is the input file. Give --output another name.")
        if not overwrite and path.stat().st_size:
            raise FileExistsError(f"{path} exists. Give --output another name, or pass --overwrite.")


def _is_stream(path: Path) -> bool:
    """`/dev/fd/3` looks like a file when the shell has pointed it at one."""
    return path.as_posix().startswith(("/dev/std", "/dev/fd/"))


def _same_file(path: Path, other: FilePath) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if os.fspath(other) == STANDARD_INPUT else Path(other).stat()
    except OSError:
        return False
    return os.path.samestat(path.stat(), status)


def _remove_if_empty(path: Path) -> None:
    if path.is_file() and not path.stat().st_size:
        path.unlink()


class _Output:
    """Flushes each write. With `replace`, the first write clears what the file held."""

    def __init__(self, file: TextIO, replace: bool = False) -> None:
        self.file, self.replace = file, replace

    def write(self, text: str) -> None:
        if self.replace:
            self.file.truncate(0)
            self.replace = False
        self.file.write(text)
        self.file.flush()


class _Lines(Results):
    def __init__(self, output: _Output) -> None:
        self.output, self.joined = output, 0

    def write(self, input_row: Mapping[str, object], source: str, added: Mapping[str, object]) -> None:
        line, breaks = _LINE_BREAKS.subn(" ", _cell(next(iter(added.values()))))
        self.joined += breaks > 0
        self.output.write(line + "\n")


class _JsonLines(Results):
    is_json = True

    def __init__(self, output: _Output) -> None:
        self.output = output

    def write(self, input_row: Mapping[str, object], source: str, added: Mapping[str, object]) -> None:
        # Programs rely on our keys, so here it is the input's column that gives way.
        ours = {"source": source, **added}
        row = {
            unused_name(f"input_{column}", [*input_row, *ours]) if column in ours else column: value
            for column, value in input_row.items()
            if column != "source" or str(value).strip() != source.strip()
        } | ours
        line = json.dumps(row, ensure_ascii=False)
        try:
            line.encode(self.output.file.encoding or "utf-8")
        except UnicodeEncodeError:  # A GBK or cp1252 console still gets valid JSON.
            line = json.dumps(row)
        self.output.write(_LINE_BREAKS.sub(lambda breaks: json.dumps(breaks[0])[1:-1], line) + "\n")


@contextmanager
def _lines(output: _Output, as_json: bool) -> Iterator[Results]:
    lines = _Lines(output)
    try:
        yield _JsonLines(output) if as_json else lines
    finally:
        if lines.joined:
            warnings.warn(
                f"{lines.joined} output(s) had line breaks, which were written as spaces. --json keeps them.",
                stacklevel=2,
            )


class _Table(Results):
    """The input's columns, then ours. The first row sets the header."""

    def __init__(self, sheet: _Sheet) -> None:
        self.sheet = sheet
        self.keys: tuple[list[str], list[str]] | None = None

    def write(self, input_row: Mapping[str, object], source: str, added: Mapping[str, object]) -> None:
        input_row = input_row or {"source": source}
        if self.keys is None:
            self.keys = list(input_row), list(added)
            header = list(input_row)
            for key in added:
                header.append(unused_name(key, header))
            self.sheet.append(header)
        cells: list[str] = []
        for values, keys in zip((input_row, added), self.keys, strict=True):
            if late := values.keys() - keys:
                raise ValueError(f"The table has no column for {sorted(late)}, which its first row lacked.")
            cells += (_cell(values.get(key)) for key in keys)
        self.sheet.append(cells)


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class _Delimited:
    def __init__(self, output: _Output, separator: str) -> None:
        self.output, self.writer = output, csv.writer(output, delimiter=separator)
        self.started, self.guarded = False, 0

    def append(self, cells: list[str]) -> None:
        if not self.started:
            self.output.write("\ufeff")  # Without this mark, Excel takes UTF-8 for the system's code page.
            self.started = True
        safe = ["'" + cell if FORMULA.match(cell) else cell for cell in cells]
        self.guarded += sum(map(str.__ne__, safe, cells))
        self.writer.writerow(safe)


@contextmanager
def _delimited(output: _Output, separator: str) -> Iterator[_Sheet]:
    sheet = _Delimited(output, separator)
    try:
        yield sheet
    finally:
        if sheet.guarded:
            warnings.warn(
                f"{sheet.guarded} cell(s) that start with = + - or @ got an apostrophe in front, so that a spreadsheet "
                "does not run them as formulas. An .xlsx or .jsonl output needs none.",
                stacklevel=2,
            )
