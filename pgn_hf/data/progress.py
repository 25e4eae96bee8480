"""An output that takes long to write: the file that grows meanwhile, and a record from which a later run goes on."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .places import beside, has_content, put_in_place, replacing, writing

START_AGAIN = "To start again, pass `overwrite` in place of `resume`."
Convert = Callable[[Path, Path], None] | None


class Progress:
    """Rows go to `file`. That is `path` itself, unless it holds an older output, which stays until the new is whole.

    `origin` has all that the rows depend on, by the names that a message gives them. Without it there is no record.
    A file that `is_scratch` is of use only to an unfinished run, and is removed at the end.
    """

    def __init__(
        self,
        path: Path,
        origin: Mapping[str, str] | None,
        convert: Convert,
        *,
        resume: bool,
        overwrite: bool,
        is_scratch: bool,
    ) -> None:
        self.path, self.origin, self.resume, self.is_scratch = path, origin, resume, is_scratch
        self.first_loss: int | None = None
        self._draft = beside(path, "unfinished")
        earlier = self._draft if has_content(self._draft) or convert else path
        can_go_on = has_content(earlier) and _record_of(earlier).is_file()
        self.goes_on, self.has_written = resume and can_go_on, False
        self.file = earlier if self.goes_on else self._draft if has_content(path) or convert else path
        self.convert, self.is_first, self.shown = convert, not has_content(path), self.file
        if self.goes_on:
            self._read_record()
        elif has_content(path) and not overwrite:
            if resume:
                raise FileExistsError(
                    f"{path} exists, with no record of an unfinished run. Its run has ended, or it was moved here "
                    f"without the hidden {_record_of(path).name}. {START_AGAIN}"
                )
            hint = " `resume` goes on with its run." if can_go_on else ""
            raise FileExistsError(f"{path} exists. Give `output` another name, or pass `overwrite`.{hint}")

    def _read_record(self) -> None:
        record = _record_of(self.file)
        try:
            facts = json.loads(record.read_text(encoding="utf-8"))
            earlier, self.first_loss = dict(facts["origin"]), facts["first_loss"]
        except (ValueError, LookupError, TypeError):
            raise ValueError(f"{record}, the record of the run, is damaged. {START_AGAIN}") from None
        now = self.origin or {}
        if changed := [name for name in earlier | dict(now) if earlier.get(name) != now.get(name)]:
            was = (f"{name} (was {earlier.get(name, 'not given')})" for name in changed)
            raise ValueError(f"Cannot go on with {self.path}, as its run differed in {', '.join(was)}. {START_AGAIN}")

    def before_row(self, first_loss: int | None) -> None:
        """Nothing that an earlier run left is touched until there is a first row."""
        if self.has_written and first_loss == self.first_loss:
            return
        if not (self.has_written or self.goes_on):
            for stale in self._draft, _record_of(self._draft), _record_of(self.file):
                stale.unlink(missing_ok=True)
        if self.origin is not None:
            with replacing(_record_of(self.file), name=self.path) as record:
                record.write_text(json.dumps({"origin": self.origin, "first_loss": first_loss}), encoding="utf-8")
        self.has_written, self.first_loss = True, first_loss

    def stop(self) -> None:
        """Show the rows so far in their own format, unless that would replace an older output."""
        if self.convert and self.is_first and has_content(self.file):
            with suppress(OSError), replacing(self.path) as draft:
                self.convert(self.file, draft)
            self.shown = self.path if self.path.exists() else self.file

    def finish(self) -> None:
        """After `resume` the record stays, so that the same command can be run once more, to no effect."""
        if not (self.has_written or self.goes_on):
            return
        if self.convert:
            with replacing(self.path) as draft:
                self.convert(self.file, draft)
            for file in () if self.resume else (self.file, _record_of(self.file)):
                file.unlink(missing_ok=True)
            return
        with writing(self.path):
            if self.file == self._draft:
                _record_of(self.path).unlink(missing_ok=True)
                put_in_place(self.file, self.path)
            if self.is_scratch:
                self.path.unlink()
            if self.resume and not self.is_scratch:
                _record_of(self.file).replace(_record_of(self.path))
            else:
                _record_of(self.file).unlink(missing_ok=True)


@contextmanager
def open_progress(
    path: Path, origin: Mapping[str, str] | None, convert: Convert, **options: bool
) -> Iterator[Progress]:
    with _alone(path):
        progress = Progress(path, origin, convert, **options)
        is_new = not progress.file.exists()
        try:
            with writing(path):
                progress.file.open("ab").close()
            yield progress
            progress.finish()
        finally:
            if is_new and not has_content(progress.file):
                progress.file.unlink(missing_ok=True)
                _record_of(progress.file).unlink(missing_ok=True)


def _record_of(file: Path) -> Path:
    return file.resolve().with_name(f".{file.resolve().name.removeprefix('.')}.resume")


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
