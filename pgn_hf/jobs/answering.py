"""Files as the documents of a question, and an answer as text. docs/citations.md describes both."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, tee
from pathlib import Path
from typing import Any

import regex

from ..data.columns import Wanted
from ..data.fields import as_text
from ..data.reader import TABLE_SUFFIXES, read_records
from ..data.text import FilePath, display_name
from ..documents.reader import FORMATS, document_format, read_document
from ..documents.units import PlainText
from ..tasks.answering import SourceText, asked
from ..tasks.base import MAX_CHARACTERS, Result
from ..text.printing import printable
from .inputs import READER_OPTIONS, Input, Sources, format_of, plain_text_of

_ESCAPED = regex.compile(r"(?:\\u[0-9A-Fa-f]{4})+")


def read_documents(paths: FilePath | Iterable[FilePath], encoding: str | None = None, **table: Any) -> list[SourceText]:
    """Each file's text, name and lines. `-` is standard input. Options are as in `read_rows`."""
    columns = table.pop("source_columns", ())
    wanted = _AllColumns((columns,) if isinstance(columns, str) else tuple(columns), **table)
    documents = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        plain = _read(path, wanted, encoding)
        documents.append(SourceText(plain.text, display_name(path), plain.line))
    return documents


def read_question(question: str, given: Input) -> Sources:
    """One row, which asks of all the documents."""
    if not given.documents:
        raise ValueError("A `question` is asked of files. Give them with `document`.")
    reader = {name: given.reader[name] for name in READER_OPTIONS if name in given.reader}
    return Sources([{}], [asked(question, read_documents(given.documents, **reader))], [], given.documents)


def with_marks(result: Result) -> str:
    """An answer from files, with a numbered mark for each citation, and under it the cited sentences."""
    answer, text, done = result["answer_text"], "", 0
    numbers: dict[tuple[int, ...], int] = {}
    listed = {}
    for each in result["citations"]:
        number = numbers.setdefault((each["document"], *each["source_span"]), len(numbers) + 1)
        listed[number] = f"[{number}] {each['file']}:{each['line']}: {' '.join(each['text'].split())}"
        end = each["span"][1]
        text += f"{answer[done:end]}{' ' * (done < end)}[{number}]"
        done = end
    return printable("\n".join([text + answer[done:], "", *listed.values()]).rstrip())


class _AllColumns(Wanted):
    def choose(self, columns: Sequence[str], name: str) -> tuple[tuple[str, ...], str | None]:
        return super().choose(columns, name) if self.sources else (tuple(columns), None)


def _read(path: FilePath, wanted: Wanted, encoding: str | None) -> PlainText:
    if Path(path).suffix.lower() in TABLE_SUFFIXES and format_of(path, encoding) is None:
        return _paragraphs(_rows(path, wanted, encoding), path)
    format = document_format(path, encoding)
    if not (format and FORMATS[format].entries):
        return plain_text_of(path, encoding)
    # Translating reads a locale file's strings without their keys. A question may be about any of it.
    file = read_document(path, encoding=encoding)
    lines = (
        _ESCAPED.sub(lambda run: json.loads(f'"{run[0]}"'), line.strip(" \t{[,")) for line in file.source.split("\n")
    )
    return _paragraphs(enumerate(lines, 1), path)


def _rows(path: FilePath, wanted: Wanted, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Each row's line or number, and its cells after their columns' names."""
    records, ahead = tee(read_records(path, wanted, encoding))
    for (place, _), row in zip(records, as_text(ahead, {}, keep_fields=False), strict=True):
        columns, _ = wanted.choose(list(row), display_name(path))
        yield int(place.rpartition(" ")[2]), "; ".join(f"{name}: {row[name]}" for name in columns if row[name].strip())


def _paragraphs(numbered: Iterable[tuple[int, str]], path: FilePath) -> PlainText:
    lines, texts, length = [], [], 0
    for line, text in numbered:
        if (length := length + len(text)) > MAX_CHARACTERS:
            raise ValueError(f"{display_name(path)} has over {MAX_CHARACTERS:,} characters of text. Give a part of it.")
        if any(map(str.isalnum, text)):
            lines.append(line)
            texts.append(text)
    return PlainText("\n\n".join(texts), [0, *accumulate(len(text) + 2 for text in texts[:-1])], lines)
