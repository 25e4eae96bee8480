"""The one place where a user's bytes become text."""

import codecs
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
_DETECTED = (*_MARKED, "utf-8", "utf-16-le", "utf-16-be", "gb18030", "big5hkscs", "cp932", "cp949")

FilePath = str | os.PathLike[str]


def read_lines(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of a file without their ends. `-` is standard input."""
    for number, piece in enumerate(read_pieces(path, encoding), 1):
        line = piece.removesuffix("\n")
        if len(line) > MAX_ROW_CHARACTERS:
            raise too_long(f"{display_name(path)}, line {number}")
        yield line


def read_pieces(path: FilePath, encoding: str | None = None) -> Iterator[str]:
    """Yield lines with their ends, which are always LF. A line past the size limit comes in several pieces."""
    with open_bytes(path) as file:
        encoding, line = _encoding_of(file, encoding), 1
        try:
            text = io.TextIOWrapper(file, encoding)
            while piece := text.readline(MAX_ROW_CHARACTERS + 1):
                if piece.count("\0") > 1:  # That is valid UTF-8, but it is UTF-16 with no mark, or no text.
                    raise UnicodeError
                # Files that were joined with `cat` have a byte-order mark in front of later lines too.
                if piece := piece.removeprefix("\ufeff"):
                    yield piece
                line += piece.endswith("\n")
        except (LookupError, UnicodeError) as error:
            raise _undecodable(error, display_name(path), encoding, line) from None


def decode(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """A whole file's text with its own line ends, and the encoding that gives its bytes back."""
    # Plain `utf-16` would write the other byte order.
    encoding = "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else _encoding_of(io.BytesIO(data), encoding)
    try:
        return data.decode(encoding), encoding
    except (LookupError, UnicodeError) as error:
        raise _undecodable(error, name, encoding, 1) from None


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


def _encoding_of(file: BinaryIO, named: str | None) -> str:
    """UTF-8, unless the user names another or chardet is sure of one. Decoding is strict, so doubt is an error."""
    start = file.read(chardet.DEFAULT_MAX_BYTES + 1)
    found = chardet.detect(start, include_encodings=_DETECTED, no_match_encoding="utf-8", compat_names=False)
    file.seek(0)
    if found["encoding"] in _MARKED:  # A byte-order mark counts first: one flag serves several files.
        return found["encoding"]
    return named or (found["confidence"] > chardet.MINIMUM_THRESHOLD and found["encoding"]) or "utf-8"


def _undecodable(error: LookupError | UnicodeError, name: str, encoding: str, line: int) -> ValueError:
    examples = "gb18030 (Chinese), big5 (traditional Chinese), cp932 (Japanese) or cp1252 (Western European)"
    if isinstance(error, LookupError):
        return ValueError(f"`encoding` {encoding} is unknown. Examples are utf-8, {examples}.")
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
    return UnicodeError(
        f"{name}, line {line}: the text is not valid {encoding}. "
        f"Save the file as UTF-8, or give `encoding` the one that it has, such as {examples}."
    )
