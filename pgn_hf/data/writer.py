"""Writing results as they come, so that an interrupted run keeps what it had."""

import csv
import json
import os
import re
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from .columns import unused_name
from .delimited import FORMULA
from .fields import fields_of, to_json
from .text import STANDARD_INPUT, FilePath

_UNWRITTEN_SUFFIXES = (".parquet", ".arrow", ".xls", ".xlsm", ".ods", ".docx", ".pdf", ".gz", ".zip")
_LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_NOT_ASCII = re.compile("[^\x00-\x7f]+")

Values = Mapping[str, object]
Append = Callable[[list[str]], None]


class Results(NamedTuple):
    """`write(input_row, source, added)` takes one result at a time, in the input's order.

    `input_row` has the input's own columns. `added` has the text first, and any further JSON values.
    """

    write: Callable[[Values, str, Values], None]
    is_json: bool = False


@contextmanager
def open_results(
    output: FilePath | None,
    *,
    as_json: bool = False,
    overwrite: bool = False,
    inputs: Iterable[FilePath | None] = (),
    whole: bool = False,
    keep_breaks: bool = False,
) -> Iterator[Results]:
    """Write to `output` in the format that its extension names. `None` and `-` are standard output.

    Enter this before loading a model: it checks that `output` can be written and is none of `inputs`.
    A run that fails before its first result leaves the place as it was, and with `whole` so does any that fails.
    With `keep_breaks`, a result in plain text may take several lines.
    """
    if output is None or os.fspath(output) in ("-", "/dev/stdout"):
        with _lines(_Output(sys.stdout), as_json, keep_breaks) as results:
            yield results
        return

    path = Path(output)
    suffix = path.suffix.lower()
    check_place(path, overwrite, inputs)
    with ExitStack() as stack:
        path = stack.enter_context(replacing(path)) if whole else path
        is_new = not path.exists()
        try:
            # Appending proves that the file can be written, and destroys nothing yet.
            file = path.open("x" if is_new else "a", encoding="utf-8", errors="backslashreplace", newline="")
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}. Choose another `output`.") from None
        if is_new:
            stack.callback(_remove_if_empty, path)
        written = _Output(stack.enter_context(file), replace=path.is_file() and not _is_stream(path))

        if suffix == ".xlsx":
            from .workbook_writer import open_sheet  # openpyxl is slow to import.

            file.close()
            yield _table(stack.enter_context(open_sheet(path)).append)
        elif suffix in (".csv", ".tsv"):
            written.start = "\ufeff"  # Without this mark, Excel takes UTF-8 for the system's code page.
            yield _table(stack.enter_context(_delimited(written, "," if suffix == ".csv" else "\t")))
        else:
            yield stack.enter_context(_lines(written, as_json or suffix in (".json", ".jsonl", ".ndjson"), keep_breaks))


def check_place(path: Path, overwrite: bool, inputs: Iterable[FilePath | None]) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give `output` a file name, such as {path / 'results.csv'}.")
    if path.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise ValueError(f"Cannot write {path.suffix} files. Give `output` a .csv, .tsv, .xlsx, .jsonl or .txt file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.is_file() and not _is_stream(path):
        if any(other is not None and _same_file(path, other) for other in inputs):
            raise ValueError(f"{path} is the input file. Give `output` another name.")
        if not overwrite and path.stat().st_size:
            raise FileExistsError(f"{path} exists. Give `output` another name, or pass `overwrite`.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file beside `path`, which takes its place once it has been written without an error."""
    if _is_stream(path) or (path.exists() and not path.is_file()):
        yield path
        return
    target = path.resolve()
    unfinished = target.with_name(f".unfinished-{os.getpid()}{path.suffix}")
    try:
        unfinished.touch()
        if target.exists():
            shutil.copymode(target, unfinished)
        yield unfinished
        unfinished.replace(target)
    except OSError as error:
        if error.filename in (None, str(unfinished)) and error.errno:
            raise OSError(f"Cannot write {path}: {error.strerror}. Choose another `output`.") from None
        raise
    finally:
        unfinished.unlink(missing_ok=True)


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


@dataclass
class _Output:
    """Flushes each write. The first one puts `start` in front, and with `replace` clears what the file held."""

    stream: TextIO
    replace: bool = False
    start: str = ""

    def write(self, text: str) -> None:
        if self.replace:
            self.stream.truncate(0)
        self.stream.write(self.start + text)
        self.stream.flush()
        self.replace, self.start = False, ""


@contextmanager
def _lines(file: _Output, as_json: bool, keep_breaks: bool) -> Iterator[Results]:
    joined = 0

    def write(input_row: Values, source: str, added: Values) -> None:
        nonlocal joined
        text = _cell(next(iter(added.values())))
        line, breaks = (text, 0) if keep_breaks else _LINE_BREAKS.subn(" ", text)
        joined += breaks > 0
        file.write(line + "\n")

    try:
        yield Results(partial(_write_json, file), is_json=True) if as_json else Results(write)
    finally:
        if joined:
            message = f"{joined} output(s) had line breaks, which were written as spaces. `as_json` keeps them."
            warnings.warn(message, stacklevel=2)


def _write_json(file: _Output, input_row: Values, source: str, added: Values) -> None:
    # Programs rely on our keys, so here it is the input's field that gives way.
    theirs, ours = fields_of(input_row), {"source": source, **added}
    is_ours = "source" in input_row and str(input_row["source"]).strip() == source.strip()
    row = {
        unused_name(f"input_{key}", [*theirs, *ours]) if key in ours else key: value
        for key, value in theirs.items()
        if not (key == "source" and is_ours)
    }
    line = to_json(row | ours)
    try:
        line.encode(file.stream.encoding or "utf-8")
        escaped = _LINE_BREAKS
    except UnicodeEncodeError:  # A GBK or cp1252 console still gets valid JSON.
        escaped = _NOT_ASCII
    file.write(escaped.sub(lambda characters: json.dumps(characters[0])[1:-1], line) + "\n")


def _table(append: Append) -> Results:
    """The input's columns, then ours. The first row sets the header."""
    columns: list[list[str]] = []

    def write(input_row: Values, source: str, added: Values) -> None:
        input_row = input_row or {"source": source}
        if not columns:
            columns.extend([list(input_row), list(added)])
            header = list(input_row)
            for key in added:
                header.append(unused_name(key, header))
            append(header)
        cells: list[str] = []
        for values, keys in zip((input_row, added), columns, strict=True):
            if late := values.keys() - keys:
                raise ValueError(f"The table has no column for {sorted(late)}, which its first row lacked.")
            cells += (_cell(values.get(key)) for key in keys)
        append(cells)

    return Results(write)


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@contextmanager
def _delimited(file: _Output, separator: str) -> Iterator[Append]:
    writer, guarded = csv.writer(file, delimiter=separator), 0

    def append(cells: list[str]) -> None:
        nonlocal guarded
        safe = ["'" + cell if FORMULA.match(cell) else cell for cell in cells]
        guarded += sum(map(str.__ne__, safe, cells))
        writer.writerow(safe)

    try:
        yield append
    finally:
        if guarded:
            warnings.warn(
                f"{guarded} cell(s) that start with = + - or @ got an apostrophe in front, so that a spreadsheet "
                "does not run them as formulas. An .xlsx or .jsonl output needs none.",
                stacklevel=2,
            )
