"""Keeps a library's needless log messages from the user."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def filtered_log(name: str, matters: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    logger = logging.getLogger(name)
    logger.addFilter(matters)
    try:
        yield
    finally:
        logger.removeFilter(matters)
