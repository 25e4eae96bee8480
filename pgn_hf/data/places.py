"""Where a file may be written, and how a whole one takes the place of another."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .text import STANDARD_INPUT, FilePath

_UNWRITTEN_SUFFIXES = (".parquet", ".arrow", ".xls", ".xlsm", ".ods", ".docx", ".pdf", ".gz", ".zip")
# safetensors, tokenizers, Arrow, lxml and torch have errors of their own, and give the reason only in words.
_NO_ROOM = {
    **{os.strerror(code): os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)},
    **dict.fromkeys(("IO_ENOSPC", "IO_EFBIG", "file write failed", "unexpected pos"), "The disk took only part of it"),
}


class WriteError(OSError):
    """Names the file already."""


@contextmanager
def writing(name: FilePath, *, only_room: bool = False) -> Iterator[None]:
    """Give a failed write its file's name and a fix. `only_room` is for a block that does more than write."""
    try:
        yield
    except (WriteError, BrokenPipeError):
        raise
    except Exception as error:
        if reason := next((reason for sign, reason in _NO_ROOM.items() if sign in str(error)), None):
            raise WriteError(f"Cannot write {name}: {reason}. Free some space, or write to another disk.") from error
        if isinstance(error, OSError) and not only_room:
            raise WriteError(f"Cannot write {name}: {error.strerror or error}. Choose another place.") from error
        raise


@contextmanager
def replacing(path: FilePath, *, name: FilePath | None = None) -> Iterator[Path]:
    """A path beside `path` to write to. That file takes its place once it is whole. Errors say `name`."""
    with writing(name or path):
        if is_stream(Path(path)):
            yield Path(path)
            return
        draft = beside(Path(path), f"writing-{os.getpid()}")
        try:
            yield draft
            put_in_place(draft, Path(path))
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing_in(folder: Path, stale: Iterable[Path] = ()) -> Iterator[Path]:
    """`replacing` for several files: an empty folder to write to, whose files go into `folder` once all are whole.

    `stale` names files that must not outlast them. Other files of `folder` stay.
    """
    with writing(folder, only_room=True), staging(folder) as drafts:
        yield drafts
        places = {draft: folder / draft.relative_to(drafts) for draft in drafts.rglob("*") if draft.is_file()}
        for draft, path in places.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            # A link may lead into a cache of models, which must stay as it is.
            if path.is_symlink():
                path.unlink()
            put_in_place(draft, path)
        for path in set(stale) - set(places.values()):
            path.unlink(missing_ok=True)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, and so on its disk. Its name is fixed, so a killed run's is cleared away."""
    path = folder / ".saving"
    shutil.rmtree(path, ignore_errors=True)
    with writing(folder):
        path.mkdir(parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def put_in_place(draft: Path, path: Path) -> None:
    with draft.open("ab") as file:
        os.fsync(file.fileno())  # A network disk may say only now that it is full.
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path.resolve())


def beside(path: Path, purpose: str) -> Path:
    """A hidden file in the folder that `path` really is in. It keeps the suffix, by which libraries choose a format."""
    return path.resolve().with_name(f".{purpose}.{path.resolve().stem}{path.suffix}")


def check_place(path: Path, overwrite: bool, inputs: Iterable[FilePath | None]) -> None:
    """Call this before the work, so that none is lost to a bad name."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give `output` a file name, such as {path / 'results.csv'}.")
    if path.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise ValueError(f"Cannot write {path.suffix} files. Give `output` a .csv, .tsv, .xlsx, .jsonl or .txt file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if is_stream(path):
        return
    if path.exists() and any(other is not None and _same_file(path, other) for other in inputs):
        raise ValueError(
            f"{path} is the input file, or one that a flag or the model reads. Give `output` another name."
        )
    if has_content(path) and not overwrite:
        raise FileExistsError(f"{path} exists. Give `output` another name, or pass `overwrite`.")
    for place in path, path.resolve().parent:
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"Cannot write {path}: {place} is read-only. Choose another `output`.")


def probe(folder: Path) -> None:
    """Raise `OSError` unless a file can be made in `folder`. On Windows, `tempfile` would retry for hours instead."""
    path = folder / f".probe-{uuid.uuid4().hex}"
    path.touch(exist_ok=False)
    path.unlink()


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def is_stream(path: Path) -> bool:
    """A pipe or a device. `/dev/fd/3` looks like a file when the shell has pointed it at one."""
    return path.as_posix().startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


def _same_file(path: Path, other: FilePath) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if os.fspath(other) == STANDARD_INPUT else Path(other).stat()
    except OSError:
        return False
    return os.path.samestat(path.stat(), status)
