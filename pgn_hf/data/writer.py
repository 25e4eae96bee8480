"""Writing results as they come, so that an interrupted run keeps what it had, and a later one can go on."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from .growing import Stream, TextFile
from .layouts import JsonLines, Layout, Lines, Values, layout_of
from .places import check_place, has_content, is_stream, writing
from .progress import START_AGAIN, Progress, open_progress
from .text import FilePath


class Results:
    """Takes one result at a time, in the input's order. `rows` counts those in the output, an earlier run's too."""

    def __init__(self, layout: Layout, file: TextFile | Stream, progress: Progress | None = None) -> None:
        self._layout, self._file, self._progress = layout, file, progress
        self._needs_header = layout.has_header
        self.is_json, self.rows = isinstance(layout, JsonLines), 0
        self.first_loss = progress.first_loss if progress else None
        """The number of the first row that lost something."""

    def write(self, input_row: Values, source: str, added: Values, *, is_loss: bool = False) -> None:
        """`input_row` has the input's own columns. `added` has the text first, and any further JSON values."""
        if is_loss and self.first_loss is None:
            self.first_loss = self.rows + 1
        if self._progress:
            self._progress.before_row(self.first_loss)
        header = self._layout.header(input_row, source, added) if self._needs_header else ""
        self._file.append(header + self._layout.line(input_row, source, added))
        self._needs_header = False
        self.rows += 1

    def kept(self, inputs: Iterator[tuple[Values, str]]) -> Iterator[Any]:
        """The rows of the run that this one goes on with. Each takes its input row and source from `inputs`."""
        if not (self._progress and self._progress.goes_on):
            return
        if isinstance(self._layout, Lines) and self._layout.keep_breaks:
            raise ValueError(f"A text may take several lines of {self._file.name}, so `resume` can't count them.")
        lines = self._file.kept()
        self._needs_header = self._needs_header and next(lines, None) is None
        for kept in lines:
            self.rows += 1
            if (given := next(inputs, None)) is None or not self._layout.belongs(kept, *given):
                raise ValueError(
                    f"{self._progress.file} has been changed since its run: row {self.rows:,} is not the input's. "
                    + START_AGAIN
                )
            yield kept
        if self.first_loss is not None and self.first_loss > self.rows:
            self.first_loss = None


@contextmanager
def open_results(
    output: FilePath | None,
    *,
    as_json: bool = False,
    overwrite: bool = False,
    inputs: Iterable[FilePath | None] = (),
    keep_breaks: bool = False,
    origin: Mapping[str, str] | None = None,
    resume: bool = False,
    is_scratch: bool = False,
) -> Iterator[Results]:
    """Write to `output` in the format that its extension names. `None` and `-` are standard output.

    Enter this before loading a model: it checks that `output` can be written and is none of `inputs`.
    With `keep_breaks`, a result in plain text may take several lines. `Progress` explains the other arguments.
    """
    with ExitStack() as stack:
        if output is None or os.fspath(output) in ("-", "/dev/stdout"):
            screen = Stream(sys.stdout, "standard output")
            layout = layout_of(None, as_json=as_json, keep_breaks=keep_breaks, encoding=screen.encoding)
            stack.callback(layout.warn)
            yield Results(layout, screen)
            return
        path, progress = Path(output), None
        check_place(path, True, inputs)
        layout = layout_of(path, as_json=as_json, keep_breaks=keep_breaks)
        stack.callback(layout.warn)
        if not is_stream(path):
            progress = stack.enter_context(
                open_progress(path, origin, layout.convert, resume=resume, overwrite=overwrite, is_scratch=is_scratch)
            )
        results = Results(layout, _file(stack, path, progress, layout), progress)
        try:
            yield results
        except BaseException:
            if progress:
                progress.stop()
            if origin and progress and progress.has_written and has_content(progress.file):
                warnings.warn(f"The rows so far are in {progress.shown}. Add `resume` to go on.", stacklevel=2)
            raise


def is_resumable(output: FilePath | None, is_asked: bool) -> bool:
    is_file = output is not None and os.fspath(output) != "-" and not is_stream(Path(output))
    if is_asked and not is_file:
        raise ValueError("`resume` goes on after the rows that a file has. Name one with `output`.")
    return is_file


def _file(stack: ExitStack, path: Path, progress: Progress | None, layout: Layout) -> TextFile | Stream:
    if progress:
        return stack.enter_context(closing(TextFile(progress.file, path, has_quotes=layout.has_quotes)))
    if layout.convert:
        raise ValueError(f"{path} is a pipe or a device, which takes only rows. Name it .csv or .jsonl.")
    with writing(path):
        file = Stream(path.open("a", encoding="utf-8", errors="backslashreplace", newline=""), path)
    stack.callback(writing(path)(file.stream.close))
    return file
