"""Writes rows as a job does, without a model."""

from contextlib import contextmanager
from types import SimpleNamespace

from pgn_hf.jobs.journal import Destination, open_journal
from pgn_hf.jobs.writer import open_rows


@contextmanager
def open_results(path, *, inputs=(), **options):
    destination = Destination(path, **options)
    with open_journal(destination, dict, inputs, is_rows=True) as journal, open_rows(destination, journal) as write:
        yield SimpleNamespace(write=write, journal=journal)
