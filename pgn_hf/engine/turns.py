"""A server's calls take turns at the model. Outside a server, the functions here change nothing.

Each call has a thread, and only the one that holds the turn runs, so none needs a lock. What all threads share, such as
a tokenizer's language or the warnings filters, must be as usual at a pause.
"""

import ctypes
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from transformers import StoppingCriteria

_pause_openmp, _SOFT = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None), 1
_SLICE = 0.02
"""In seconds. A shorter turn would go to waking threads and refilling the processor's caches."""
_YOUTH, _DISCOUNT = 2.0, 0.25
"""A call's first seconds count only in part, so a short call gets most of the time, and a long one still gets some."""
_LONG_CALLS_BATCH = 0.25

Item = TypeVar("Item")


class Abandoned(Exception):
    """Nobody waits for this call any more."""


class Call:
    """Any thread may set `is_abandoned`, and read `counts`."""

    def __init__(self, turns: "TurnQueue", is_long: bool = False) -> None:
        self.turns, self.is_long, self.is_abandoned = turns, is_long, False
        self.counts: Counter[str] = Counter()
        self.used = self.charged = self.since = 0.0
        self.may_run = threading.Event()
        self.at_switch: Callable[[], None] = lambda: None

    def run(self, work: Callable[[], Item]) -> Item:
        """Do the work in this thread, in turns."""
        outer = _CALL.set(self)
        self.turns.join(self)
        try:
            pause()
            return work()
        finally:
            _CALL.reset(outer)
            self.turns.hand_over(self, leaves=True)


class TurnQueue:
    """Fair queueing: the turn goes to the call that has been charged least, and a new call starts level with that."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._calls: list[Call] = []
        self._level = 0.0
        self._lock = threading.Lock()

    def join(self, call: Call) -> None:
        with self._lock:
            call.charged = self._level
            self._calls.append(call)
            if len(self._calls) == 1:
                call.may_run.set()
        self._wait(call)

    def hand_over(self, call: Call, leaves: bool = False) -> None:
        spent = self.clock() - call.since
        call.charged += spent - (1 - _DISCOUNT) * min(spent, max(_YOUTH - call.used, 0))
        call.used += spent
        with self._lock:
            self._level = min(each.charged for each in self._calls)
            call.may_run.clear()
            if leaves:
                self._calls.remove(call)
            if self._calls:
                # An abandoned call only has to free its memory.
                min(self._calls, key=lambda each: (not each.is_abandoned, each.charged)).may_run.set()
        if not call.may_run.is_set():
            release_workers()
        if not leaves:
            self._wait(call)

    def _wait(self, call: Call) -> None:
        call.may_run.wait()
        call.since = self.clock()


def release_workers() -> None:
    """End this thread's OpenMP workers.

    Each thread has its own. Once those outnumber the cores, they all sleep between operators, which slows every call.
    """
    if _pause_openmp is not None:
        _pause_openmp(_SOFT)


_CALL: ContextVar[Call | None] = ContextVar("call", default=None)


def pause() -> None:
    """Let other calls run, if this one has had its share. It raises `Abandoned` once the call's clients have left."""
    if (call := _CALL.get()) is None:
        return
    if call.turns.clock() - call.since >= _SLICE:
        call.at_switch()
        call.turns.hand_over(call)
        call.at_switch()
    if call.is_abandoned:
        raise Abandoned


def batch_share() -> float:
    """Of a usual batch's size. Nothing pauses within a matrix multiplication, so a long call keeps them small."""
    return _LONG_CALLS_BATCH if (call := _CALL.get()) and call.is_long else 1


def count(**amounts: int) -> Counter[str]:
    """Add to the work that this call has done, which tells its progress and its usage, and return the totals."""
    counts = call.counts if (call := _CALL.get()) else Counter()
    counts.update(amounts)
    return counts.copy()


def paced(items: Iterable[Item]) -> Iterator[Item]:
    """With a pause before each."""
    for item in items:
        pause()
        yield item


class Pausing(StoppingCriteria):
    """Pauses after each step of the stock `generate`, and stops no row."""

    def __call__(self, input_ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        pause()
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For a while, the device's global generator is this call's own. Other calls neither draw from it nor settle it."""
    module, where = (torch, ()) if device.type == "cpu" else (torch.get_device_module(device), (device,))
    aside = torch.Generator(device).manual_seed(seed).get_state()

    def swap() -> None:
        nonlocal aside
        state, aside = aside, module.get_rng_state(*where)
        module.set_rng_state(state, *where)

    call = _CALL.get() or Call(TurnQueue())
    usual, call.at_switch = call.at_switch, swap
    swap()
    try:
        yield
    finally:
        swap()
        call.at_switch = usual
