"""Ctrl-C while a library is being imported, which may swallow it, abort, or raise another error in its place."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopping_at_once(message: str) -> Iterator[None]:
    """For a block that leaves nothing to clean up."""

    def stop(*_: object) -> None:
        print(message, file=sys.stderr, flush=True)
        os._exit(130)

    # A shell starts background jobs with Ctrl-C ignored, and only the main thread gets signals.
    is_ours = signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_DFL)
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def is_interruption(error: BaseException | None) -> bool:
    """Also where it caused another error. A failure to save what there was is an error in its own right."""
    while error is not None and not isinstance(error, KeyboardInterrupt | OSError):
        error = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt)
