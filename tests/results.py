"""Writes rows as a job does, without a model."""

from contextlib import contextmanager
from types import SimpleNamespace

from pgn_hf.data.reader import read_rows
from pgn_hf.jobs.journal import Destination, open_journal
from pgn_hf.jobs.writer import open_rows

TABLES = [".csv", ".tsv", ".xlsx", ".jsonl", ".json"]


@contextmanager
def open_results(path, *, inputs=(), **options):
    destination = Destination(path, **options)
    with open_journal(destination, dict, inputs, is_rows=True) as journal, open_rows(destination, journal) as write:
        yield SimpleNamespace(write=write, journal=journal)


def write(path, texts, **options):
    with open_results(path, **options) as results:
        for text in texts:
            results.write({"id": "007", "text": text}, text, {"generated_text": text})


def generated(path):
    return list(read_rows(path, source_columns=["generated_text"]).table["generated_text"])
