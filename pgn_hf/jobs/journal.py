"""The hidden record of a run, from which a later one goes on. It serves every format of output.

Its first line has the run's facts, and each further line a result. A later run writes its output from those again.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from xxhash import xxh3_64

from ..data.layouts import JsonLines, layout_of
from ..data.places import beside, check_place, has_content, is_stream, replacing, writing
from ..data.reader import TABLE_SUFFIXES
from ..data.text import FilePath
from ..tasks.base import Result

_START_AGAIN = "To start again, pass `overwrite` in place of `resume`."


@dataclass(frozen=True)
class Destination:
    """Where results go, in the format that the path's suffix names. No path, or `-`, is standard output."""

    given: FilePath | None = None
    as_json: bool = False
    overwrite: bool = False
    resume: bool = False

    @property
    def path(self) -> Path | None:
        return None if self.given is None or os.fspath(self.given) in ("-", "/dev/stdout") else Path(self.given)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower() if self.path else ""

    @property
    def is_json(self) -> bool:
        return isinstance(layout_of(self.path, as_json=self.as_json), JsonLines)

    @property
    def is_plain(self) -> bool:
        return not self.as_json and self.suffix not in TABLE_SUFFIXES


class Journal:
    """That of standard output or a pipe, which keeps nothing."""

    count = 0
    """How many results earlier runs have left."""
    is_finished = False

    def followed_by(self, results: Iterable[Result]) -> Iterator[Result]:
        """The earlier results, and then these, which are kept too."""
        return iter(results)

    def check_saved(self) -> None:
        """An output that is written as a whole may be replaced only if it is as this run saved it."""


class FileJournal(Journal):
    """That of the file `output`. Nothing that an earlier run left is touched until there is a first result."""

    def __init__(self, output: Path, origin: Mapping[str, str], *, overwrite: bool, resume: bool) -> None:
        self.output, self.file = output, output.resolve().with_name(f".{output.resolve().name}.resume")
        self.draft = beside(output, "unfinished")
        self._facts: dict[str, Any] = {"origin": origin, "replaces": has_content(output), "finished": False}
        self._size = 0  # Of the whole lines. A killed run may have left half of one more.
        if resume and self.file.is_file():
            self._read()
        if not self._size and has_content(output) and not overwrite:
            if resume:
                raise FileExistsError(
                    f"{output} exists, with no record of an unfinished run. Its run has ended, or it was moved here "
                    f"without the hidden {self.file.name}. {_START_AGAIN}"
                )
            hint = " `resume` goes on with its run." if self.file.is_file() else ""
            raise FileExistsError(f"{output} exists. Give `output` another name, or pass `overwrite`.{hint}")

    @property
    def replaces(self) -> bool:
        """Whether the run found an older output, which stays until the new one is whole."""
        return self._facts["replaces"]

    def followed_by(self, results: Iterable[Result]) -> Iterator[Result]:
        yield from self._results()
        for result in results:
            if not self._size:
                self._rewrite([])
            with writing(self.output), self.file.open("ab") as file:
                file.truncate(self._size)
                written = file.write(_line(result))
            self._size, self.count = self._size + written, self.count + 1
            yield result

    def changed(self, how: str = "") -> ValueError:
        return ValueError(
            f"{self.output} has been changed since its run{how}. Move it away, and `resume` writes it anew."
        )

    def note_saved(self) -> None:
        """An output that is written as a whole has been saved with the rows so far."""
        self._rewrite(self._results(), saved=_checksum(self.output))

    def check_saved(self) -> None:
        if not self.replaces and has_content(self.output) and _checksum(self.output) != self._facts.get("saved"):
            raise self.changed()

    def finish(self, *, keep_notes: bool) -> None:
        """With `keep_notes`, the same command can be run once more, to no effect and with the same notes."""
        if keep_notes:
            self._rewrite(({"notes": result["notes"]} for result in self._results()), finished=True)
        else:
            self.file.unlink(missing_ok=True)

    def _read(self) -> None:
        try:
            values = self._values()
            size, facts = next(values)
            earlier, is_finished = dict(facts["origin"]), facts["finished"]
            if is_finished and not self.output.exists():  # Whoever removed it wants it made again.
                return
            for end, _ in values:
                size, self.count = end, self.count + 1
        except (ValueError, LookupError, TypeError, StopIteration):
            raise ValueError(f"{self.file}, the record of the run, is damaged. {_START_AGAIN}") from None
        now = self._facts["origin"]
        if changed := [name for name in earlier | now if earlier.get(name) != now.get(name)]:
            was = ", ".join(f"{name} (was {earlier.get(name, 'not given')})" for name in changed)
            raise ValueError(f"Cannot go on with {self.output}, as its run differed in {was}. {_START_AGAIN}")
        self._facts, self._size, self.is_finished = facts, size, is_finished

    def _rewrite(self, results: Iterable[Result], **facts: Any) -> None:
        self._facts |= facts
        with replacing(self.file, name=self.output) as draft, draft.open("wb") as file:
            file.writelines(map(_line, chain([self._facts], results)))
            self._size = file.tell()

    def _results(self) -> Iterator[Result]:
        return (value for _, value in islice(self._values(), 1, self.count + 1)) if self.count else iter(())

    def _values(self) -> Iterator[tuple[int, Any]]:
        """Of each whole line, with the place where it ends."""
        with self.file.open("rb") as file:
            yield from ((file.tell(), json.loads(line)) for line in file if line.endswith(b"\n"))


@contextmanager
def open_journal(
    destination: Destination,
    origin: Callable[[], Mapping[str, str]],
    inputs: Iterable[FilePath | None],
    *,
    is_rows: bool,
) -> Iterator[Journal]:
    """Enter this before loading a model: it checks that the output can be written, and is none of `inputs`."""
    path = destination.path
    if path is not None:
        check_place(path, True, inputs)
    if path is None or is_stream(path):
        if destination.resume:
            raise ValueError("`resume` goes on after the rows that a file has. Name one with `output`.")
        yield Journal()
        return
    with _alone(path):
        journal = FileJournal(path, origin(), overwrite=destination.overwrite, resume=destination.resume)
        earlier = journal.count
        try:
            yield journal
        except BaseException:
            if journal.count > earlier:
                place = next(filter(has_content, [journal.draft if journal.replaces else path, journal.file]))
                warnings.warn(f"The rows so far are in {place}. Add `resume` to go on.", stacklevel=2)
            raise
        journal.finish(keep_notes=is_rows and destination.resume)


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    """A run that seems dead may only have lost its terminal. A second one would write its rows twice."""
    lock = FileLock(file := beside(path, "lock"), blocking=False)
    try:
        with writing(path):
            lock.acquire()
    except OSError as error:
        if isinstance(error.__cause__, Timeout):
            raise OSError(f"Another run is writing {path}. Wait for it, or give `output` another name.") from None
        raise
    try:
        yield
    finally:
        with suppress(OSError):  # On Windows, releasing removes it.
            file.unlink()
        lock.release()


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()
