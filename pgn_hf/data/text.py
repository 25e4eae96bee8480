"""Text files and standard input as lines, whatever their encoding."""

import codecs
import io
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import chardet

MAX_ROW_CHARACTERS = 1_000_000
STANDARD_INPUT = "-"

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
    name = display_name(path)
    with open_bytes(path) as file:
        encoding = encoding or _detect_encoding(file, name)
        line = 1
        try:
            text = io.TextIOWrapper(file, encoding)
            while piece := text.readline(MAX_ROW_CHARACTERS + 1):
                # Files that were joined with `cat` have a byte-order mark in front of later lines too.
                if piece := piece.removeprefix("\ufeff"):
                    yield piece
                line += piece.endswith("\n")
        except (LookupError, UnicodeError) as error:
            raise _undecodable(error, name, encoding, line) from None


def decode(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """A whole file's text with its own line ends, and the encoding that gives its bytes back."""
    encoding = encoding or (
        "utf-8" if data.isascii() and b"\0" not in data else _detect_encoding(io.BytesIO(data), name)
    )
    if data.startswith(codecs.BOM_UTF16_BE):
        encoding = "utf-16-be"  # Plain `utf-16` would write the other byte order.
    try:
        return data.decode(encoding), encoding
    except (LookupError, UnicodeError) as error:
        raise _undecodable(error, name, encoding, 1) from None


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file so that it can be read twice: standard input and pipes are first copied to a temporary file."""
    if os.fspath(path) == STANDARD_INPUT:
        yield from _spooled(sys.stdin.buffer)
        return
    check_file(path)
    with Path(path).open("rb") as file:
        yield from [file] if file.seekable() else _spooled(file)


def check_file(path: FilePath) -> None:
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    if not Path(path).exists():
        raise FileNotFoundError(f"{path} does not exist (looked for {Path(path).absolute()}).")


def display_name(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def too_long(place: str) -> ValueError:
    return ValueError(f"{place}: the row is over the limit of {MAX_ROW_CHARACTERS:,} characters. Split or shorten it.")


def _undecodable(error: LookupError | UnicodeError, name: str, encoding: str, line: int) -> ValueError:
    if isinstance(error, LookupError):
        return ValueError(f"`encoding` {encoding} is unknown. Examples are utf-8, gb18030 and cp1252.")
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
    return ValueError(
        f"{name}, line {line}: the text is not valid {encoding}. Name the file's encoding with `encoding`."
    )


def _spooled(stream: BinaryIO) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def _detect_encoding(file: BinaryIO, name: str) -> str:
    # A large file may be plain ASCII for its first megabytes, which tell nothing about the rest.
    blocks = iter(lambda: file.read(chardet.DEFAULT_MAX_BYTES), b"")
    first = next(blocks, b"")
    sample = next((block for block in blocks if not block.isascii()), first) if first.isascii() else first
    sample += file.read(1024)  # The block's one non-ASCII character may straddle its end.
    file.seek(0)
    guess = chardet.detect(
        sample,
        max_bytes=2 * chardet.DEFAULT_MAX_BYTES,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
        # Ordinary ASCII text, such as `C++-style` or `~{x}`, can pass for these.
        exclude_encodings=["utf-7", "hz"],
    )
    encoding = guess["encoding"]
    if encoding is None:
        raise ValueError(f"{name} does not look like text. If it is, name its encoding with `encoding`.")
    # In mostly English text, the confidence comes from the English, whatever its few other characters are.
    is_thin = not encoding.startswith("utf") and sum(byte > 127 for byte in sample) < len(sample) / 10
    if (is_thin or guess["confidence"] < chardet.MINIMUM_THRESHOLD) and not sample.isascii():
        warnings.warn(f"Reading {name} as {encoding}, which is a guess. If it is wrong, pass `encoding`.", stacklevel=2)
    return encoding
