"""One queue in front of the model. Requests that wait in it together, and ask for the same work, share a call."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

_CALL_SIZE = 32_000
"""In characters. Nobody gets a reply before the call ends, and a larger one is no faster for each text."""
_WAIT_SHARE, _LONGEST_WAIT = 0.2, 0.1
"""How long the model may idle for the clients that it has just answered: a share of that call's time, and seconds."""

Work = Callable[[list[Any]], Sequence[Any]]
"""Rows in, a result for each out."""


@dataclass(eq=False)
class _Request:
    work: Work
    kind: Hashable
    rows: Sequence[Any]
    size: int
    reply: "asyncio.Future[list[Any]]"


class Batcher:
    """Lives in an event loop. All work runs in one other thread, since a pipeline serves one call at a time."""

    def __init__(self, max_queue: int) -> None:
        self.max_queue = max_queue
        self.waiting: list[_Request] = []
        self.thread = ThreadPoolExecutor(1, "model")
        self._worker: asyncio.Task[None] | None = None
        self._arrival = asyncio.Event()

    def submit(self, work: Work, kind: Hashable, rows: Sequence[Any], size: int) -> "asyncio.Future[list[Any]]":
        """The results of `work(rows)`. Equal `kind`s stand for equal work. Cancelling leaves the queue."""
        if len(self.waiting) >= self.max_queue:
            raise asyncio.QueueFull
        job = _Request(work, kind, rows, size, asyncio.get_running_loop().create_future())
        job.reply.add_done_callback(lambda _: self.waiting.remove(job) if job in self.waiting else None)
        self.waiting.append(job)
        self._arrival.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return job.reply

    async def _work(self) -> None:
        while self.waiting:
            jobs, start = self._take(), time.monotonic()
            await self._answer(jobs)
            await self._gather(len(jobs) + len(self.waiting), _WAIT_SHARE * (time.monotonic() - start))

    def _take(self) -> list[_Request]:
        """The oldest job, and those of its kind that fit beside it."""
        first, *others = self.waiting
        jobs, room, self.waiting = [first], _CALL_SIZE - first.size, []
        for job in others:
            if job.kind == first.kind and job.size <= room:
                jobs.append(job)
                room -= job.size
            else:
                self.waiting.append(job)
        return jobs

    async def _gather(self, count: int, seconds: float) -> None:
        """Clients that got a reply tend to ask again. Without this wait they stay split in two half-empty batches."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LONGEST_WAIT)):
                while len(self.waiting) < min(count, self.max_queue):
                    self._arrival.clear()
                    await self._arrival.wait()

    async def _answer(self, jobs: list[_Request]) -> None:
        """If the call fails, each half tries again, until the job at fault is alone with its error."""
        rows = [row for job in jobs for row in job.rows]
        call = asyncio.get_running_loop().run_in_executor(self.thread, jobs[0].work, rows)
        await asyncio.wait([call])
        if (error := call.exception()) is None:
            results = iter(call.result())
            for job in jobs:
                own = list(islice(results, len(job.rows)))
                if not job.reply.done():
                    job.reply.set_result(own)
        elif len(jobs) > 1:
            await self._answer(jobs[: len(jobs) // 2])
            await self._answer(jobs[len(jobs) // 2 :])
        elif not jobs[0].reply.done():
            jobs[0].reply.set_exception(error)
