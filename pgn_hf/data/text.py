"""The one place where a user's bytes become text."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import chardet

MAX_ROW_CHARACTERS = 1_000_000
STANDARD_INPUT = "-"
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
# Code pages of one byte a letter are left out: any bytes are valid in them, so chardet is as sure when it is wrong.
_UNMARKED = ("utf-8", "utf-16-le", "utf-16-be", "gb18030", "big5hkscs", "cp932", "cp949")
_EXAMPLES = "gb18030 (Chinese), big5 (traditional Chinese), cp932 (Japanese) or cp1252 (Western European)"

FilePath = str | os.PathLike[str]


@contextmanager
def decoded(file: BinaryIO, name: str, encoding: str | None, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
    """The file's text: in UTF-8 or `encoding`, unless chardet is sure of another. Wrong bytes are an error."""
    candidates = _MARKED if encoding else _MARKED + _UNMARKED  # A mark beats the flag, which serves several files.
    found = chardet.detect(
        file.read(chardet.DEFAULT_MAX_BYTES + 1),
        include_encodings=candidates,
        no_match_encoding="utf-8-sig",
        empty_input_encoding="utf-8-sig",
        compat_names=False,
    )
    encoding = (found["confidence"] > chardet.MINIMUM_THRESHOLD and found["encoding"]) or encoding or "utf-8"
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding, newline=newline)
    except LookupError:
        raise ValueError(f"`encoding` {encoding} is unknown. Examples are utf-8, {_EXAMPLES}.") from None
    try:
        yield text
    except UnicodeError as error:
        position = file.tell() - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
        file.seek(0)
        line = 1 + file.read(position).count(b"\n")
        raise UnicodeError(
            f"{name}, line {line}: the text is not valid {encoding}. "
            f"Save the file as UTF-8, or give `encoding` the one that it has, such as {_EXAMPLES}."
        ) from None


def read_pieces(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Yield lines with their ends, which are always LF. A line past the size limit comes in several pieces."""
    with open_bytes(path) as file, decoded(file, display_name(path), encoding) as text:
        while piece := text.readline(MAX_ROW_CHARACTERS + 1):
            if piece.count("\0") > 1:  # That is valid UTF-8, but it is UTF-16 with no mark, or no text.
                raise UnicodeError
            yield piece


def read_lines(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of a file without their ends. `-` is standard input."""
    for number, piece in enumerate(read_pieces(path, encoding), 1):
        if len(line := piece.removesuffix("\n")) > MAX_ROW_CHARACTERS:
            raise too_long(f"{display_name(path)}, line {number}")
        yield line.removeprefix("\ufeff")  # Files that were joined with `cat` have a mark on later lines too.


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file so that it can be read twice: standard input and pipes are first copied to a temporary file."""
    with ExitStack() as stack:
        if is_standard_input := os.fspath(path) == STANDARD_INPUT:
            file = sys.stdin.buffer
        else:
            check_file(path)
            file = stack.enter_context(Path(path).open("rb"))
        if is_standard_input or not file.seekable():
            stream, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
            file.seek(0)
        yield file


def check_file(path: FilePath) -> None:
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    if not Path(path).exists():
        raise FileNotFoundError(f"{path} does not exist (looked for {Path(path).absolute()}).")


def display_name(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def too_long(place: str) -> ValueError:
    return ValueError(f"{place}: the row is over the limit of {MAX_ROW_CHARACTERS:,} characters. Split or shorten it.")
