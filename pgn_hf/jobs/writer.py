"""Writing rows as they come, so that an interrupted run keeps what it had."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from ..data.layouts import Layout, Values, layout_of
from ..data.places import has_content, put_in_place, replacing, writing
from .journal import Destination, FileJournal, Journal

Append = Callable[[str], None]


@contextmanager
def open_rows(
    destination: Destination, journal: Journal, *, keep_breaks: bool = False
) -> Iterator[Callable[[Values, str, Values], None]]:
    """A function that writes an input's row, its source and its result. It gets the journal's earlier rows too.

    With `keep_breaks`, a result in plain text may take several lines.
    """
    encoding = "utf-8" if destination.path else sys.stdout.encoding or "utf-8"
    layout = layout_of(destination.path, as_json=destination.as_json, keep_breaks=keep_breaks, encoding=encoding)
    is_first = True

    def write(row: Values, source: str, added: Values) -> None:
        nonlocal is_first
        append((layout.header(row, source, added) if is_first else "") + layout.line(row, source, added))
        is_first = False

    try:
        with _opened(destination.path, journal, layout) as append:
            yield write
    finally:
        layout.warn()


def _opened(path: Path | None, journal: Journal, layout: Layout) -> AbstractContextManager[Append]:
    if isinstance(journal, FileJournal):
        return _drafted(journal, layout.convert) if layout.convert or journal.replaces else _growing(journal)
    if layout.convert:
        raise ValueError(f"{path} is a pipe or a device, which takes only rows. Name it .csv or .jsonl.")
    return _streaming(path)


@contextmanager
def _streaming(path: Path | None) -> Iterator[Append]:
    """Standard output, a pipe or a device."""
    with ExitStack() as stack:
        stream = sys.stdout
        if path is not None:
            with writing(path):
                stream = path.open("a", encoding="utf-8", errors="backslashreplace", newline="")
            stack.callback(writing(path)(stream.close))

        def append(text: str) -> None:
            with writing(path or "standard output"):
                print(text, end="", file=stream, flush=True)

        yield append


@contextmanager
def _growing(journal: FileJournal, path: Path | None = None) -> Iterator[Append]:
    """The output itself, or else `path`. Rows that it has already are only compared. It ends in a whole one."""
    path, rows = path or journal.output, 0

    def append(text: str) -> None:
        nonlocal rows
        data, start, rows = text.encode(errors="backslashreplace"), file.tell(), rows + 1
        if not data.startswith(there := file.read(len(data))):
            raise journal.changed(f": row {rows:,} is not what was written")
        with writing(journal.output):
            try:
                rest = memoryview(data)[len(there) :]
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError:
                file.truncate(start)
                raise

    is_new = not path.exists()
    with writing(journal.output):
        file = io.FileIO(path, "a+")
    try:
        file.seek(0)
        yield append
        if file.read(1):
            raise journal.changed(": it has more rows than were written")
    finally:
        with writing(journal.output):
            file.close()
        if is_new and not has_content(path):
            path.unlink()


@contextmanager
def _drafted(journal: FileJournal, convert: Callable[[Path, Path], None] | None) -> Iterator[Append]:
    """Rows grow in a hidden file, where an older output must stay for now or the format can't be appended to."""

    def save() -> None:
        if convert is None:
            with writing(journal.output):
                put_in_place(journal.draft, journal.output)
            return
        with replacing(journal.output) as whole:
            convert(journal.draft, whole)
        journal.draft.unlink()

    journal.check_saved()
    journal.draft.unlink(missing_ok=True)
    try:
        with _growing(journal, journal.draft) as append:
            yield append
    except BaseException:
        if not journal.replaces and has_content(journal.draft):
            save()
            journal.note_saved()
        raise
    save()
